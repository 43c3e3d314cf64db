#include "formats/layers/indexing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/check.h"
#include "base/dtype.h"
#include "base/limits.h"
#include "formats/index_pattern.h"
#include "formats/lowering.h"

namespace catamount::layers {
namespace {

/// Resolves the start or end of a slice, and clamps it to [min, max].
Dim ClampSliceBound(const Dim& bound, const Dim& length, const Dim& min, const Dim& max) {
  if (bound.is_number() && bound.number() >= kMaxSliceBound) return max;
  if (bound.is_number() && bound.number() <= -kMaxSliceBound) return Min(min, max);
  return Min(Max(ResolveIndex(bound, length), min), max);
}

Dim ComputeRangeLength(ConstantFolder& constant_folder, Value start, Value end, Value step) {
  const auto has_fractions = [&](Value value) {
    const KnownTensor* known = constant_folder.Find(value);
    return known != nullptr && !known->ToDims();
  };
  if (std::ranges::none_of(std::array{start, end, step}, has_fractions)) {
    return CeilDiv(constant_folder.ToDims(end)[0] - constant_folder.ToDims(start)[0],
                   constant_folder.ToDims(step)[0]);
  }
  const auto number = [&](Value value) {
    return constant_folder.ToTensor(value).ConvertedTo(DType::kFloat64).values<double>()[0];
  };
  Check(number(step) != 0, "the step is 0");
  double span = number(end) - number(start);
  if (step.dtype() != DType::kFloat64) span = static_cast<float>(span);
  return ConvertElement<int64_t>(std::ceil(span / number(step)));
}

}  // namespace

Value Slice(Builder& b, Value x, int axis, const Dim& start, const Dim& end, int64_t step) {
  const Dim length = x.dims()[axis];
  step = std::clamp(step, -kMaxElements, kMaxElements);
  Check(step != 0, "the step is 0");
  const Dim last = step > 0 ? length : length - 1;
  const Dim from = ClampSliceBound(start, length, 0, last);
  const Dim to = ClampSliceBound(end, length, step > 0 ? 0 : -1, last);
  return b.Slice(x, axis, from, Max(CeilDiv(to - from, step), 0), step);
}

Value Concat(Builder& b, std::vector<Value> parts, int64_t signed_axis) {
  const Value first = parts[0];
  std::erase_if(parts, [&](Value part) {
    return part.dims() == Dims{0} || part.dims()[ResolveAxis(signed_axis, part.rank())] == 0;
  });
  if (parts.size() <= 1) return parts.empty() ? first : parts[0];
  return b.Add(op::Concat{ResolveAxis(signed_axis, parts[0].rank())}, parts);
}

Value Stack(Builder& b, std::vector<Value> parts, int64_t signed_axis) {
  const int axis = ResolveAxis(signed_axis, parts[0].rank() + 1);
  for (Value& part : parts) part = InsertAxis(b, part, axis);
  return Concat(b, std::move(parts), axis);
}

Value Gather(Builder& b, ConstantFolder& constant_folder, Value x, Value indices,
             int64_t signed_axis) {
  indices = b.Cast(indices, DType::kInt64);
  const op::Gather gather{ResolveAxis(signed_axis, x.rank())};
  const Dims dims = gather.Infer(x.type(), indices.type()).dims;
  const Dim& length = x.dims()[gather.axis];
  if (ComputeProduct(indices.dims()) == length && IsIdentityIndex(indices, constant_folder))
    return b.Reshape(x, dims);
  if (ComputeProduct(indices.dims()) == 1 && constant_folder.Find(indices) != nullptr) {
    const Dim index = ResolveIndex(constant_folder.ToDims(indices)[0], length);
    return b.Reshape(b.Slice(x, gather.axis, index, 1), dims);
  }
  return b.Add(gather, {x, indices});
}

Value Range(Builder& b, ConstantFolder& constant_folder, Value start, Value end, Value step) {
  for (const Value bound : {start, end, step}) {
    Check(ComputeProduct(bound.dims()) == 1, "expected a scalar, but got {}",
          ToString(bound.type()));
  }
  const Dim length = WithErrorContext(
      "the range's length", [&] { return ComputeRangeLength(constant_folder, start, end, step); });
  Value range = b.Cast(b.Add(op::Iota{Max(length, 0)}), start.dtype());
  const auto equals = [&](Value value, int64_t number) {
    const KnownTensor* known = constant_folder.Find(value);
    return known != nullptr && known->ToDims() == Dims{number};
  };
  if (!equals(step, 1)) range = b.Binary(op::Binary::Kind::kMul, range, b.Reshape(step, {}));
  return equals(start, 0) ? range : b.Binary(op::Binary::Kind::kAdd, range, b.Reshape(start, {}));
}

}  // namespace catamount::layers
