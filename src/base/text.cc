#include "base/text.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/check.h"

namespace catamount {

std::string_view StripByteOrderMark(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

std::string_view Trim(std::string_view text, std::string_view characters) {
  text = text.substr(0, text.find_last_not_of(characters) + 1);
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

std::string ToLowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

bool IsUtf8Text(std::string_view text) {
  // Without an output buffer, this only decodes and counts the code points.
  return utf8proc_decompose(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text),
                            nullptr, 0, UTF8PROC_STABLE) >= 0 &&
         text.find('\0') == std::string_view::npos;
}

std::vector<std::string_view> SplitLines(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    lines.push_back(Trim(text.substr(0, end)));
    Check<InputError>(IsUtf8Text(lines.back()), "line {} is not UTF-8 text; save the file as UTF-8",
                      lines.size());
    text.remove_prefix(end);
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
  }
  return lines;
}

}  // namespace catamount
