#pragma once

#include <gmock/gmock.h>

#include "catamount/error.h"

namespace catamount::testing {

/// Matches a callable that throws `E` with a message that contains every one of `substrings`.
template <class E = Error, class... Strings>
auto FailsWith(const Strings&... substrings) {
  return ::testing::ThrowsMessage<E>(::testing::AllOf(::testing::HasSubstr(substrings)...));
}

}  // namespace catamount::testing
