// Bounds on the operands of an int8 layer. The faster algorithms are exact only within them.

#include <algorithm>
#include <set>

#include "backends/cpu/steps/conv.h"

namespace catamount::cpu {
namespace {

static_assert(kReducedWeightLimit == kFipInt8Offset);

/// Whether every element of `input` comes unchanged from a Quantize with `reduce_range`.
bool IsReducedRange(Value input) {
  std::set<Value> visited;
  for (std::vector<Value> pending = {input}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (!visited.insert(value).second) continue;
    if (const auto* quantize = value.As<op::Quantize>()) {
      if (!quantize->reduce_range) return false;
      continue;
    }
    if (!Is<op::Pool, op::Reshape, op::Transpose, op::Slice, op::Concat>(value)) return false;
    std::ranges::copy(value.node().inputs(), std::back_inserter(pending));
  }
  return true;
}

template <class T>
int32_t FindMaxMagnitude(const Tensor& tensor) {
  int32_t max = 0;
  for (const T value : tensor.values<T>()) max = std::max(max, std::abs(int32_t{value}));
  return max;
}

bool HasReducedOperands(const FusionRegion& region, Planner& planner) {
  const auto compute = [&] {
    return FindMaxMagnitude<uint8_t>(LoadParameter(region, kZeroPoint)) < 2 * kFipInt8Offset &&
           FindMaxMagnitude<int8_t>(LoadParameter(region, kWeights)) <= kFipInt8Offset;
  };
  return IsReducedRange(region.producer->input(0)) &&
         planner.GetStatistic("reduced range", GetParameters(region), compute) != 0;
}

/// Returns the maximum of `compute` over the weights of each output.
int32_t FindMaxOverOutputs(const FusionRegion& region,
                           int32_t (*compute)(std::span<const int8_t>)) {
  const Tensor weights = LoadParameter(region, kWeights);
  const int64_t filter_size = weights.size() / weights.shape()[0];
  int32_t max = 0;
  for (int64_t first = 0; first < weights.size(); first += filter_size) {
    max = std::max(max, compute(weights.values<int8_t>().subspan(first, filter_size)));
  }
  return max;
}

int32_t FindMaxPairSum(std::span<const int8_t> weights) {
  int32_t max = 0;
  for (size_t i = 1; i < weights.size(); ++i) {
    max = std::max(max, std::abs(weights[i - 1] + weights[i]));
  }
  return max;
}

int32_t SumMagnitudes(std::span<const int8_t> weights) {
  int32_t sum = 0;
  for (const int8_t weight : weights) sum += std::abs(weight);
  return sum;
}

}  // namespace

OperandRange GetOperandRange(const FusionRegion& region, Planner& planner) {
  using enum OperandRange;
  // The checks read the weights, so they run only for a target that benefits.
  const MicrokernelSelector& microkernels = planner.microkernels();
  if (microkernels.BenefitsFrom(kReduced) && HasReducedOperands(region, planner)) return kReduced;
  if (!microkernels.BenefitsFrom(kBoundedPairs)) return kFull;
  const auto compute = [&] { return FindMaxOverOutputs(region, FindMaxPairSum); };
  const int32_t max_pair_sum = planner.GetStatistic("max pair sum", GetParameters(region), compute);
  return max_pair_sum <= kWeightPairLimit ? kBoundedPairs : kFull;
}

int64_t GetMaxSum(const FusionRegion& region, Planner& planner) {
  const auto compute = [&] { return FindMaxOverOutputs(region, SumMagnitudes); };
  return int64_t{128} * planner.GetStatistic("max sum", GetParameters(region), compute);
}

}  // namespace catamount::cpu
