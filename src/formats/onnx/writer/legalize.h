// Legalization: rewrites a graph into operators that ONNX defines and runtimes implement.
#pragma once

#include <optional>

#include "graph/builder.h"

namespace catamount::onnx::writer {

/// Returns a copy of `graph` with all expansions applied. Subgraphs are left unchanged.
Graph Legalize(const Graph& graph);

/// Returns the element of `value` if it is a constant whose elements are all equal.
std::optional<double> GetSplatValue(Value value);

/// Returns a scale from which ONNX derives exactly the output length of the op::Resize `node`.
std::optional<float> FindExactScale(const Node& node);

// Expand builds a node's result from simpler nodes, which are expanded recursively. It returns
// nullopt if the node is already legal.
using Expansion = std::optional<Value>;

// expand_arithmetic.cc
Expansion Expand(const op::Unary& unary, const Node& node, Builder& b);
Expansion Expand(const op::Binary& binary, const Node& node, Builder& b);
Expansion Expand(const op::Select& select, const Node& node, Builder& b);
Expansion Expand(const op::Reduce& reduce, const Node& node, Builder& b);
Expansion Expand(const op::ArgReduce& reduce, const Node& node, Builder& b);
Expansion Expand(const op::Normalize& normalize, const Node& node, Builder& b);
Expansion Expand(const op::Attention& attention, const Node& node, Builder& b);
Expansion Expand(const op::GatherElements& gather, const Node& node, Builder& b);
Expansion Expand(const op::Scatter& scatter, const Node& node, Builder& b);
Expansion Expand(const op::NonMaxSuppression& nms, const Node& node, Builder& b);

// expand_windows.cc
Expansion Expand(const op::Conv& conv, const Node& node, Builder& b);
Expansion Expand(const op::ConvTranspose& conv, const Node& node, Builder& b);
Expansion Expand(const op::Pool& pool, const Node& node, Builder& b);
Expansion Expand(const op::Lrn& lrn, const Node& node, Builder& b);
Expansion Expand(const op::Pad& pad, const Node& node, Builder& b);
Expansion Expand(const op::Resize& resize, const Node& node, Builder& b);

// expand_integers.cc
Expansion Expand(const op::IntegerConv& conv, const Node& node, Builder& b);
Expansion Expand(const op::IntegerDense& dense, const Node& node, Builder& b);
Expansion Expand(const op::Quantize& quantize, const Node& node, Builder& b);
Expansion Expand(const op::Dequantize& dequantize, const Node& node, Builder& b);

}  // namespace catamount::onnx::writer
