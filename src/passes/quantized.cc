// Keeps tensors in uint8 between quantized layers.

#include "passes/dequantize_match.h"
#include "passes/match.h"
#include "passes/rules.h"

namespace catamount {
namespace {

using enum op::Binary::Kind;

/// Returns the int8 `quantized` plus 128, if only data movement separates it from a Quantize. It
/// visits at most `node_budget` nodes.
std::optional<Value> RebuildAsUint8(Builder& builder, Value quantized, int& node_budget) {
  if (--node_budget < 0) return std::nullopt;
  if (Is<op::Quantize>(quantized)) {
    builder.set_name(quantized.node().name());
    return builder.Add(op::Quantize{}, {quantized.input(0), quantized.input(1),
                                        builder.Binary(kAdd, quantized.input(2), kUnsignedOffset)});
  }
  if (!Is<op::Reshape, op::Transpose, op::Slice, op::Concat, op::Gather>(quantized)) {
    return std::nullopt;
  }
  std::vector<Value> operands = quantized.node().inputs();
  for (Value& operand : operands) {
    if (operand.dtype() != DType::kInt8) continue;
    const std::optional<Value> shifted = RebuildAsUint8(builder, operand, node_budget);
    if (!shifted) return std::nullopt;
    operand = *shifted;
  }
  builder.set_name(quantized.node().name());
  return builder.Add(quantized.node().op(), operands);
}

// dequantize(quantize(x, int8, z), z) -> dequantize(quantize(x, uint8, z + 128), z + 128)
std::optional<Value> ConvertInt8ToUint8(Builder& builder, Value value) {
  if (!Is<op::Dequantize>(value) || value.input(0).dtype() != DType::kInt8) return std::nullopt;
  int node_budget = 64;
  const std::optional<Value> quantized = RebuildAsUint8(builder, value.input(0), node_budget);
  builder.set_name(value.node().name());
  if (!quantized) return std::nullopt;
  return builder.Add(op::Dequantize{}, {*quantized, value.input(1),
                                        builder.Binary(kAdd, value.input(2), kUnsignedOffset)});
}

// quantize(view(dequantize(q))) -> view(q), where the parameters are equal
std::optional<Value> EliminateRequantization(Builder& builder, Value value) {
  if (!Is<op::Quantize>(value) || value.As<op::Quantize>()->reduce_range) return std::nullopt;
  const std::optional<DequantizeMatch> quantized = DequantizeMatch::Match(value.input(0));
  if (!quantized || quantized->source().dtype() != value.dtype() ||
      !quantized->HasSameParameters(value, GetQuantizationAxis(value))) {
    return std::nullopt;
  }
  return quantized->BuildQuantizedView(builder);
}

/// Whether the Concat or Pool `value` can run on values that are quantized along `axis`.
bool CanRunOnQuantized(Value value, int axis) {
  if (const auto* concat = value.As<op::Concat>()) return concat->axis != axis;
  const auto* pool = value.As<op::Pool>();
  // A window of only padding yields -infinity, which has no quantized value.
  return pool->kind == op::Pool::Kind::kMax && AlwaysOverlapsInput(pool->window) &&
         (axis == kNoAxis || axis == value.rank() - 1);
}

// max_pool(dequantize(q)) -> dequantize(max_pool(q))
// concat(dequantize(p), dequantize(q)) -> dequantize(concat(p, q)), where the parameters are equal
std::optional<Value> SinkDequantize(Builder& builder, Value value) {
  if (!Is<op::Pool, op::Concat>(value)) return std::nullopt;
  const std::optional<DequantizeMatch> first = DequantizeMatch::Match(value.input(0));
  if (!first || !CanRunOnQuantized(value, first->axis)) return std::nullopt;
  std::vector<Value> operands = value.node().inputs();
  for (Value& operand : operands) {
    const std::optional<DequantizeMatch> quantized = DequantizeMatch::Match(operand);
    if (!quantized || quantized->source().dtype() != DType::kUint8 ||
        !quantized->HasSameParameters(first->dequantized, first->axis)) {
      return std::nullopt;
    }
    operand = quantized->BuildQuantizedView(builder);
  }
  const Value integers = builder.Add(value.node().op(), operands);
  const auto align = [&](Value x) {
    return ReshapeAlongAxis(builder, x, first->axis, value.rank());
  };
  return builder.Add(op::Dequantize{},
                     {integers, align(first->scale()), align(first->zero_point())});
}

}  // namespace

Rules GetQuantizedRules() {
  return {CATAMOUNT_RULE(kExact, ConvertInt8ToUint8),
          CATAMOUNT_RULE(kExact, EliminateRequantization), CATAMOUNT_RULE(kExact, SinkDequantize)};
}

}  // namespace catamount
