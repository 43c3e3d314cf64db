// Helpers that build graphs of integer layers.
#pragma once

#include <cmath>

#include "base/numeric.h"
#include "harness.h"

namespace catamount::testing {

/// Returns the operands of a Quantize or a Dequantize of `x`: per channel or, if `channels` is 1,
/// per tensor. The zero points are below `value_count`.
inline std::vector<Value> MakeQuantizationOperands(TestGraph& g, Value x, int64_t channels,
                                                   int value_count = 256) {
  Shape shape(x.rank(), 1);
  shape.back() = channels;
  Tensor scales = MakeRandomTensor(DType::kFloat32, shape, 5, 0.005F);
  for (float& scale : scales.values<float>()) scale += 0.02F;
  Tensor zero_points = MakeRandomTensor(DType::kUint8, shape, 6);
  for (uint8_t& zero_point : zero_points.values<uint8_t>()) zero_point %= value_count;
  return {x, g->Constant(scales), g->Constant(zero_points.ConvertedTo(DType::kFloat32))};
}

inline Value IntegerConv(TestGraph& g, Value x, int64_t outputs, const op::Window& window,
                         int64_t groups = 1) {
  const int64_t inputs = x.dims().back().number();
  const Shape shape = {outputs, window[0].size, window[1].size, inputs / groups};
  const float scale_deviation =
      1e-4F / std::sqrt(static_cast<float>(shape[1] * shape[2] * shape[3]));
  return g->Add(op::IntegerConv{window, groups},
                {x, g->Constant(MakeRandomTensor(DType::kInt8, shape, outputs)),
                 g.RandomConstant({outputs}), g.RandomConstant({outputs}, scale_deviation),
                 g->Constant(MakeRandomTensor(DType::kUint8, {inputs}, 2))});
}

inline Value AddUint8Input(TestGraph& g, const Shape& shape) {
  return g.Input(MakeRandomTensor(DType::kUint8, shape, 3));
}

}  // namespace catamount::testing
