// Slicing, concatenation and gathering. A negative `signed_axis` counts from the end.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "formats/constant_folder.h"
#include "graph/builder.h"

namespace catamount::layers {

/// A slice bound of at least this means "to the end", and its negative "to the start".
inline constexpr int64_t kMaxSliceBound = std::numeric_limits<int32_t>::max();

/// Python's x[start:end:step] along `axis`.
Value Slice(Builder& b, Value x, int axis, const Dim& start, const Dim& end, int64_t step = 1);
/// `parts` must not be empty. Zero-length parts are dropped, whatever their other dimensions.
Value Concat(Builder& b, std::vector<Value> parts, int64_t signed_axis);
/// Joins `parts` along a new axis.
Value Stack(Builder& b, std::vector<Value> parts, int64_t signed_axis);
/// `indices` may have any integer type. A known scalar or identity index becomes a view.
Value Gather(Builder& b, ConstantFolder& constant_folder, Value x, Value indices,
             int64_t signed_axis);
/// start, start + step, ... before `end`. `constant_folder` must be able to evaluate the three
/// scalars.
Value Range(Builder& b, ConstantFolder& constant_folder, Value start, Value end, Value step);

}  // namespace catamount::layers
