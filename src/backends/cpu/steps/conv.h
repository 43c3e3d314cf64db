// The convolution algorithms. A dense layer is lowered as a 1x1 convolution.
#pragma once

#include <memory>

#include "backends/cpu/kernels/winograd.h"
#include "backends/cpu/planner.h"

namespace catamount::cpu {

/// A two-dimensional convolution with static sizes.
struct ConvShape {
  int64_t batch;
  WindowGeometry y;
  WindowGeometry x;
  int64_t groups;
  int64_t in_channels;  ///< Per group, as is `out_channels`.
  int64_t out_channels;
  // As in GemmProblem.
  OperandType operands;
  OperandRange range = OperandRange::kFull;
  bool is_exact = false;

  bool is_int8() const { return operands == OperandType::kInt8; }
  int64_t taps() const { return y.taps * x.taps; }
  int64_t pixels() const { return batch * y.out_size * x.out_size; }
  /// Maps output pixels to input pixels.
  RowDependency dependency() const { return {x.out_size, x.in_size, y}; }
  int64_t multiply_adds() const { return pixels() * taps() * groups * in_channels * out_channels; }
};

/// Returns the constant operands of the region's producer, indexed by Parameter.
inline std::span<const Value> GetParameters(const FusionRegion& region) {
  return std::span(region.producer->inputs()).subspan(1);
}
/// Only integer layers have the last two.
enum Parameter : uint8_t { kWeights, kBias, kScale, kZeroPoint };
inline Tensor LoadParameter(const FusionRegion& region, Parameter parameter) {
  return LoadConstant(GetParameters(region)[parameter]);
}

/// Whether `node` is a dense layer, or an ungrouped 1x1 convolution without stride or padding.
bool IsPointwiseLayer(const Node& node);
/// Whether `node` is lowered by MakeDepthwiseConv.
bool IsDepthwiseLayer(const Node& node);
/// Whether it also has a window that kDepthwise3x3 supports.
bool IsDepthwise3x3Layer(const Node& node);

/// Returns the tightest range that the producer's operands lie in and the target benefits from.
OperandRange GetOperandRange(const FusionRegion& region, Planner& planner);
/// Returns the maximum magnitude of the dot product of an output's weights with int8 values.
int64_t GetMaxSum(const FusionRegion& region, Planner& planner);

/// Implements Backend::EstimateInt8Cycles for `target`.
double EstimateIntegerCycles(const Node& layer, const Shape& input, OperandRange range,
                             const Target& target);

/// Selects an algorithm for a region whose producer is a convolution or a dense layer.
std::unique_ptr<Step> MakeConv(const FusionRegion& region, Planner& planner);

/// Any convolution, as a GEMM that reads the input through an indirection buffer.
std::unique_ptr<Step> MakeDirectConv(ConvShape shape, const FusionRegion& region, Planner& planner);

/// A convolution with one input and one output channel per group.
std::unique_ptr<Step> MakeDepthwiseConv(const ConvShape& shape, const FusionRegion& region,
                                        Planner& planner);

/// Returns the batched GEMM of one group of a Winograd convolution: a GEMM for each tile point.
GemmProblem GetWinogradGemm(const ConvShape& shape, WinogradTile tile);

/// A square kernel with stride and dilation 1. With `uses_space_to_depth`, `shape` is the result of
/// GetSpaceToDepthShape for the layer.
std::unique_ptr<Step> MakeWinogradConv(const ConvShape& shape, WinogradTile tile,
                                       bool uses_space_to_depth, const FusionRegion& region,
                                       Planner& planner);

}  // namespace catamount::cpu
