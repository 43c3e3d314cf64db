#include "backends/cpu/planner.h"

#include <bit>

namespace catamount::cpu {

Planner::Planner(const Graph& graph, const Target& target,
                 std::span<const GemmMicrokernel> microkernels, const StoragePolicy& storage_policy,
                 WeightStore& weights)
    : ViewPlanner(graph, storage_policy),
      rounding_(graph, RoundingAnalysis::Scope::kSegment),
      isa_(GetIsa(target.features)),
      microkernels_(target, microkernels),
      weights_(weights) {}

Matrix Planner::GetMatrix(Value value) {
  const int last_axis = value.rank() - 1;
  if (!GetView(value).IsMatrix(last_axis)) SetView(value, MakeCopy(GetView(value)));
  return GetView(value).AsMatrix(last_axis);
}

View Planner::AllocateMatrix(Value value, int column_axis) {
  return AllocateOutput(value, [&](const View& alias) { return alias.IsMatrix(column_axis); });
}

View Planner::AddConstant(std::shared_ptr<const Blob> data, const Shape& shape,
                          StorageType storage) {
  schedule_.constants.push_back(std::move(data));
  return AddBuffer(Buffer::Kind::kConstant, schedule_.constants.size() - 1, shape, storage);
}

View Planner::AddGraphConstant(Value value) {
  return AddConstant(std::make_shared<Blob>(value.As<op::Constant>()->data), GetShape(value),
                     GetStorageType(value.dtype()));
}

View Planner::AddScalar(float value, int rank) {
  const op::Constant constant = op::Constant::FromTensor(Tensor::Of<float>({}, {value}));
  return AddConstant(std::make_shared<Blob>(constant.data), Shape(rank, 1), StorageType::kFloat32);
}

BufferId Planner::AddZeros(int64_t count) {
  const auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
  return Pack(fmt::format("zeros {}", size), {}, size, [](float* /*packed*/) {});
}

BufferId Planner::Pack(std::string_view layout, std::span<const Value> sources, int64_t word_count,
                       const std::function<void(float*)>& pack) {
  auto data = weights_.GetOrPack(
      std::string(layout) + MakeConstantsKey(sources), word_count * sizeof(float),
      [&](std::span<std::byte> bytes) { pack(reinterpret_cast<float*>(bytes.data())); });
  return AddConstant(std::move(data), {word_count}, StorageType::kFloat32).buffer;
}

int32_t Planner::GetStatistic(std::string_view name, std::span<const Value> sources,
                              const std::function<int32_t()>& compute) {
  Pack(name, sources, 1, [&](float* packed) { *reinterpret_cast<int32_t*>(packed) = compute(); });
  return *reinterpret_cast<const int32_t*>(schedule_.constants.back()->bytes().data());
}

void Planner::Emit(std::unique_ptr<Step> step) {
  step->info.layer = layer_name();
  schedule_.steps.push_back(std::move(step));
}

Schedule Planner::Finish() && {
  schedule_.buffers = FinishBuffers();
  return std::move(schedule_);
}

}  // namespace catamount::cpu
