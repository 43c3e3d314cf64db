#include "graph/type.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/check.h"

namespace catamount {

Dims ToDims(const Shape& shape) { return {shape.begin(), shape.end()}; }

Shape ToShape(const Dims& dims) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), &Dim::number);
  return shape;
}

bool IsStatic(const Dims& dims) { return std::ranges::all_of(dims, &Dim::is_number); }

Dim ComputeProduct(std::span<const Dim> factors) {
  Dim product = 1;
  for (const Dim& factor : factors) product = product * factor;
  return product;
}

Dims Substitute(const Dims& dims, const Bindings& bindings) {
  Dims bound = dims;
  for (Dim& dim : bound) dim = dim.Substitute(bindings);
  return bound;
}

std::string ToString(const Dims& dims) { return fmt::format("[{}]", fmt::join(dims, ", ")); }

TensorType GetTensorType(const Tensor& tensor) { return {tensor.dtype(), ToDims(tensor.shape())}; }

std::string ToString(const TensorType& type) {
  return fmt::format("{}{}", ToString(type.dtype), ToString(type.dims));
}

Dim UnifyDims(const Dim& a, const Dim& b, std::string_view description) {
  if (a == b) return a;
  Check(!(a - b).is_number(), "the {} differ: {} and {}", description, a, b);
  return b.is_number() ? b : a;
}

Dims BroadcastDims(const Dims& a, const Dims& b) {
  const auto fail = [&] {
    Fail("the shapes {} and {} cannot be broadcast", ToString(a), ToString(b));
  };
  if (a.size() != b.size()) fail();
  Dims result = a;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (b[axis] == 1 || b[axis] == a[axis]) continue;
    if (a[axis] == 1) {
      result[axis] = b[axis];
    } else if (a[axis].is_number() && b[axis].is_number()) {
      fail();
    } else if (!a[axis].is_number()) {
      result[axis] = b[axis].is_number() ? b[axis] : Max(a[axis], b[axis]);
    }
  }
  return result;
}

void CheckAxis(int axis, const TensorType& type) {
  if (axis < 0 || axis >= type.rank()) Fail("{} has no axis {}", ToString(type), axis);
}

void CheckAxes(const Axes& axes, const TensorType& type) {
  for (const int axis : axes) CheckAxis(axis, type);
  Check(std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end(),
        "the axes {} repeat or are out of order", axes);
}

void CheckDType(const TensorType& type, DType dtype) {
  if (type.dtype != dtype) Fail("expected {}, but got {}", ToString(dtype), ToString(type));
}

void CheckRank(const TensorType& type, size_t rank) {
  if (type.dims.size() != rank) Fail("expected {} axes, but got {}", rank, ToString(type));
}

void CheckType(const TensorType& type, DType dtype, size_t rank) {
  CheckDType(type, dtype);
  CheckRank(type, rank);
}

void CheckFloat(const TensorType& type, int min_rank) {
  if (type.dtype != DType::kFloat64) CheckDType(type, DType::kFloat32);
  if (type.rank() < min_rank) {
    Fail("expected at least {} axes, but got {}", min_rank, ToString(type));
  }
}

}  // namespace catamount
