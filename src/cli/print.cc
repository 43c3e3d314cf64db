#include "cli/print.h"

#include <algorithm>
#include <cstdio>

namespace catamount::cli {

void PrintJson(const Json& json) { fmt::print("{}\n", server::SerializeJson(json)); }

void FlushOutput() {
  Check<FileError>(std::fflush(stdout) == 0, "cannot write to standard output");
}

void PrintError(std::string_view message) {
  std::fprintf(stderr, "catamount: %s\n", EscapeControlCharacters(message).c_str());
}

void PrintTable(const Table& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += alignment[i] == '<' ? fmt::format("{:<{}}  ", row[i], widths[i])
                                  : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    PrintLine("{}", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string FormatPercent(double fraction, int decimals) {
  return fmt::format("{:.{}f}%", 100 * fraction, decimals);
}

std::string FormatBytes(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 1e6 ? fmt::format("{:.1f} kB", size / 1e3) : fmt::format("{:.1f} MB", size / 1e6);
}

}  // namespace catamount::cli
