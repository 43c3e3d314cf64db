#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/attribute_reader.h"
#include "formats/mxnet/symbol.h"
#include "formats/stored_elements.h"

namespace catamount::mxnet {

/// Parses attribute values, which a symbol file stores as Python prints them.
class AttributeDecoder {
 public:
  using Stored = std::string;

  template <class T>
  static std::optional<T> Decode(const std::string& text) {
    T value{};
    Parse(text, value);
    return value;
  }

  /// Returns the elements of "(1, 2)", "[1,2]", "(1,)" or "1".
  static std::vector<std::string_view> SplitTuple(std::string_view text);

 private:
  static void Parse(std::string_view text, bool& value);
  static void Parse(std::string_view text, int64_t& value);
  static void Parse(std::string_view text, float& value);
  static void Parse(std::string_view text, double& value);
  static void Parse(std::string_view text, std::string& value) { value = text; }
  template <class T>
  static void Parse(std::string_view text, std::optional<T>& value) {
    if (text != "None") Parse(text, value.emplace());
  }
  template <class T>
  static void Parse(std::string_view text, std::vector<T>& values) {
    for (const std::string_view element : SplitTuple(text)) Parse(element, values.emplace_back());
  }
};

/// The attributes of a layer. One whose value is None or an empty tuple counts as absent.
class Attributes : public AttributeReader<AttributeDecoder> {
 public:
  /// `layer` must outlive this object.
  explicit Attributes(const Layer& layer);

  const Layer& layer() const { return *layer_; }

  double GetDouble(std::string_view name, double default_value) {
    return GetAttribute(name, default_value);
  }
  std::vector<float> GetFloats(std::string_view name, const std::vector<float>& default_value) {
    return GetAttribute(name, default_value);
  }
  /// Returns a tuple whose elements may be None.
  std::vector<std::optional<int64_t>> GetOptionalInts(std::string_view name) {
    return GetAttribute(name, std::vector<std::optional<int64_t>>());
  }
  StoredType GetType(std::string_view name) { return ParseStoredType(GetString(name, "float32")); }

 private:
  const Layer* layer_;
};

}  // namespace catamount::mxnet
