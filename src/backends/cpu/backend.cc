#include "backends/cpu/backend.h"

#include "backends/cpu/lower.h"
#include "backends/cpu/plan.h"
#include "backends/cpu/steps/conv.h"
#include "backends/cpu/tile_loop.h"

namespace catamount::cpu {
namespace {

/// Increment this whenever the bytes that a key of the weight store stands for change.
constexpr int kPackingVersion = 4;

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Target& target) : target_(target) {}

  std::string_view device() const override { return "cpu"; }
  std::string_view target() const override { return target_.name; }
  bool IsAvailable() const override { return cpu::IsAvailable(target_.features); }

  std::string packing() const override {
    return fmt::format("{}x{}-{:x}-v{}", GetFeatureName(target_.features),
                       GetVectorShape(GetIsa(target_.features)).lanes, target_.features,
                       kPackingVersion);
  }

  std::string GetUnsupportedReason(const Node& node) const override {
    return CanLower(node) ? "" : "no CPU kernel supports its attributes, types or shapes";
  }

  double EstimateInt8Cycles(const Node& layer, const Shape& input_shape,
                            OperandRange range) const override {
    return EstimateIntegerCycles(layer, input_shape, range, target_);
  }

  std::vector<FusionRegion> FindFusionRegions(const Graph& graph) const override {
    return cpu::FindFusionRegions(graph, target_);
  }

  std::unique_ptr<Plan> MakePlan(const Graph& graph, int core_count,
                                 WeightStore& weights) const override {
    Schedule schedule = Lower(graph, target_, weights);
    ApplyTileLoops(schedule, ChooseTileLoops(schedule, core_count));
    return cpu::MakePlan(std::move(schedule), core_count);
  }

 private:
  Target target_;
};

}  // namespace

std::shared_ptr<const Backend> MakeBackend(const Target& target) {
  return std::make_shared<CpuBackend>(target);
}

}  // namespace catamount::cpu
