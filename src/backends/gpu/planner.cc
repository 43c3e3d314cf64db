#include "backends/gpu/planner.h"

#include "backends/gpu/kernels/map.h"
#include "backends/weight_store.h"

namespace catamount::gpu {
namespace {

/// Kernels use 32-bit indices, which they round up to whole tiles.
constexpr int64_t kMaxElementCount = (int64_t{1} << 31) - (1 << 20);

/// Every kernel can load and store fp16.
StorageType AllowFp16(Value /*value*/) { return StorageType::kFloat16; }

}  // namespace

Planner::Planner(const Graph& graph, const DeviceProperties& properties, bool force_f32)
    : ViewPlanner(graph, force_f32 ? nullptr : AllowFp16, kMaxElementCount),
      properties_(properties),
      force_f32_(force_f32) {
  for (const Node& node : graph.nodes()) {
    if (!overflow_flag() && GetOperandStorage(node) == StorageType::kFloat16) {
      schedule_.overflow_flag =
          AddBuffer(Buffer::Kind::kOutput, graph.outputs().size(), {1}, StorageType::kInt32);
    }
    // Attention writes its heads interleaved, so the reshape that follows needs no copy.
    const auto* transpose = node.As<op::Transpose>();
    if (transpose != nullptr && Is<op::Attention>(node.input(0)) &&
        transpose->order.back() == std::ssize(transpose->order) - 1) {
      AddOutputAlias(node.input(0), AddBuffer(node.result()).Permute(transpose->GetInverse()));
    }
  }
}

StorageType Planner::GetOperandStorage(const Node& layer) const {
  const bool is_half = !force_f32_ && GetLayerPrecision(layer) == LayerPrecision::kHalf;
  return is_half ? StorageType::kFloat16 : StorageType::kFloat32;
}

View Planner::AddConstant(std::string_view layout, std::span<const Value> sources,
                          const Shape& shape, StorageType storage, std::function<Tensor()> load) {
  if (storage == StorageType::kFloat16) {
    load = [load_f32 = std::move(load)] { return load_f32().ConvertedTo(DType::kFloat16); };
  }
  schedule_.constants.push_back({fmt::format("{} {} {}{}", layout, GetName(storage),
                                             ToString(shape), MakeConstantsKey(sources)),
                                 std::move(load)});
  return AddBuffer(Buffer::Kind::kConstant, schedule_.constants.size() - 1, shape, storage);
}

View Planner::AddConstant(Value value, StorageType storage) {
  return AddConstant("plain", {&value, 1}, GetShape(value), storage,
                     [value] { return LoadConstant(value); });
}

View Planner::AddConstant(const Tensor& tensor) {
  return AddConstant(fmt::format("#{:016x}", ComputeChecksum(tensor.bytes())), {}, tensor.shape(),
                     GetStorageType(tensor.dtype()), [tensor] { return tensor; });
}

void Planner::Emit(Step step) {
  step.layer = layer_name();
  schedule_.steps.push_back(std::move(step));
}

void Planner::EmitCopy(const View& from, const View& to) {
  Emit({.summary = "copy", .kernels = {EmitCopyKernel(from, Epilogue(to), *this)}});
}

Schedule Planner::Finish() && {
  schedule_.buffers = FinishBuffers();
  schedule_.views = views();
  return std::move(schedule_);
}

}  // namespace catamount::gpu
