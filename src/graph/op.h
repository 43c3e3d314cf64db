// The operator set.
//
// An operator is a device-independent struct in its own file under ops/. It has:
//
//   kName        its name in IR dumps and artifacts
//   Fields(self) its attributes (see fields.h)
//   Infer(...)   shape and type inference; throws ModelError for invalid operands
//   Reference()  the reference implementation, for operands that Infer accepted
//
// Infer takes one parameter per operand, or one span. Reference takes the operands likewise, and
// then the result, which is preallocated unless its shape is data-dependent.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/ops/arg_reduce.h"           // IWYU pragma: export
#include "graph/ops/attention.h"            // IWYU pragma: export
#include "graph/ops/binary.h"               // IWYU pragma: export
#include "graph/ops/broadcast.h"            // IWYU pragma: export
#include "graph/ops/cast.h"                 // IWYU pragma: export
#include "graph/ops/clamp.h"                // IWYU pragma: export
#include "graph/ops/concat.h"               // IWYU pragma: export
#include "graph/ops/constant.h"             // IWYU pragma: export
#include "graph/ops/conv.h"                 // IWYU pragma: export
#include "graph/ops/cum_sum.h"              // IWYU pragma: export
#include "graph/ops/custom.h"               // IWYU pragma: export
#include "graph/ops/dense.h"                // IWYU pragma: export
#include "graph/ops/gather.h"               // IWYU pragma: export
#include "graph/ops/gather_elements.h"      // IWYU pragma: export
#include "graph/ops/if.h"                   // IWYU pragma: export
#include "graph/ops/input.h"                // IWYU pragma: export
#include "graph/ops/integer_layers.h"       // IWYU pragma: export
#include "graph/ops/iota.h"                 // IWYU pragma: export
#include "graph/ops/length.h"               // IWYU pragma: export
#include "graph/ops/loop.h"                 // IWYU pragma: export
#include "graph/ops/lrn.h"                  // IWYU pragma: export
#include "graph/ops/matmul.h"               // IWYU pragma: export
#include "graph/ops/non_max_suppression.h"  // IWYU pragma: export
#include "graph/ops/non_zero.h"             // IWYU pragma: export
#include "graph/ops/normalize.h"            // IWYU pragma: export
#include "graph/ops/output.h"               // IWYU pragma: export
#include "graph/ops/pad.h"                  // IWYU pragma: export
#include "graph/ops/pool.h"                 // IWYU pragma: export
#include "graph/ops/quantize.h"             // IWYU pragma: export
#include "graph/ops/reduce.h"               // IWYU pragma: export
#include "graph/ops/reshape.h"              // IWYU pragma: export
#include "graph/ops/resize.h"               // IWYU pragma: export
#include "graph/ops/roi_align.h"            // IWYU pragma: export
#include "graph/ops/round_float.h"          // IWYU pragma: export
#include "graph/ops/scatter.h"              // IWYU pragma: export
#include "graph/ops/select.h"               // IWYU pragma: export
#include "graph/ops/sizes.h"                // IWYU pragma: export
#include "graph/ops/slice.h"                // IWYU pragma: export
#include "graph/ops/softmax.h"              // IWYU pragma: export
#include "graph/ops/top_k.h"                // IWYU pragma: export
#include "graph/ops/transpose.h"            // IWYU pragma: export
#include "graph/ops/unary.h"                // IWYU pragma: export

namespace catamount {

using OpVariant = std::variant<
    // Graph inputs and outputs, and operators without operands.
    op::Input, op::Output, op::Constant, op::Sizes, op::Iota,
    // Elementwise.
    op::Unary, op::Clamp, op::Binary, op::Select, op::Cast, op::RoundFloat, op::Quantize,
    op::Dequantize,
    // Data movement.
    op::Reshape, op::Transpose, op::Broadcast, op::Slice, op::Concat, op::Gather,
    op::GatherElements, op::Scatter, op::Pad,
    // Convolutions and matrix multiplications.
    op::Conv, op::ConvTranspose, op::Dense, op::MatMul, op::Attention, op::IntegerConv,
    op::IntegerDense,
    // Pooling, resampling, reductions and selection.
    op::Pool, op::Resize, op::Reduce, op::ArgReduce, op::Softmax, op::Normalize, op::Lrn, op::TopK,
    op::NonMaxSuppression, op::CumSum, op::RoiAlign,
    // Operators with data-dependent result shapes.
    op::NonZero, op::Length, op::If, op::Loop, op::Custom>;

inline constexpr size_t kOpCount = std::variant_size_v<OpVariant>;

/// Any operator; std::visit and std::get_if apply. The special members are defined in op.cc, so
/// that other translation units do not instantiate those of OpVariant.
class Op : public OpVariant {
 public:
  Op();
  template <class O>
    requires requires { O::kName; }
  Op(O op) : Op(*FromName(O::kName)) {  // NOLINT(google-explicit-constructor)
    std::get<O>(*this) = std::move(op);
  }
  Op(const Op& other);
  Op(Op&& other) noexcept;
  Op& operator=(const Op& other);
  Op& operator=(Op&& other) noexcept;
  ~Op();

  /// Returns the operator whose kName is `name`, with default attributes.
  static std::optional<Op> FromName(std::string_view name);
};

/// Whether `op` is one of the operators `O`.
template <class... O>
bool HoldsAny(const Op& op) {
  return (std::holds_alternative<O>(op) || ...);
}

std::string_view GetName(const Op& op);

/// Formats the attributes as "axis=1 log=false". Two operators of the same kind are equal exactly
/// if these strings are, unless they hold tensors or subgraphs.
std::string FormatAttributes(const Op& op);

/// Whether `op` takes float64 operands. Only the reference interpreter computes in float64.
bool SupportsFloat64(const Op& op);

/// Returns the result types. Throws ModelError for invalid operands or an exceeded limit.
std::vector<TensorType> Infer(const Op& op, std::span<const TensorType> operands);

/// Runs the reference implementation of `op`, whose attributes must contain no symbols.
std::vector<Tensor> Evaluate(const Op& op, const std::vector<Tensor>& operands);

/// Returns `op` with `bindings` substituted in its attributes.
Op Substitute(Op op, const Bindings& bindings);

/// Inserts the names of the symbols in the attributes of `op` into `names`.
void CollectSymbols(const Op& op, std::set<std::string>& names);

/// Returns the branches of an If, or the body of a Loop.
std::vector<const Graph*> GetSubgraphs(const Op& op);
/// Returns `op` with each subgraph replaced by `transform(subgraph)`.
Op TransformSubgraphs(Op op, const std::function<Graph(const Graph&)>& transform);

}  // namespace catamount
