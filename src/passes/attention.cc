#include <algorithm>
#include <cmath>

#include "passes/match.h"
#include "passes/rules.h"

namespace catamount {
namespace {

using enum op::Binary::Kind;

Value TransposeMatrices(Builder& builder, Value matrices) {
  return builder.Add(op::Transpose::MoveAxesLast({matrices.rank() - 2}, matrices.rank()),
                     {matrices});
}

// transpose(matmul(k, q)) -> matmul(transpose(q), transpose(k))
//
// Keras computes attention scores this way. The rule applies only if the new transposes merge with
// existing ones.
std::optional<Value> TransposeMatMulOperands(Builder& builder, Value value) {
  const auto* transpose = value.As<op::Transpose>();
  if (transpose == nullptr) return std::nullopt;
  const Value matmul = value.input(0);
  if (!Is<op::MatMul>(matmul) || !matmul.has_one_use() ||
      !std::ranges::all_of(matmul.node().inputs(), Is<op::Transpose>) ||
      transpose->order != op::Transpose::MoveAxesLast({value.rank() - 2}, value.rank()).order) {
    return std::nullopt;
  }
  const Value left = TransposeMatrices(builder, matmul.input(1));
  return builder.Add(op::MatMul{}, {left, TransposeMatrices(builder, matmul.input(0))});
}

/// Returns `value` without its scalar factors, also those behind reshapes and transposes, and
/// multiplies `scale` by them.
Value ExtractScale(Builder& builder, Value value, float& scale, int depth = 6) {
  if (depth == 0) return value;
  Value x;
  float factor = 1;
  if (match::Binary(kMul, match::Any(x), match::AnyNumber(factor))(value) &&
      std::isnormal(scale * factor)) {
    scale *= factor;
    return ExtractScale(builder, x, scale, depth - 1);
  }
  if (!Is<op::Transpose, op::Reshape>(value)) return value;
  x = ExtractScale(builder, value.input(0), scale, depth - 1);
  return x == value.input(0) ? value : RebuildWithInput(builder, value, x);
}

bool HaveSameBatchDims(Value a, Value b) {
  return std::equal(a.dims().begin(), a.dims().end() - 2, b.dims().begin());
}

/// Builds an Attention for softmax(`scores` + `bias`) * `values` if `scores` is a scaled MatMul.
std::optional<Value> MatchAttention(Builder& builder, Value scores, Value values,
                                    std::optional<Value> bias) {
  if (!scores.has_one_use()) return std::nullopt;
  float scale = 1;
  const Value matmul = ExtractScale(builder, scores, scale);
  if (!Is<op::MatMul>(matmul) || !HaveSameBatchDims(matmul.input(0), matmul.input(1)) ||
      !HaveSameBatchDims(matmul, values)) {
    return std::nullopt;
  }
  const Value queries = ExtractScale(builder, matmul.input(0), scale);
  const Value keys = TransposeMatrices(builder, ExtractScale(builder, matmul.input(1), scale));
  std::vector operands = {queries, keys, values};
  if (bias) operands.push_back(*bias);
  return builder.Add(op::Attention{scale}, operands);
}

// matmul(softmax(matmul(q, k) * scale + bias), v) -> attention(q, transpose(k), v, bias)
std::optional<Value> FuseAttention(Builder& builder, Value value) {
  if (!Is<op::MatMul>(value) || !value.input(0).has_one_use()) return std::nullopt;
  const auto* softmax = value.input(0).As<op::Softmax>();
  if (softmax == nullptr || softmax->log || softmax->axis != value.rank() - 1) return std::nullopt;
  const Value logits = value.input(0).input(0);
  if (!Is(logits, kAdd)) return MatchAttention(builder, logits, value.input(1), std::nullopt);
  for (const int side : {0, 1}) {
    const Value scores = logits.input(side);
    if (!logits.has_one_use() || scores.dims() != logits.dims()) continue;
    const Value bias = logits.input(1 - side);
    if (const auto found = MatchAttention(builder, scores, value.input(1), bias)) return found;
  }
  return std::nullopt;
}

}  // namespace

Rules GetAttentionRules() {
  return {CATAMOUNT_RULE(kExact, TransposeMatMulOperands), CATAMOUNT_RULE(kBounded, FuseAttention)};
}

}  // namespace catamount
