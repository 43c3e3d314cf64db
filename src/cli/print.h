// Printing to standard output. Control characters in untrusted text are escaped.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/check.h"
#include "server/json.h"

namespace catamount::cli {

using server::Json;

void PrintJson(const Json& json);

template <class... Args>
void PrintLine(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{}\n", EscapeControlCharacters(fmt::format(format, std::forward<Args>(args)...)));
}

/// Throws FileError if standard output cannot be written.
void FlushOutput();

/// Prints one line to standard error, prefixed with the program name.
void PrintError(std::string_view message);

using Table = std::vector<std::vector<std::string>>;

/// Prints rows in columns. `alignment` has '<' (left) or '>' (right) for each column.
void PrintTable(const Table& rows, std::string_view alignment);

/// Returns a size such as "26.5 kB" or "102.4 MB".
std::string FormatBytes(uint64_t bytes);
std::string FormatPercent(double fraction, int decimals);

}  // namespace catamount::cli
