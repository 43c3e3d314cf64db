#include "server/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <type_traits>
#include <utility>

#include "base/check.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/text.h"

namespace catamount::server {
namespace {

/// Calls `visit` with each leaf of `list`, which may be nested at most `depth` levels deep.
template <class Visit>
void ForEachElement(const nlohmann::json& list, size_t depth, const Visit& visit) {
  for (const nlohmann::json& value : list) {
    if (!value.is_array()) {
      visit(value);
    } else {
      Check<InputError>(depth > 1, "the data are nested deeper than the shape's rank");
      ForEachElement(value, depth - 1, visit);
    }
  }
}

template <class T>
T ParseElement(const nlohmann::json& value) {
  bool is_valid = value.is_number();
  if constexpr (std::is_same_v<T, bool>) {
    is_valid = value.is_boolean();
  } else if constexpr (std::is_integral_v<T>) {
    is_valid = value.is_number_unsigned()
                   ? std::in_range<T>(value.get<uint64_t>())
                   : value.is_number_integer() && std::in_range<T>(value.get<int64_t>());
  }
  if (!is_valid) {
    Fail<InputError>("the data contain {}, which is not a valid {}",
                     value.is_number() ? std::to_string(value.get<double>())
                                       : fmt::format("a JSON {}", value.type_name()),
                     ToString(DTypeOf<T>()));
  }
  return value.get<T>();
}

/// The parser has no depth limit, and allocates about 100 bytes for each '['.
void CheckNesting(std::string_view text) {
  constexpr int kMaxDepth = 32;
  int depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') is_in_string = !is_in_string;
    if (is_in_string) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kMaxDepth) {
      Fail<InputError>("the JSON is nested more than {} levels deep", kMaxDepth);
    }
  }
}

}  // namespace

double ToShortestDouble(float value) {
  return ParseNumber<double>(fmt::to_string(value)).value_or(value);
}

std::string SerializeJson(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Json PredictionsToJson(std::span<const Prediction> predictions) {
  Json list = Json::array();
  for (const auto& [index, label, probability] : predictions) {
    list.push_back({{"index", index}, {"label", label}, {"probability", probability}});
  }
  return list;
}

Json ValuesToJson(const Tensor& tensor) {
  const Tensor widened = WidenFloat16(tensor);
  return VisitType(widened.dtype(), [&]<class T> {
    const std::span<const T> values = widened.values<T>();
    return Json(Json::array_t(values.begin(), values.end()));
  });
}

Json TensorTypeToJson(const Tensor& tensor) {
  return {{"dtype", ToString(tensor.dtype())}, {"shape", tensor.shape()}};
}

nlohmann::json ParseJsonObject(std::string_view body) {
  if (body.empty()) return nlohmann::json::object();
  CheckNesting(body);
  try {
    nlohmann::json object = nlohmann::json::parse(body);
    Check<InputError>(object.is_object(), "the body must be a JSON object");
    return object;
  } catch (const nlohmann::json::exception& error) {
    // The message starts with the library's error code, and may end in an unbounded quotation.
    const std::string_view message = error.what();
    Fail<InputError>("the JSON is not valid: {}", message.substr(message.find(' ') + 1, 200));
  }
}

size_t EstimateParsedBytes(std::string_view text) {
  // A value takes 16 bytes, tripled while its array grows or is destroyed. Each array, object,
  // string and key also takes a heap block. The lexer and an error message each copy the longest
  // token.
  constexpr size_t kValueBytes = 48;
  constexpr size_t kHeapBlockBytes = 128;
  constexpr size_t kTokenCopies = 6;
  const auto count = [&](char c) { return std::ranges::count(text, c); };
  return kValueBytes * count(',') + kHeapBlockBytes * (count('[') + count('{') + count('"') / 2) +
         kTokenCopies * text.size();
}

Tensor ParseTensor(const nlohmann::json& values, DType dtype, const Shape& shape) {
  Check<InputError>(values.is_array(), "the data must be an array");
  // Counts the elements first, so that a large shape without data cannot cause an allocation.
  int64_t count = 0;
  ForEachElement(values, shape.size(), [&](const nlohmann::json& /*value*/) { ++count; });
  Check<InputError>(count == CountElements(shape),
                    "the shape {} has {} elements, but the data have {}", ToString(shape),
                    CountElements(shape), count);
  Tensor tensor(WidenFloat16(dtype), shape);
  VisitType(tensor.dtype(), [&]<class T> {
    auto next = tensor.values<T>().begin();
    ForEachElement(values, shape.size(),
                   [&](const nlohmann::json& value) { *next++ = ParseElement<T>(value); });
  });
  return tensor.ConvertedTo(dtype);
}

}  // namespace catamount::server
