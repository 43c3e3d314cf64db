#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "compiler/quantize/state.h"

namespace catamount::quantize {
namespace {

/// A smaller saving, about ten microseconds, is not worth any error.
constexpr double kMinSavedCycles = 32000;

/// Groups the quantization points so that all points that one layer reads are in the same group.
std::vector<std::vector<const QuantizationPoint*>> GroupConnectedPoints(
    const QuantizationAnalysis& analysis) {
  std::multimap<size_t, const QuantizationPoint*> points_by_layer;
  for (const QuantizationPoint& point : analysis.points) {
    for (const QuantizationPoint::Consumer& consumer : point.consumers)
      points_by_layer.emplace(consumer.layer, &point);
  }
  std::vector<std::vector<const QuantizationPoint*>> groups;
  std::set<const QuantizationPoint*> visited;
  for (const QuantizationPoint& first : analysis.points) {
    if (!visited.insert(&first).second) continue;
    std::vector<const QuantizationPoint*>& group = groups.emplace_back(1, &first);
    for (size_t i = 0; i < group.size(); ++i) {
      for (const QuantizationPoint::Consumer& consumer : group[i]->consumers) {
        while (const auto entry = points_by_layer.extract(consumer.layer)) {
          if (visited.insert(entry.mapped()).second) group.push_back(entry.mapped());
        }
      }
    }
  }
  return groups;
}

/// The groups of tensors whose range can be reduced, in ascending order of error per cycle saved.
class RangeReducer {
 public:
  /// `state` has no reduced ranges yet. There are no groups if the target would save no time.
  explicit RangeReducer(QuantizerState& state) : state_(state) {
    const QuantizationAnalysis& analysis = state.analysis;
    for (const std::vector<const QuantizationPoint*>& points : GroupConnectedPoints(analysis)) {
      Group group;
      double saving = 0;
      for (const QuantizationPoint* point : points) {
        for (const QuantizationPoint::Consumer& consumer : point->consumers) {
          const Node* layer = analysis.layers[consumer.layer].node;
          if (group.saved_cycles.contains(layer)) continue;
          saving += group.saved_cycles[layer] = state.EstimateSavedCycles(
              *layer, OperandRange::kBoundedPairs, OperandRange::kReduced);
        }
      }
      if (saving < kMinSavedCycles) continue;
      for (const QuantizationPoint* point : points) {
        const QuantizationParams& params = group.point_params[point->value] =
            ChooseQuantizationParams(
                analysis, *point, state.calibration.statistics.at(point->value), kNoClipping, true);
        group.error_per_cycle +=
            (params.error - state.int8.point_params.at(point->value).error) / saving;
      }
      groups_.push_back(std::move(group));
    }
    std::ranges::stable_sort(groups_, {}, &Group::error_per_cycle);
  }

  size_t group_count() const { return groups_.size(); }

  /// Reduces the range of the first `count` groups, and restores the full range of the others.
  void Apply(size_t count) {
    for (size_t i = 0; i < groups_.size(); ++i) {
      if (groups_[i].reduce_range != (i < count)) Toggle(groups_[i]);
    }
  }

 private:
  /// Points that share consumers, and therefore save time only together.
  struct Group {
    // The inactive alternatives, which Toggle swaps with the state's. Operands are computed lazily.
    std::map<Value, QuantizationParams> point_params;
    std::map<const Node*, std::vector<op::Constant>> operands;
    std::map<const Node*, double> saved_cycles;  ///< For each consumer.
    double error_per_cycle = 0;
    bool reduce_range = false;
  };

  void Toggle(Group& group) {
    group.reduce_range = !group.reduce_range;
    for (auto& [point, params] : group.point_params)
      std::swap(params, state_.int8.point_params.at(point));
    for (const auto& [layer, saving] : group.saved_cycles) {
      std::vector<op::Constant>& operands = group.operands[layer];
      if (operands.empty()) operands = state_.ComputeOperands(*layer, saving > 0);
      std::swap(operands, state_.int8.operands.at(layer));
    }
  }

  QuantizerState& state_;
  std::vector<Group> groups_;
};

}  // namespace

void ReduceRanges(QuantizerState& state, const ErrorEvaluator& evaluator) {
  // Any error up to a third of the tolerance is accepted; beyond that it may grow by a quarter.
  const double tolerance = state.options.tolerance;
  const double limit = std::clamp(1.25 * state.metrics.error, tolerance / 3, 0.75 * tolerance);
  if (state.metrics.error >= limit) return;
  RangeReducer reducer(state);
  size_t max_passing = 0;
  size_t min_failing = reducer.group_count() + 1;
  for (size_t count = reducer.group_count(); count > max_passing;
       count = (max_passing + min_failing) / 2) {
    state.ReportProgress("reducing ranges");
    reducer.Apply(count);
    const ErrorMetrics metrics = evaluator.Measure(state.precisions);
    (metrics.error <= limit ? max_passing : min_failing) = count;
    if (max_passing == count) state.metrics = metrics;
  }
  reducer.Apply(max_passing);
}

}  // namespace catamount::quantize
