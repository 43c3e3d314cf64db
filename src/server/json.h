// JSON conversion of results, shared by the server and the CLI.
#pragma once

#include <cstdint>
#include <nlohmann/adl_serializer.hpp>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "catamount/model.h"

namespace catamount::server {

/// Returns the double whose decimal representation is the shortest that round-trips `value`.
double ToShortestDouble(float value);

template <class T, class = void>
struct Serializer : nlohmann::adl_serializer<T> {};

template <>
struct Serializer<float> {
  static void to_json(auto& json, float value) { json = ToShortestDouble(value); }
};

/// Preserves the insertion order of keys.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t,
                                  uint64_t, double, std::allocator, Serializer>;

/// Returns one line of ASCII. Invalid UTF-8 becomes U+FFFD, and NaN and infinity become null.
std::string SerializeJson(const Json& json);

Json PredictionsToJson(std::span<const Prediction> predictions);

/// Returns the elements as a flat array in row-major order.
Json ValuesToJson(const Tensor& tensor);

/// Returns an object with `dtype` and `shape`.
Json TensorTypeToJson(const Tensor& tensor);

/// Parses an untrusted request body into a sorted map, since Json's key lookup is linear. An empty
/// body gives an empty object. Throws InputError, also for excessive nesting.
nlohmann::json ParseJsonObject(std::string_view body);

/// Returns an upper bound on the memory that ParseJsonObject and its result take for `text`.
size_t EstimateParsedBytes(std::string_view text);

/// Converts the flat or nested array `values` to a tensor. Throws InputError.
Tensor ParseTensor(const nlohmann::json& values, DType dtype, const Shape& shape);

}  // namespace catamount::server
