// Loops shared by the operators' reference implementations.
#pragma once

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "base/shape.h"
#include "catamount/interrupt.h"
#include "catamount/tensor.h"
#include "graph/ops/gather.h"
#include "graph/type.h"

namespace catamount {

inline constexpr uint64_t kInterruptCheckInterval = 16;

/// Returns contiguous strides, but 0 for axes of length 1, which broadcasts along them.
Shape GetBroadcastStrides(const Shape& shape);

/// Returns `shape` with the length of each of `axes` set to 1.
template <class ShapeType>
ShapeType CollapseAxes(ShapeType shape, const Axes& axes) {
  for (const int axis : axes) shape[axis] = 1;
  return shape;
}

/// Calls `body(i, offsets)` for the i-th position of `shape` in row-major order, with that
/// position's offset under each of `strides`.
template <size_t N, class Body>
void ForEachElement(Shape shape, std::array<Shape, N> strides, const Body& body) {
  if (CountElements(shape) == 0) return;
  CoalesceAxes(shape, strides);
  const int64_t row_length = shape.back();
  std::array<int64_t, N> steps{};
  for (size_t n = 0; n < N; ++n) steps[n] = strides[n].back();
  Shape index(shape.size() - 1);
  int64_t i = 0;
  uint64_t row_count = 0;
  do {
    if (++row_count % kInterruptCheckInterval == 0) CheckInterrupt();
    std::array<int64_t, N> offsets{};
    for (size_t n = 0; n < N; ++n) offsets[n] = ComputeOffset(index, strides[n]);
    for (const int64_t end = i + row_length; i < end; ++i) {
      body(i, offsets);
      for (size_t n = 0; n < N; ++n) offsets[n] += steps[n];
    }
  } while (AdvanceIndex(index, shape));
}

/// Converts `operands` to `T`, broadcasts them to `shape`, and applies `function` elementwise.
template <class T, size_t N, class Function>
Tensor MapElements(const Shape& shape, std::array<Tensor, N> operands, const Function& function) {
  std::array<const T*, N> inputs{};
  std::array<Shape, N> strides;
  for (size_t n = 0; n < N; ++n) {
    operands[n] = operands[n].ConvertedTo(DTypeOf<T>());
    inputs[n] = operands[n].template values<T>().data();
    strides[n] = GetBroadcastStrides(operands[n].shape());
  }
  using Result = decltype(std::apply(function, std::array<T, N>()));
  Tensor result(DTypeOf<Result>(), shape);
  Result* output = result.values<Result>().data();
  ForEachElement(shape, strides, [&](int64_t i, const auto& offsets) {
    std::array<T, N> values{};
    for (size_t n = 0; n < N; ++n) values[n] = inputs[n][offsets[n]];
    output[i] = std::apply(function, values);
  });
  return result;
}

/// Calls `body(i, offset)` for the i-th position of `shape`. `offset` locates the element of `x` at
/// that position, except that its index along `axis` comes from `indices`.
template <class Body>
void ForEachIndexedElement(const Shape& shape, const Tensor& x, int axis, const Tensor& indices,
                           const Body& body) {
  std::array strides{GetBroadcastStrides(x.shape()), GetBroadcastStrides(indices.shape())};
  const int64_t axis_stride = std::exchange(strides[0][axis], 0);
  const auto index_values = indices.values<int64_t>();
  ForEachElement(shape, strides, [&](int64_t i, const auto& offsets) {
    const int64_t index = op::Gather::NormalizeIndex(index_values[offsets[1]], x.shape()[axis]);
    body(i, offsets[0] + index * axis_stride);
  });
}

/// Calls `body(index)` for each position of `shape` in row-major order.
template <class Body>
void ForEachIndex(const Shape& shape, const Body& body) {
  if (CountElements(shape) == 0) return;
  Shape index(shape.size());
  uint64_t steps = 0;
  do {
    if (++steps % kInterruptCheckInterval == 0) CheckInterrupt();
    body(std::as_const(index));
  } while (AdvanceIndex(index, shape));
}

/// Strided copy: y[p] = x[`offset` + ComputeOffset(p, `strides`)] for each position p of `y`.
void GatherStrided(const Tensor& x, int64_t offset, const Shape& strides, Tensor& y);

/// Returns the sum of a[i] * b[i * b_stride], accumulated in double precision.
template <class T>
double ComputeDotProduct(const T* a, const T* b, int64_t count, int64_t b_stride = 1);

}  // namespace catamount
