#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "formats/onnx/writer/shape_builder.h"
#include "graph/graph.h"

namespace catamount::onnx::writer {

// A layout is a permutation: axis i of the ONNX tensor is axis layout[i] of the value.

Axes GetIdentity(int rank);
/// Returns ONNX's layout for a value of [batch, spatial..., channels], or for its weights.
Axes GetNchwLayout(int rank);
/// Returns the ONNX axis that holds `axis` of the value.
int FindAxis(int axis, const Axes& layout);
Dims Permute(const Dims& dims, const Axes& layout);

/// Maps each value to an ONNX tensor and its layout. Transposes and most reshapes only update the
/// map. A node is emitted when an operator needs a value in a different layout.
class LayoutTracker {
 public:
  LayoutTracker(GraphBuilder& builder, ShapeBuilder& shapes)
      : builder_(&builder), shapes_(&shapes) {}

  void Set(Value value, const std::string& tensor, const Axes& layout);
  /// For a tensor of shape `dims`, which needs a reshape before use.
  void Set(Value value, const std::string& tensor, const Axes& layout, const Dims& dims);
  void FollowTranspose(const Node& node);
  void FollowReshape(const Node& node);

  Axes Get(Value value) const;
  /// Returns the layout that minimizes transposition of `values`, which have equal rank.
  Axes ChooseCommon(std::span<const Value> values) const;

  /// Returns a tensor with `value` in `layout`. A constant is stored permuted, named after `role`.
  std::string GetTensor(Value value, const Axes& layout, std::string_view role = "constant");
  /// Also reshapes it to `dims`.
  std::string GetTensor(Value value, const Axes& layout, const Dims& dims, std::string_view role);

 private:
  struct Record {
    std::string tensor;
    Axes layout;
    Dims dims;  ///< The actual shape of `tensor`.
  };

  /// Returns a tensor of any shape whose element order is that of `layout`.
  Record Reorder(Value value, const Axes& layout);
  const Record& GetRecord(Value value);

  GraphBuilder* builder_;
  ShapeBuilder* shapes_;
  std::map<Value, Record> records_;
  std::map<std::pair<Value, Axes>, Record> transposed_;
  /// Keyed by the source tensor and the printed shape.
  std::map<std::pair<std::string, std::string>, std::string> reshaped_;
  std::map<std::tuple<Value, Axes, Shape>, std::string> constants_;
};

}  // namespace catamount::onnx::writer
