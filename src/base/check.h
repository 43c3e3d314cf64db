// Throwing errors with formatted messages.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "catamount/error.h"

namespace catamount {

/// Returns `text` with control characters as \xNN, so that an error message stays on one line.
std::string EscapeControlCharacters(std::string_view text);

template <class E = ModelError, class... Args>
[[noreturn]] void Fail(fmt::format_string<Args...> format, Args&&... args) {
  throw E(EscapeControlCharacters(fmt::format(format, std::forward<Args>(args)...)));
}

/// Throws `E` unless `condition` is true. `args` are evaluated in either case.
template <class E = ModelError, class... Args>
void Check(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) Fail<E>(format, std::forward<Args>(args)...);
}

/// Rethrows the current exception. The message of an Error is prefixed with "`context`: ".
[[noreturn]] void RethrowWithContext(std::string_view context);

/// Calls `body`, and prefixes any Error that it throws with `context`, such as a file or node name.
template <class Body>
decltype(auto) WithErrorContext(std::string_view context, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error&) {
    RethrowWithContext(context);
  }
}

}  // namespace catamount
