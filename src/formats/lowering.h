// Graph-building helpers for the lowerings of all formats.
#pragma once

#include <vector>

#include "graph/builder.h"

namespace catamount {

/// Converts a negative axis, which counts from the end. Throws ModelError if it is out of range.
int ResolveAxis(int64_t axis, int rank);
/// Resolves each of `axes`, in order. They must be constant and distinct.
Axes ResolveAxes(const Dims& axes, int rank);
Axes SortAxes(Axes axes);
/// begin, begin + 1, ..., end - 1.
Axes MakeAxisRange(int begin, int end);

/// Converts a negative `index`, which counts from the end of an axis of `length`.
Dim ResolveIndex(const Dim& index, const Dim& length);

/// Returns a tensor of `dims` filled with `scalar`.
Value MakeFull(Builder& b, const Tensor& scalar, const Dims& dims);
Value MakeFull(Builder& b, double scalar, const Dims& dims, DType dtype = DType::kFloat32);
/// Returns `size` as a rank-0 tensor.
Value MakeScalar(Builder& b, const Dim& size, DType dtype = DType::kInt64);
/// Returns int64 0, 1, ..., length - 1 along `axis` of a tensor whose other axes have length 1.
Value IotaAlong(Builder& b, const Dim& length, int axis, int rank);
/// Whether 0 <= index < length.
Value IsInRange(Builder& b, Value index, Value length);
/// Removes `axes`, which must have length 1.
Value DropAxes(Builder& b, Value x, const Axes& axes);
/// Inserts a unit axis at `axis`.
Value InsertAxis(Builder& b, Value x, int axis);
Value ReverseAxis(Builder& b, Value x, int axis);
/// Swaps the last two axes.
Value TransposeMatrix(Builder& b, Value x);
/// Reshapes the per-channel `x` to broadcast against the channels-first `like`.
Value ReshapePerChannel(Builder& b, Value x, Value like);
/// Multiplies `x` by `factor`. Adds no node if that is 1.
Value ScaleBy(Builder& b, Value x, double factor);

std::vector<Value> GetResults(const Node& node);

}  // namespace catamount
