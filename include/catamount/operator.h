// Custom operators, implemented by the caller. See docs/custom-operators.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "catamount/tensor.h"

namespace catamount {

using AttributeValue = std::variant<bool, int64_t, double, std::string, Tensor, std::vector<bool>,
                                    std::vector<int64_t>, std::vector<double>,
                                    std::vector<std::string>, std::vector<Tensor>>;
using LayerAttributes = std::map<std::string, AttributeValue>;

/// A node of the source model that uses a custom operator.
struct CustomLayer {
  std::string type;
  std::string name;
  /// For Caffe, "blobs" holds the layer's weights.
  LayerAttributes attributes;
  /// For an ONNX node, a serialized single-node ONNX model in which input i is named "#i".
  std::string onnx;
};

struct OutputType {
  /// Marks a data-dependent dimension.
  static constexpr int64_t kVaries = -1;

  Shape shape;
  DType dtype = DType::kFloat32;
};

struct Operator {
  /// Computes the outputs without modifying `inputs`. An omitted optional input is an empty tensor.
  /// Exceptions propagate to the caller of Model::Run.
  std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs, const CustomLayer& layer)>
      run;
  /// Optional shape inference: returns the output types for the given input shapes. Without it, the
  /// types come from the model file, or else from calling `run` on synthetic inputs.
  std::function<std::vector<OutputType>(const std::vector<Shape>& inputs, const CustomLayer& layer)>
      shapes;
};

/// Custom operators by type name, as spelled in the error about unsupported operators.
using Operators = std::map<std::string, Operator, std::less<>>;

/// The key of a fallback operator, which handles every ONNX node that is otherwise unsupported.
inline constexpr const char* kAnyOnnxOperator = "*";

/// Returns the names of the custom operators that are required to load `artifact`.
std::vector<std::string> NeededOperators(const std::filesystem::path& artifact);

}  // namespace catamount
