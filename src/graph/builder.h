#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace catamount {

/// Inserts nodes at a fixed position of a graph. The methods named after operators adapt their
/// operands' ranks as needed, and insert no node for an identity operation.
class Builder {
 public:
  /// Appends to `graph`.
  explicit Builder(Graph& graph) : graph_(&graph), position_(graph.nodes().end()) {}
  /// Inserts immediately before `node`, with its layer name.
  Builder(Graph& graph, const Node& node)
      : graph_(&graph), position_(Graph::GetPosition(node)), name_(node.name()) {}

  /// Appends to `graph`, with implicit float conversion for importers: float32 operands are
  /// promoted when mixed with float64 ones, and an operator without float64 support is computed in
  /// float32 between casts.
  static Builder ForImport(Graph& graph);

  const Graph& graph() const { return *graph_; }

  /// Sets the layer name of subsequently inserted nodes.
  void set_name(std::string name) { name_ = std::move(name); }

  const Node& AddNode(Op op, std::vector<Value> inputs);
  /// As AddNode, for an operator with one result.
  Value Add(Op op, std::vector<Value> inputs = {});

  Value Input(std::string name, TensorType type);
  void Output(std::string name, Value value);

  Value Constant(const Tensor& value) { return Add(op::Constant::FromTensor(value)); }
  /// Adds a constant of rank 0.
  Value Scalar(double value, DType dtype = DType::kFloat32);

  Value Unary(op::Unary::Kind kind, Value x) { return Add(op::Unary{kind}, {x}); }
  /// Binary and Select broadcast their operands by NumPy's rules.
  Value Binary(op::Binary::Kind kind, Value a, Value b);
  Value Binary(op::Binary::Kind kind, Value a, double b);
  Value Select(Value condition, Value a, Value b);

  Value Cast(Value x, DType to);
  Value Reshape(Value x, Dims dims);
  /// Prepends axes of length 1 until `x` has at least `rank` axes.
  Value ExpandToRank(Value x, int rank);
  Value Transpose(Value x, Axes order);
  Value Slice(Value x, int axis, Dim start, Dim count, int64_t step = 1);

  /// Transpose [batch, channels, spatial...] to [batch, spatial..., channels], and vice versa.
  Value ToChannelsLast(Value x);
  Value ToChannelsFirst(Value x);

 private:
  bool NeedsFloatConversion(const std::vector<Value>& inputs) const;

  Graph* graph_;
  Graph::Position position_;
  std::string name_;
  bool converts_floats_ = false;
};

}  // namespace catamount
