// Lowers a graph to GPU kernels.
#pragma once

#include <string>

#include "backends/gpu/kernels/epilogue.h"
#include "backends/gpu/planner.h"

namespace catamount::gpu {

/// Returns an empty string if a GPU kernel supports `node`.
std::string GetUnsupportedReason(const Node& node);

extern const FusionRules kFusionRules;

/// The schedule refers to `graph`. With `force_f32`, half layers are computed in f32.
Schedule Lower(const Graph& graph, const DeviceProperties& properties, bool force_f32);

// Each overload emits the steps of a fusion region with that producer, and marks it as supported.
void Lower(const op::ArgReduce& arg_reduce, const FusionRegion& region, Planner& planner);
void Lower(const op::Attention& attention, const FusionRegion& region, Planner& planner);
void Lower(const op::Gather& gather, const FusionRegion& region, Planner& planner);
void Lower(const op::Lrn& lrn, const FusionRegion& region, Planner& planner);
void Lower(const op::MatMul& matmul, const FusionRegion& region, Planner& planner);
void Lower(const op::Normalize& normalize, const FusionRegion& region, Planner& planner);
void Lower(const op::Pad& pad, const FusionRegion& region, Planner& planner);
void Lower(const op::Pool& pool, const FusionRegion& region, Planner& planner);
void Lower(const op::Reduce& reduce, const FusionRegion& region, Planner& planner);
void Lower(const op::Resize& resize, const FusionRegion& region, Planner& planner);
void Lower(const op::Softmax& softmax, const FusionRegion& region, Planner& planner);
/// The same for a convolution or a dense layer of any precision.
void LowerLayer(const FusionRegion& region, Planner& planner);

// The kernels other than GEMMs that layers and attention are lowered to.

/// Whether LowerDepthwise supports `layer`, a Conv or an IntegerConv with `groups` groups.
bool IsDepthwise(const Node& layer, int64_t groups);
void LowerDepthwise(const op::Window& window, const FusionRegion& region, Planner& planner);

/// Returns [batch..., queries, keys].
Shape GetScoreShape(const Node& attention);
/// Whether EmitFusedAttention supports `node`: fp16 operands, with heads of at most 128 elements.
bool CanFuseAttention(const Node& node, Planner& planner);
void EmitFusedAttention(const op::Attention& attention, const FusionRegion& region,
                        Planner& planner);
void EmitSoftmax(const op::Softmax& softmax, const View& x, const Epilogue& epilogue,
                 Planner& planner);

}  // namespace catamount::gpu
