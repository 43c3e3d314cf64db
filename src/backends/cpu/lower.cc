#include "backends/cpu/lower.h"

#include <algorithm>

#include "backends/cpu/kernels/piecewise_polynomial.h"
#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/quantize.h"

namespace catamount::cpu {
namespace {

template <class O>
concept HasLowering =
    requires(O op, FusionRegion region, Planner planner) { Lower(op, region, planner); };

/// Whether a Quantize or a Dequantize has per-tensor or last-axis scales and zero points.
bool HasLastAxisParameters(const Node& node) {
  return std::all_of(node.inputs().begin() + 1, node.inputs().end(), [](Value input) {
    return input.rank() == 0 || ComputeProduct(input.dims()) == input.dims().back();
  });
}

bool IsElementwise(const Node& node) {
  return HoldsAny<op::Unary, op::Clamp, op::Binary, op::RoundFloat>(node.op());
}

template <class O>
bool SupportsOperator(const O& op, const Node& node) {
  if constexpr (kIsOneOf<O, op::Conv, op::IntegerConv>) {
    return op.window.size() == 2 && HasConstantParameters(node);
  } else if constexpr (kIsOneOf<O, op::Dense, op::IntegerDense, op::Gather>) {
    return HasConstantParameters(node);
  } else if constexpr (kIsOneOf<O, op::Quantize, op::Dequantize>) {
    return HasLastAxisParameters(node) &&
           (kIsOneOf<O, op::Quantize> || node.input(0).dtype() == DType::kUint8);
  } else if constexpr (kIsOneOf<O, op::Pool>) {
    return op.window.size() == 2;
  } else if constexpr (kIsOneOf<O, op::Reduce>) {
    return op.kind != op::Reduce::Kind::kProduct;
  } else if constexpr (kIsOneOf<O, op::Attention>) {
    return op.scale > 0;
  } else {
    return HasLowering<O> || kIsViewOp<O> || IsElementwise(node);
  }
}

/// Whether `node` is a Softmax, Normalize or Lrn along the last axis only.
bool IsLastAxisRowwise(const Node& node) {
  const int last_axis = node.result().rank() - 1;
  if (const auto* normalize = node.As<op::Normalize>()) return normalize->axes == Axes{last_axis};
  if (const auto* softmax = node.As<op::Softmax>()) return softmax->axis == last_axis;
  return node.As<op::Lrn>() != nullptr;
}

/// Whether the node's step produces blocks that elementwise nodes can process in the cache.
bool AcceptsEpilogue(const Node& node) {
  return GetLayerPrecision(node) || (Is<op::Normalize>(node.result()) && IsLastAxisRowwise(node));
}

/// Whether the kernel of the convolution or dense layer of `region` can compute `node` in `role`.
bool CanFuseIntoLayer(FusionRole role, const Node& node, const FusionRegion& region, int lanes) {
  const Node& layer = *region.producer;
  const bool is_int8 = GetLayerPrecision(layer) == LayerPrecision::kInt8;
  switch (role) {
    case FusionRole::kPrologue:
      return !is_int8 && IsPointwiseLayer(layer);
    case FusionRole::kResidualDequantize:
      return is_int8 && HasConstantParameters(node);
    case FusionRole::kResidualAdd:
      return !IsDepthwiseLayer(layer);
    case FusionRole::kActivation:
      if (const auto* unary = node.As<op::Unary>())
        return FindActivation(unary->kind, lanes) != nullptr;
      return node.As<op::Clamp>() != nullptr;
    case FusionRole::kQuantize:
      return region.elementwise.empty() && (is_int8 || IsDepthwiseLayer(layer));
  }
  return false;
}

/// Returns kFloat16 for a result of `regions` that can be both stored and loaded as fp16.
StorageType ChooseStorage(Value value, std::span<const FusionRegion> regions) {
  const auto region = std::ranges::find(regions, value, &FusionRegion::result);
  const bool can_store = region != regions.end() &&
                         (region->producer == nullptr || IsPointwiseLayer(region->first()) ||
                          IsDepthwiseLayer(region->first()));
  const auto can_load = [](const Node* user) { return IsDepthwise3x3Layer(*user); };
  return can_store && std::ranges::all_of(value.node().users(), can_load) ? StorageType::kFloat16
                                                                          : StorageType::kFloat32;
}

}  // namespace

bool CanLower(const Node& node) {
  const auto is_supported = [&]<class O>(const O& op) {
    constexpr bool kSupportsUint8 = kIsViewOp<O> || kIsOneOf<O, op::Quantize, op::Pool>;
    return SupportsOperator(op, node) &&
           (node.result().dtype() == DType::kFloat32 ||
            (kSupportsUint8 && node.result().dtype() == DType::kUint8));
  };
  return std::visit(is_supported, node.op()) && !HasEmptyOperand(node);
}

std::vector<FusionRegion> FindFusionRegions(const Graph& graph, const Target& target,
                                            const LoweringOptions& options) {
  const RoundingAnalysis rounding(graph, RoundingAnalysis::Scope::kSegment);
  const auto accepts_role = [&](FusionRole role, const Node& node, const FusionRegion& region) {
    if (role == FusionRole::kPrologue && !options.fuse_prologues) return false;
    if (role == FusionRole::kQuantize && !HasConstantParameters(node)) return false;
    // A fused unary activation is an approximation.
    if (Is<op::Unary>(node.result()) && rounding.IsSensitive(node.result())) return false;
    if (GetLayerPrecision(region.first())) {
      return CanFuseIntoLayer(role, node, region, GetVectorShape(GetIsa(target.features)).lanes);
    }
    return role == FusionRole::kQuantize &&
           (region.producer == nullptr || IsLastAxisRowwise(*region.producer));
  };
  // Bounds the temporaries of an ElementwiseProgram, which should fit in the L1 cache.
  constexpr size_t kMaxElementwiseCount = 16;
  return catamount::FindFusionRegions(
      graph, {IsElementwise, AcceptsEpilogue, kMaxElementwiseCount, accepts_role});
}

Schedule Lower(const Graph& graph, const Target& target, WeightStore& weights,
               const LoweringOptions& options) {
  const std::vector<FusionRegion> regions = FindFusionRegions(graph, target, options);
  StoragePolicy storage_policy;
  // Highway's portable fp16 conversion preserves neither NaN nor infinity.
  if (options.store_float16 && target.features != feature::kPortable) {
    storage_policy = [&](Value value) { return ChooseStorage(value, regions); };
  }
  Planner planner(graph, target, options.microkernels, storage_policy, weights);
  for (const FusionRegion& region : regions) {
    const auto emit_steps = [&]<class O>(const O& op) {
      if constexpr (HasLowering<O>) return Lower(op, region, planner);
      if (region.producer == nullptr) return LowerElementwise(region, planner);
      if (kIsOneOf<O, op::Quantize, op::Dequantize>) return EmitConversion(region.first(), planner);
      planner.Emit(MakeConv(region, planner));
    };
    if (!IsLayer(region.first())) continue;
    planner.LowerRegion(region.first(), region.result(),
                        [&] { std::visit(emit_steps, region.first().op()); });
  }
  return std::move(planner).Finish();
}

}  // namespace catamount::cpu
