#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/check.h"
#include "catamount/tensor.h"

namespace catamount {

/// Typed access to the attributes of one node, for every importer.
///
/// It records which attributes are read. One that a lowering never reads could change the node's
/// result, so CheckAllAttributesRead rejects it. `Decoder` describes the format's encoding:
///
///     using Stored = ...;  // An attribute's value as the file stores it.
///     template <class T>
///     static std::optional<T> Decode(const Stored& stored);  // Empty if it is not a T.
template <class Decoder>
class AttributeReader {
 public:
  using Stored = typename Decoder::Stored;

  bool HasAttribute(std::string_view name) const { return attributes_.contains(name); }

  /// Returns a required attribute.
  template <class T>
  T GetAttribute(std::string_view name) {
    Check(HasAttribute(name), "the attribute '{}' is missing", name);
    IgnoreAttribute(name);
    const Stored& stored = *attributes_.at(name).stored;
    std::optional<T> value = WithErrorContext(fmt::format("attribute '{}'", name),
                                              [&] { return Decoder::template Decode<T>(stored); });
    if (!value) Fail("the attribute '{}' has the wrong type", name);
    return *std::move(value);
  }
  template <class T>
  T GetAttribute(std::string_view name, const T& default_value) {
    return HasAttribute(name) ? GetAttribute<T>(name) : default_value;
  }

  int64_t GetInt(std::string_view name, int64_t default_value) {
    return GetAttribute(name, default_value);
  }
  float GetFloat(std::string_view name, float default_value) {
    return GetAttribute(name, default_value);
  }
  bool GetBool(std::string_view name, bool default_value = false) {
    return GetAttribute(name, default_value);
  }
  std::string GetString(std::string_view name, std::string_view default_value = "") {
    return GetAttribute(name, std::string(default_value));
  }
  Shape GetInts(std::string_view name, const Shape& default_value = {}) {
    return GetAttribute(name, default_value);
  }

  /// Maps a string attribute to one of `choices`, of which the first is the default.
  template <class T>
  T GetEnum(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) {
    const std::string text = GetString(name, choices.begin()->first);
    for (const auto& [spelling, value] : choices) {
      if (text == spelling) return value;
    }
    Fail("{} '{}' is not supported", name, text);
  }

  /// Accepts an attribute that cannot change the result.
  void IgnoreAttribute(std::string_view name) {
    if (HasAttribute(name)) attributes_.at(name).is_read = true;
  }
  void IgnoreAttributes(std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) IgnoreAttribute(name);
  }

  void CheckAllAttributesRead() const {
    for (const auto& [name, attribute] : attributes_) {
      Check(attribute.is_read, "the attribute '{}' is not supported", name);
    }
  }

 protected:
  /// `name` and `stored` must outlive the reader. If a name repeats, its first value is kept.
  void AddAttribute(std::string_view name, const Stored& stored) {
    attributes_.emplace(name, Entry{&stored});
  }

 private:
  struct Entry {
    const Stored* stored = nullptr;
    bool is_read = false;
  };

  std::map<std::string_view, Entry> attributes_;
};

}  // namespace catamount
