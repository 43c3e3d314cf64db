#include "formats/index_pattern.h"

#include <algorithm>

#include "base/shape.h"

namespace catamount {
namespace {

/// Keeps an index times a stride from overflowing.
constexpr int64_t kMaxIndex = 1 << 28;

/// An affine index: an element is `offset` plus the dot product of its coordinates and `strides`.
/// The stride of a unit axis is 0.
struct AffineIndex {
  Dim offset;
  Dims strides;

  bool is_uniform() const { return strides == Dims(strides.size(), 0); }
};

std::optional<AffineIndex> MatchConstant(const Tensor& numbers) {
  const auto values = numbers.values<int64_t>();
  const auto is_in_range = [](int64_t value) { return value >= 0 && value < kMaxIndex; };
  if (values.empty() || !std::ranges::all_of(values, is_in_range)) return std::nullopt;
  const Shape& shape = numbers.shape();
  Shape strides = GetContiguousStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = shape[axis] == 1 ? 0 : values[strides[axis]] - values[0];
  }
  Shape index(shape.size());
  for (const int64_t value : values) {
    if (value != values[0] + ComputeOffset(index, strides)) return std::nullopt;
    AdvanceIndex(index, shape);
  }
  return AffineIndex{values[0], ToDims(strides)};
}

/// Reshapes `x` if `from` and `to` differ only in unit axes.
std::optional<AffineIndex> ReshapeIndex(const AffineIndex& x, const Dims& from, const Dims& to) {
  AffineIndex y{x.offset, Dims(to.size(), 0)};
  size_t source = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    while (source < from.size() && from[source] == 1) ++source;
    if (source == from.size() || from[source] != to[axis]) return std::nullopt;
    y.strides[axis] = x.strides[source++];
  }
  return y;
}

std::optional<AffineIndex> CombineIndices(op::Binary::Kind kind, const AffineIndex& x,
                                          const AffineIndex& y) {
  const bool adds = kind == op::Binary::Kind::kAdd;
  if (!adds && (kind != op::Binary::Kind::kMul || !y.is_uniform())) return std::nullopt;
  AffineIndex z{adds ? x.offset + y.offset : x.offset * y.offset, x.strides};
  for (size_t axis = 0; axis < z.strides.size(); ++axis) {
    z.strides[axis] = adds ? x.strides[axis] + y.strides[axis] : x.strides[axis] * y.offset;
  }
  return z;
}

/// Visits at most `budget` nodes.
std::optional<AffineIndex> MatchAffineIndex(Value value, ConstantFolder& constant_folder,
                                            int& budget) {
  if (--budget < 0) return std::nullopt;
  if (const KnownTensor* known = constant_folder.Find(value)) {
    if (known->symbolic.empty()) return MatchConstant(known->numbers);
    if (known->numbers.size() != 1) return std::nullopt;
    return AffineIndex{constant_folder.ToDims(value)[0], Dims(value.rank(), 0)};
  }
  if (value.As<op::Iota>() != nullptr) return AffineIndex{0, {1}};
  const auto* binary = value.As<op::Binary>();
  if (binary == nullptr && value.As<op::Reshape>() == nullptr) return std::nullopt;
  const std::optional<AffineIndex> x = MatchAffineIndex(value.input(0), constant_folder, budget);
  if (!x) return std::nullopt;
  if (binary == nullptr) return ReshapeIndex(*x, value.input(0).dims(), value.dims());

  // The stride would be wrong for a symbolic dimension that broadcasts at run time.
  for (const Value operand : value.node().inputs()) {
    for (int axis = 0; axis < value.rank(); ++axis) {
      const Dim& length = operand.dims()[axis];
      if (length != 1 && length != value.dims()[axis]) return std::nullopt;
    }
  }
  const std::optional<AffineIndex> y = MatchAffineIndex(value.input(1), constant_folder, budget);
  return y ? CombineIndices(binary->kind, *x, *y) : std::nullopt;
}

}  // namespace

bool IsIdentityIndex(Value indices, ConstantFolder& constant_folder) {
  CheckDType(indices.type(), DType::kInt64);
  int budget = 64;
  const std::optional<AffineIndex> pattern = MatchAffineIndex(indices, constant_folder, budget);
  if (!pattern || pattern->offset != 0) return false;
  Dim dense_stride = 1;
  for (int axis = indices.rank() - 1; axis >= 0; --axis) {
    if (indices.dims()[axis] != 1 && pattern->strides[axis] != dense_stride) return false;
    dense_stride = dense_stride * indices.dims()[axis];
  }
  return true;
}

}  // namespace catamount
