#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace catamount {

struct CsvRow {
  int64_t line_number = 0;  ///< Of its last line, from 1.
  std::vector<std::string> cells;
};

/// Returns the rows of `text` that have a non-empty cell, with the cells unquoted and trimmed, or
/// nullopt if a quoted cell is not closed.
std::optional<std::vector<CsvRow>> ParseCsv(std::string_view text, char delimiter);

}  // namespace catamount
