#include <cmath>
#include <limits>

#include "passes/dequantize_match.h"
#include "passes/match.h"
#include "passes/rules.h"

namespace catamount {
namespace {

using enum op::Binary::Kind;

// c + x -> x + c
std::optional<Value> MoveConstantRight(Builder& builder, Value value) {
  const auto* binary = value.As<op::Binary>();
  if (binary == nullptr || !IsCommutative(binary->kind)) return std::nullopt;
  if (!Is<op::Constant>(value.input(0)) || Is<op::Constant>(value.input(1))) return std::nullopt;
  return builder.Binary(binary->kind, value.input(1), value.input(0));
}

// x - c -> x + (-c)
std::optional<Value> ReplaceSubWithAdd(Builder& builder, Value value) {
  if (!Is(value, kSub) || value.dtype() != DType::kFloat32) return std::nullopt;
  if (!Is<op::Constant>(value.input(1))) return std::nullopt;
  return builder.Binary(kAdd, value.input(0), builder.Binary(kMul, value.input(1), -1.0));
}

// x / c -> x * (1 / c)
std::optional<Value> ReplaceDivWithMul(Builder& builder, Value value) {
  const auto has_reciprocal = [](float c) { return std::isnormal(c) && std::isnormal(1 / c); };
  if (!Is(value, kDiv) || !AllElementsSatisfy(value.input(1), has_reciprocal)) return std::nullopt;
  return builder.Binary(kMul, value.input(0),
                        builder.Binary(kDiv, builder.Scalar(1), value.input(1)));
}

// pow(x, 2) -> x * x
std::optional<Value> ReplaceSquareWithMul(Builder& builder, Value value) {
  if (!Is(value, kPow) || GetScalar(value.input(1)) != 2) return std::nullopt;
  return builder.Binary(kMul, value.input(0), value.input(0));
}

// max(x, c) -> clamp(x, c, inf)
std::optional<Value> ReplaceMinMaxWithClamp(Builder& builder, Value value) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (!Is(value, kMax) && !Is(value, kMin)) return std::nullopt;
  const std::optional<float> bound = GetScalar(value.input(1));
  if (!bound || std::isnan(*bound)) return std::nullopt;
  return builder.Add(Is(value, kMax) ? op::Clamp{*bound, kInfinity} : op::Clamp{-kInfinity, *bound},
                     {value.input(0)});
}

// matmul(x, matrix) -> dense(x, transpose(matrix), 0)
std::optional<Value> ReplaceMatMulWithDense(Builder& builder, Value value) {
  if (!Is<op::MatMul>(value)) return std::nullopt;
  const Value matrix = value.input(1);
  if (!Is<op::Constant>(matrix) && !IsQuantizedConstant(matrix)) return std::nullopt;
  const Dims dims(matrix.dims().end() - 2, matrix.dims().end());
  if (ComputeProduct(dims) == 0 || ComputeProduct(dims) != ComputeProduct(matrix.dims()))
    return std::nullopt;
  const Value weights = builder.Transpose(builder.Reshape(matrix, dims), {1, 0});
  const Value bias = builder.Constant(Tensor::Zeros(DType::kFloat32, {dims[1].number()}));
  return builder.Add(op::Dense{}, {value.input(0), weights, bias});
}

// reshape(dense(reshape(x))) -> dense(reshape(x)), if the reshapes only merge and split the rows
std::optional<Value> HoistReshapeAboveDense(Builder& builder, Value value) {
  if (!Is<op::Reshape>(value) || !Is<op::Dense>(value.input(0))) return std::nullopt;
  const Value dense = value.input(0);
  const Value rows = dense.input(0);
  if (!dense.has_one_use() || !Is<op::Reshape>(rows) || value.rank() <= dense.rank() ||
      value.dims().back() != dense.dims().back()) {
    return std::nullopt;
  }
  Dims dims = value.dims();
  dims.back() = rows.dims().back();
  builder.set_name(dense.node().name());
  return RebuildWithInput(builder, dense, builder.Reshape(rows.input(0), dims));
}

}  // namespace

Rules GetCanonicalRules() {
  return {CATAMOUNT_RULE(kExact, MoveConstantRight),
          CATAMOUNT_RULE(kExact, ReplaceSubWithAdd),
          CATAMOUNT_RULE(kBounded, ReplaceDivWithMul),
          CATAMOUNT_RULE(kExact, ReplaceSquareWithMul),
          CATAMOUNT_RULE(kExact, ReplaceMinMaxWithClamp),
          CATAMOUNT_RULE(kExact, ReplaceMatMulWithDense),
          CATAMOUNT_RULE(kExact, HoistReshapeAboveDense)};
}

}  // namespace catamount
