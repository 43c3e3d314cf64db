// Conversion between enumerators and strings. An enumeration E with the values 0, 1, ... opts in by
// defining `constexpr auto GetEnumNames(E)` in its namespace, which returns an array of names.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/check.h"

namespace catamount {

template <class E>
concept NamedEnum = std::is_enum_v<E> && requires(E value) { GetEnumNames(value); };

template <class... Text>
constexpr auto MakeNames(Text... names) {
  return std::array{std::string_view(names)...};
}

template <NamedEnum E>
constexpr std::string_view GetName(E value) {
  return GetEnumNames(value)[static_cast<size_t>(value)];
}

/// Returns the enumerator called `name`, or throws `Failure` with the valid names for
/// `description`.
template <NamedEnum E, class Failure = InputError>
E ParseEnum(std::string_view name, std::string_view description) {
  constexpr auto kNames = GetEnumNames(E{});
  const auto found = std::ranges::find(kNames, name);
  Check<Failure>(found != kNames.end(), "unknown {} '{}'; expected one of {}", description, name,
                 fmt::join(kNames, ", "));
  return static_cast<E>(found - kNames.begin());
}

}  // namespace catamount
