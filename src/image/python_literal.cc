#include "image/python_literal.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdint>

namespace catamount {
namespace {

/// Removes the first `count` characters of `text`, or all of a shorter one, and returns them.
std::string_view TakePrefix(std::string_view& text, size_t count) {
  const std::string_view prefix = text.substr(0, count);
  text.remove_prefix(prefix.size());
  return prefix;
}

/// Consumes the escape sequence whose backslash precedes `text`.
std::string ConvertEscape(std::string_view& text) {
  const std::string_view letter = TakePrefix(text, 1);
  if (letter == "'") return "'";
  if (letter == "x") return fmt::format("\\u00{}", TakePrefix(text, 2));
  if (letter != "U") return fmt::format("\\{}", letter);
  const std::string_view digits = TakePrefix(text, 8);
  uint32_t code = 0;
  std::from_chars(digits.begin(), digits.end(), code, 16);
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
}

/// Consumes the string literal that starts `text`.
std::string ConvertString(std::string_view& text) {
  const std::string_view quote = TakePrefix(text, 1);
  std::string json = "\"";
  while (!text.empty()) {
    const std::string_view character = TakePrefix(text, 1);
    if (character == quote) return json + '"';
    if (character == "\\") {
      json += ConvertEscape(text);
    } else {
      json += character == "\"" ? "\\\"" : character;
    }
  }
  return json;
}

}  // namespace

std::string ConvertPythonLiteralToJson(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  std::string json;
  while (!text.empty()) {
    if (text.starts_with("u'") || text.starts_with("u\"")) text.remove_prefix(1);
    const char first = text.front();
    if (first == '\'' || first == '"') {
      json += ConvertString(text);
    } else if (first == '#') {
      TakePrefix(text, text.find_first_of("\r\n"));
    } else if (first >= '0' && first <= '9') {
      const std::string_view digits = TakePrefix(text, text.find_first_not_of("0123456789"));
      const bool is_key =
          text.substr(std::min(text.find_first_not_of(kSpaces), text.size())).starts_with(':');
      json += is_key ? fmt::format("\"{}\"", digits) : std::string(digits);
    } else if (first == '}' || first == ']' || first == ')') {
      const size_t last = json.find_last_not_of(kSpaces);
      if (last != std::string::npos && json[last] == ',') json[last] = ' ';
      json += first == '}' ? '}' : ']';
      text.remove_prefix(1);
    } else {
      json += first == '(' ? '[' : first;
      text.remove_prefix(1);
    }
  }
  return json;
}

}  // namespace catamount
