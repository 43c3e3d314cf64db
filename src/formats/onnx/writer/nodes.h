// The writer of each legalized operator, grouped by source file.
#pragma once

#include <optional>
#include <string>

#include "formats/onnx/writer/layout_tracker.h"

namespace catamount::onnx::writer {

/// The state of exporting one graph.
struct ExportContext {
  GraphBuilder builder;
  ShapeBuilder shapes;
  LayoutTracker layouts{builder, shapes};

  ExportContext(GraphBuilder graph_builder, ShapeBuilder::TensorMap symbols)
      : builder(std::move(graph_builder)), shapes(builder, std::move(symbols)) {}
  ExportContext(const ExportContext&) = delete;
  ExportContext& operator=(const ExportContext&) = delete;

  /// Adds the ONNX node `op`. Its outputs are the results of `node`, permuted by `layout` if set.
  void Emit(const Node& node, const std::optional<Axes>& layout, const std::string& op,
            TensorNames inputs, Attributes attributes = {});
  /// Like Emit, with input 0 of `node` in its current layout, followed by `extra_inputs`.
  void EmitOnInput(const Node& node, const std::string& op, TensorNames extra_inputs = {},
                   Attributes attributes = {});
  /// Returns the ONNX axis that holds `axis` of input 0 of `node`.
  int64_t MapAxis(const Node& node, int axis) const {
    return FindAxis(axis, layouts.Get(node.input(0)));
  }
  std::string GetTensor(Value value, std::string_view role = "constant") {
    return layouts.GetTensor(value, GetIdentity(value.rank()), role);
  }
};

// elementwise.cc
void Write(const op::Unary& unary, const Node& node, ExportContext& ctx);
void Write(const op::Clamp& clamp, const Node& node, ExportContext& ctx);
void Write(const op::Binary& binary, const Node& node, ExportContext& ctx);
void Write(const op::Select& select, const Node& node, ExportContext& ctx);
void Write(const op::Cast& cast, const Node& node, ExportContext& ctx);
void Write(const op::RoundFloat& round, const Node& node, ExportContext& ctx);
void WriteQdq(const Node& node, ExportContext& ctx);
/// Returns a tensor with a layer's `weights` in `layout`. Quantized weights are stored permuted.
std::string GetWeights(Value weights, const Axes& layout, ExportContext& ctx);

// movement.cc
void Write(const op::Sizes& sizes, const Node& node, ExportContext& ctx);
void Write(const op::Iota& iota, const Node& node, ExportContext& ctx);
void Write(const op::Broadcast& broadcast, const Node& node, ExportContext& ctx);
void Write(const op::Slice& slice, const Node& node, ExportContext& ctx);
void Write(const op::Concat& concat, const Node& node, ExportContext& ctx);
void Write(const op::Gather& gather, const Node& node, ExportContext& ctx);
void Write(const op::GatherElements& gather, const Node& node, ExportContext& ctx);
void Write(const op::Scatter& scatter, const Node& node, ExportContext& ctx);
void Write(const op::Length& length, const Node& node, ExportContext& ctx);
void Write(const op::Pad& pad, const Node& node, ExportContext& ctx);
void Write(const op::NonZero& non_zero, const Node& node, ExportContext& ctx);

// layers.cc
void Write(const op::Conv& conv, const Node& node, ExportContext& ctx);
void Write(const op::ConvTranspose& conv, const Node& node, ExportContext& ctx);
void Write(const op::Pool& pool, const Node& node, ExportContext& ctx);
void Write(const op::RoiAlign& align, const Node& node, ExportContext& ctx);
void Write(const op::Dense& dense, const Node& node, ExportContext& ctx);
void Write(const op::MatMul& matmul, const Node& node, ExportContext& ctx);

// resize.cc
void Write(const op::Resize& resize, const Node& node, ExportContext& ctx);

// reductions.cc
void Write(const op::Reduce& reduce, const Node& node, ExportContext& ctx);
void Write(const op::ArgReduce& reduce, const Node& node, ExportContext& ctx);
void Write(const op::CumSum& sum, const Node& node, ExportContext& ctx);
void Write(const op::Softmax& softmax, const Node& node, ExportContext& ctx);
void Write(const op::Normalize& normalize, const Node& node, ExportContext& ctx);
void Write(const op::Lrn& lrn, const Node& node, ExportContext& ctx);
void Write(const op::TopK& top, const Node& node, ExportContext& ctx);
void Write(const op::NonMaxSuppression& nms, const Node& node, ExportContext& ctx);

}  // namespace catamount::onnx::writer
