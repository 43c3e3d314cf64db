#include "image/csv_reader.h"

#include <csv.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/text.h"

namespace catamount {
namespace {

struct CsvState {
  static void OnCell(void* data, size_t size, void* state) {
    static_cast<CsvState*>(state)->cells.emplace_back(Trim({static_cast<const char*>(data), size}));
  }

  static void OnRowEnd(int /*terminator*/, void* state) {
    auto& self = *static_cast<CsvState*>(state);
    CsvRow row = {self.line_number, std::exchange(self.cells, {})};
    if (!std::ranges::all_of(row.cells, &std::string::empty)) self.rows.push_back(std::move(row));
  }

  std::vector<CsvRow> rows;
  std::vector<std::string> cells;
  int64_t line_number = 0;
};

}  // namespace

std::optional<std::vector<CsvRow>> ParseCsv(std::string_view text, char delimiter) {
  csv_parser parser{};
  csv_init(&parser, 0);  // Not strict: a quote inside an unquoted cell is text.
  const std::unique_ptr<csv_parser, decltype(&csv_free)> cleanup(&parser, csv_free);
  csv_set_delim(&parser, delimiter);
  CsvState state;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size() - 1);
    const std::string_view line = text.substr(0, end + (text.substr(end, 2) == "\r\n" ? 2 : 1));
    ++state.line_number;
    csv_parse(&parser, line.data(), line.size(), CsvState::OnCell, CsvState::OnRowEnd, &state);
    text.remove_prefix(line.size());
  }
  csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
  if (csv_error(&parser) != CSV_SUCCESS ||
      csv_fini(&parser, CsvState::OnCell, CsvState::OnRowEnd, &state) != 0) {
    return std::nullopt;
  }
  return std::move(state.rows);
}

}  // namespace catamount
