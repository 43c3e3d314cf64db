#include "backends/gpu/lower.h"

#include "backends/gpu/kernels/map.h"

namespace catamount::gpu {
namespace {

template <class O>
concept HasLowering =
    requires(O op, FusionRegion region, Planner planner) { Lower(op, region, planner); };

/// Kernels compute in float32, so they support only the types that it represents exactly.
bool IsExactInFloat(DType dtype) { return dtype == DType::kFloat32 || SizeOf(dtype) == 1; }

/// Whether float32 arithmetic gives the specified result of `op` for an operand of `dtype`.
template <class O>
bool SupportsType(const O& op, DType dtype) {
  if constexpr (kIsOneOf<O, op::Binary>) {
    using enum op::Binary::Kind;
    if (op.is_comparison() || op.kind == kMin || op.kind == kMax) return IsExactInFloat(dtype);
  } else if constexpr (kIsOneOf<O, op::Cast>) {
    if (op.to == DType::kFloat32 || op.to == DType::kBool) return IsExactInFloat(dtype);
    return dtype == DType::kFloat32 && IsExactInFloat(op.to);
  } else if constexpr (!kIsOneOf<O, op::Reduce, op::Resize, op::Pad>) {
    return IsExactInFloat(dtype);
  }
  return dtype == DType::kFloat32;
}

bool HasKernel(const Node& node) {
  return GetLayerPrecision(node) ||
         std::visit([]<class O>(const O&) { return HasLowering<O>; }, node.op());
}

bool AcceptsEpilogue(const Node& node) {
  return node.As<op::ArgReduce>() == nullptr && HasKernel(node);
}

}  // namespace

const FusionRules kFusionRules = {IsElementwise, AcceptsEpilogue, 24};

std::string GetUnsupportedReason(const Node& node) {
  const auto get_reason = [&]<class O>(const O& op) -> std::string {
    if (!HasKernel(node) && !kIsViewOp<O> && !IsElementwise(node)) return "it has no GPU kernel";
    if constexpr (kIsOneOf<O, op::Pool>) {
      if (op.window.empty()) return "it has no GPU kernel";
    }
    const DType dtype = node.input(kIsOneOf<O, op::Select> ? 1 : 0).dtype();
    if (!SupportsType(op, dtype)) return "its GPU kernel does not take these types";
    if (kIsOneOf<O, op::Gather, op::IntegerConv, op::IntegerDense> &&
        !HasConstantParameters(node)) {
      return "its GPU kernel needs constant parameters";
    }
    return HasEmptyOperand(node) ? "an operand is empty" : "";
  };
  return std::visit(get_reason, node.op());
}

Schedule Lower(const Graph& graph, const DeviceProperties& properties, bool force_f32) {
  Planner planner(graph, properties, force_f32);
  for (const FusionRegion& region : FindFusionRegions(graph, kFusionRules)) {
    if (!IsLayer(region.first())) continue;
    const auto emit_steps = [&]<class O>(const O& op) {
      if constexpr (HasLowering<O>) return Lower(op, region, planner);
      region.producer == nullptr ? LowerElementwise(region, planner) : LowerLayer(region, planner);
    };
    planner.LowerRegion(region.first(), region.result(),
                        [&] { std::visit(emit_steps, region.first().op()); });
    planner.EndRegion(region);
  }
  return std::move(planner).Finish();
}

}  // namespace catamount::gpu
