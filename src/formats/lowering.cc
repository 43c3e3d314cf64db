#include "formats/lowering.h"

#include <algorithm>
#include <numeric>

#include "base/check.h"
#include "base/limits.h"
#include "base/shape.h"
#include "formats/fraction.h"

namespace catamount {

int ResolveAxis(int64_t axis, int rank) {
  Check(axis >= -rank && axis < rank, "there is no axis {} among {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes ResolveAxes(const Dims& axes, int rank) {
  Check(rank <= kMaxRank, "a tensor has {} axes; the limit is {}", rank, kMaxRank);
  Axes resolved;
  for (const Dim& signed_axis : axes) {
    const int axis = ResolveAxis(signed_axis.number(), rank);
    Check(std::ranges::count(resolved, axis) == 0, "axis {} is named twice", axis);
    resolved.push_back(axis);
  }
  return resolved;
}

Axes SortAxes(Axes axes) {
  std::ranges::sort(axes);
  return axes;
}

Axes MakeAxisRange(int begin, int end) {
  Axes axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Dim ResolveIndex(const Dim& index, const Dim& length) { return index + IsLess(index, 0) * length; }

Value MakeFull(Builder& b, const Tensor& scalar, const Dims& dims) {
  constexpr int64_t kMaxConstantElements = 1 << 12;
  Check(scalar.size() == 1, "expected one value to fill with, but got {}", scalar.size());
  const Tensor unit = scalar.Reshaped(Shape(dims.size(), 1));
  if (IsStatic(dims) && CountElements(ToShape(dims)) <= kMaxConstantElements) {
    return b.Constant(Evaluate(op::Broadcast{dims}, {unit})[0]);
  }
  return b.Add(op::Broadcast{dims}, {b.Constant(unit)});
}

Value MakeFull(Builder& b, double scalar, const Dims& dims, DType dtype) {
  return MakeFull(b, Tensor::Of<double>({}, {scalar}).ConvertedTo(dtype), dims);
}

Value MakeScalar(Builder& b, const Dim& size, DType dtype) {
  if (size.is_number())
    return b.Constant(Tensor::Of<int64_t>({}, {size.number()}).ConvertedTo(dtype));
  return b.Cast(b.Reshape(b.Add(op::Sizes{{size}}), {}), dtype);
}

Value IotaAlong(Builder& b, const Dim& length, int axis, int rank) {
  Dims dims(rank, 1);
  dims[axis] = length;
  return b.Reshape(b.Add(op::Iota{length}), dims);
}

Value IsInRange(Builder& b, Value index, Value length) {
  using enum op::Binary::Kind;
  const Value is_non_negative = b.Binary(kLessEqual, b.Scalar(0, index.dtype()), index);
  return b.Binary(kMin, is_non_negative, b.Binary(kLess, index, length));
}

Value DropAxes(Builder& b, Value x, const Axes& axes) {
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      dims.push_back(x.dims()[axis]);
    } else {
      UnifyDims(x.dims()[axis], 1, "lengths of an axis to drop and of a unit axis");
    }
  }
  return b.Reshape(x, dims);
}

Value InsertAxis(Builder& b, Value x, int axis) {
  Dims dims = x.dims();
  dims.insert(dims.begin() + ResolveAxis(axis, x.rank() + 1), 1);
  return b.Reshape(x, dims);
}

Value ReverseAxis(Builder& b, Value x, int axis) {
  const Dim& length = x.dims()[axis];
  return b.Slice(x, axis, length - 1, length, -1);
}

Value TransposeMatrix(Builder& b, Value x) {
  return b.Transpose(x, op::Transpose::MoveAxesLast({ResolveAxis(-2, x.rank())}, x.rank()).order);
}

Value ReshapePerChannel(Builder& b, Value x, Value like) {
  Check(x.rank() < like.rank(), "{} cannot hold a value for each channel of {}", ToString(x.type()),
        ToString(like.type()));
  Dims dims(like.rank(), 1);
  std::ranges::copy(x.dims(), dims.begin() + 1);
  return b.Reshape(x, dims);
}

Value ScaleBy(Builder& b, Value x, double factor) {
  return factor == 1 ? x : b.Binary(op::Binary::Kind::kMul, x, factor);
}

std::vector<Value> GetResults(const Node& node) {
  std::vector<Value> results;
  results.reserve(node.types().size());
  for (int i = 0; i < std::ssize(node.types()); ++i) results.push_back(node.result(i));
  return results;
}

}  // namespace catamount
