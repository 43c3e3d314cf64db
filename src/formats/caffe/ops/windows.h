// Sliding windows for Convolution, Pooling and Im2col.
#pragma once

#include <vector>

#include "caffe/prototxt.pb.h"
#include "graph/builder.h"

namespace catamount::caffe {

/// Returns the window over `rank` spatial axes.
op::Window ReadWindow(const schema::Convolution& param, int rank);
op::Window ReadWindow(const schema::Pooling& param);

/// For each tap of `window` in row-major order, returns the elements of `x` that it reads, with
/// `output_dims` as the trailing dimensions. Elements outside `x` are `padding`.
std::vector<Value> ExtractTaps(Builder& b, Value x, const op::Window& window,
                               const Dims& output_dims, double padding);

}  // namespace catamount::caffe
