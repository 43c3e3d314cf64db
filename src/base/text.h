// String utilities: trimming, number parsing and line splitting.
#pragma once

#include <charconv>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace catamount {

std::string_view StripByteOrderMark(std::string_view text);

/// Returns `text` without leading and trailing `characters`.
std::string_view Trim(std::string_view text, std::string_view characters = " \t\r\n");

/// Converts only ASCII characters.
std::string ToLowerCase(std::string_view text);

/// Parses all of `text` as a number in [`min`, `max`]. Returns nullopt otherwise.
template <class T>
std::optional<T> ParseNumber(std::string_view text, T min = std::numeric_limits<T>::lowest(),
                             T max = std::numeric_limits<T>::max()) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= min && value <= max) return value;
  return std::nullopt;
}

/// Whether `text` is valid UTF-8 without NUL characters.
bool IsUtf8Text(std::string_view text);

/// Returns the trimmed lines of `text`, without trailing blank lines. Throws InputError for a line
/// that is not valid UTF-8.
std::vector<std::string_view> SplitLines(std::string_view text);

}  // namespace catamount
