// A struct lists its attributes once, in a static function Fields(self). Printing, comparison,
// substitution and serialization are derived from that list. The function is a template, so its
// tuple is instantiated only in the translation units that use it.
#pragma once

#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace catamount {

/// A reference to an attribute. Artifacts store it under `name`, which must never change.
template <class T>
struct Field {
  Field(std::string_view name, T& value) : name(name), value(value) {}

  std::string_view name;
  T& value;
};

template <class T>
concept HasFields = requires(T& object) { std::remove_cvref_t<T>::Fields(object); };

template <class T>
concept IsVector = std::is_same_v<std::remove_cvref_t<T>,
                                  std::vector<typename std::remove_cvref_t<T>::value_type>>;

/// Calls `visit(name, attribute)` for each attribute of `object`.
template <HasFields T, class Visit>
void ForEachField(T& object, const Visit& visit) {
  std::apply([&](const auto&... field) { (visit(field.name, field.value), ...); },
             T::Fields(object));
}

}  // namespace catamount
