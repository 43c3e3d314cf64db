#include "image/image_list.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>
#include <system_error>

#include "base/check.h"
#include "base/text.h"
#include "catamount/image.h"
#include "image/csv_reader.h"

namespace catamount {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxPathBytes = 4096;

fs::path ResolveListedPath(const fs::path& directory, std::string_view text) {
  std::string path(text);
  std::ranges::replace(path, '\\', '/');
  return directory / path;
}

bool FileExists(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

bool IsComment(std::string_view line) { return line.starts_with("# "); }

/// File names may contain spaces and commas, so the path extends to the last image extension.
std::optional<ImageList::Row> ParseListLine(std::string_view line, const fs::path& directory) {
  constexpr std::string_view kSeparators = " \t,;\"";
  line = Trim(line, kSeparators);
  for (size_t end = line.size(); end != std::string_view::npos;
       end = line.substr(0, end).find_last_of(kSeparators)) {
    if (end > kMaxPathBytes) continue;
    const fs::path path = ResolveListedPath(directory, line.substr(0, end));
    if (HasImageExtension(path) && !IsHidden(path)) {
      return {{.path = path, .cells = {"", std::string(Trim(line.substr(end), kSeparators))}}};
    }
  }
  return std::nullopt;
}

ImageList ParseListLines(std::span<const std::string_view> lines, const fs::path& directory) {
  ImageList list;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (Trim(lines[i], " \t,;").empty() || IsComment(lines[i])) continue;
    if (std::optional<ImageList::Row> row = ParseListLine(lines[i], directory)) {
      row->line_number = static_cast<int64_t>(i + 1);
      list.rows.push_back(*std::move(row));
    } else {
      ++list.skipped_count;
    }
  }
  return list;
}

/// Returns the column of the first cell that names an existing image, in a row of several cells.
std::optional<size_t> FindPathColumn(std::span<const CsvRow> rows, const fs::path& directory) {
  constexpr size_t kMaxRowsSearched = 100;
  for (const CsvRow& row : rows.first(std::min(rows.size(), kMaxRowsSearched))) {
    for (size_t column = 0; row.cells.size() > 1 && column < row.cells.size(); ++column) {
      const fs::path path = ResolveListedPath(directory, row.cells[column]);
      if (IsImageFile(path) && FileExists(path)) return column;
    }
  }
  return std::nullopt;
}

/// Returns nullopt unless `text` is a table with this `delimiter`.
std::optional<ImageList> ParseListTable(std::string_view text, char delimiter,
                                        const fs::path& directory) {
  if (text.find(delimiter) == std::string_view::npos) return std::nullopt;
  std::vector<CsvRow> rows = ParseCsv(text, delimiter).value_or(std::vector<CsvRow>());
  std::erase_if(rows, [](const CsvRow& row) { return IsComment(row.cells[0]); });
  const std::optional<size_t> path_column = FindPathColumn(rows, directory);
  if (!path_column) return std::nullopt;

  ImageList list = {.column_count = 0, .path_column = *path_column};
  bool is_rectangular = true;
  for (CsvRow& row : rows) {
    const bool has_path = *path_column < row.cells.size() && !row.cells[*path_column].empty();
    const fs::path path = has_path ? ResolveListedPath(directory, row.cells[*path_column]) : "";
    if (has_path && IsImageFile(path)) {
      if (list.rows.empty()) list.column_count = std::max(row.cells.size(), list.header.size());
      is_rectangular = is_rectangular && row.cells.size() == list.column_count;
      row.cells.resize(list.column_count);
      list.rows.push_back({row.line_number, path, std::move(row.cells)});
      continue;
    }
    ++list.skipped_count;
    // The header is the last row before the data that has several names. Titles may precede it.
    const bool has_several_names = std::ssize(row.cells) - std::ranges::count(row.cells, "") > 1;
    if (list.rows.empty() && has_path && has_several_names && !FileExists(path)) {
      list.header = std::move(row.cells);
    }
  }
  if (!list.header.empty()) {
    list.header.resize(list.column_count);
    --list.skipped_count;
    return list;
  }
  // Otherwise the lines are "path class", where either may hold the delimiter without quotes.
  const bool is_table = *path_column > 0 || (is_rectangular && list.skipped_count == 0);
  return is_table ? std::optional(std::move(list)) : std::nullopt;
}

}  // namespace

ImageList ParseImageList(std::string_view text, const fs::path& directory) {
  text = StripByteOrderMark(text);
  const std::vector<std::string_view> lines = SplitLines(text);
  std::optional<ImageList> list;
  for (const char delimiter : {'\t', ';', '|', ','}) {
    if (!list) list = ParseListTable(text, delimiter, directory);
  }
  if (!list) list = ParseListLines(lines, directory);
  for (const ImageList::Row& row : list->rows) {
    Check<FileError>(FileExists(row.path), "line {}: there is no file {}", row.line_number,
                     row.path.string());
  }
  return *std::move(list);
}

bool IsImageFile(const fs::path& path) {
  if (IsHidden(path)) return false;
  if (HasImageExtension(path)) return true;
  if (std::error_code error; !fs::is_regular_file(path, error)) return false;
  std::array<char, kImageSignatureBytes> header{};
  std::ifstream file(path, std::ios::binary);
  file.read(header.data(), header.size());
  return HasImageSignature(std::as_bytes(std::span(header)).first(file.gcount()));
}

bool IsHidden(const fs::path& path) {
  return path.filename().string().starts_with('.') || path.filename() == "__MACOSX";
}

}  // namespace catamount
