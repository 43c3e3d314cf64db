#include "backends/finite_inputs.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <ranges>
#include <unordered_set>

#include "backends/cpu/kernels/magnitudes.h"
#include "backends/cpu/target.h"
#include "backends/layers.h"
#include "base/check.h"
#include "base/integer.h"
#include "catamount/transfer.h"

namespace catamount {
namespace {

/// The number of floats that one task scans, enough to amortize waking a worker.
constexpr int64_t kScanTaskSize = int64_t{1} << 18;

/// False where a model can replace NaN deliberately, as in where(isnan(x), 0, x).
bool PropagatesNan(Value result) { return IsFloat(result.dtype()) && !Is<op::Select>(result); }

bool PropagatesInfinity(Value result) {
  const auto* clamp = result.As<op::Clamp>();
  const bool is_bounded =
      (clamp != nullptr && std::isfinite(clamp->high)) || Is(result, op::Unary::Kind::kSigmoid) ||
      Is(result, op::Unary::Kind::kTanh) || Is<op::Softmax, op::Attention>(result);
  return PropagatesNan(result) && !is_bounded;
}

/// Returns the nodes whose results reach a Quantize through operators that `propagates` accepts.
std::unordered_set<const Node*> FindQuantizedNodes(const Graph& graph, bool (*propagates)(Value)) {
  std::unordered_set<const Node*> nodes;
  const auto leads_to_quantize = [&](const Node* user) {
    return user->As<op::Quantize>() != nullptr ||
           (nodes.contains(user) && propagates(user->result()));
  };
  for (const Node& node : graph.nodes() | std::views::reverse) {
    if (std::ranges::any_of(node.users(), leads_to_quantize)) nodes.insert(&node);
  }
  return nodes;
}

bool AreAllFinite(std::span<const float> values, ThreadPool& thread_pool) {
  const auto& kernel = cpu::kAreAllFinite[cpu::GetHostIsa()];
  const int64_t size = std::ssize(values);
  if (size <= kScanTaskSize) return kernel(values.data(), size);
  std::atomic<bool> is_finite = true;
  thread_pool.ForEach(static_cast<int>(CeilDiv(size, kScanTaskSize)), [&](int task) {
    const int64_t begin = task * kScanTaskSize;
    if (!kernel(&values[begin], std::min(kScanTaskSize, size - begin))) is_finite = false;
  });
  return is_finite;
}

}  // namespace

FiniteInputCheck::FiniteInputCheck(const Graph& graph) {
  const auto reached_by_nan = FindQuantizedNodes(graph, PropagatesNan);
  if (reached_by_nan.empty()) return;
  const auto reached_by_infinity = FindQuantizedNodes(graph, PropagatesInfinity);
  // Without integer layers, saturating infinity is the Quantize operator's own specified result.
  const bool is_int8_model = std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return GetLayerPrecision(node) == LayerPrecision::kInt8;
  });
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const Node* input = graph.inputs()[index];
    if (reached_by_nan.contains(input) && IsFloat(input->result().dtype())) {
      inputs_.push_back(
          {index, input->name(), !is_int8_model || !reached_by_infinity.contains(input)});
    }
  }
}

void FiniteInputCheck::Run(std::span<const Tensor> inputs, ThreadPool& thread_pool) const {
  for (const CheckedInput& input : inputs_) {
    const Tensor floats = TransferTensor(inputs[input.index], {}).ConvertedTo(DType::kFloat32);
    const std::span<const float> values = floats.values<float>();
    if (AreAllFinite(values, thread_pool)) continue;
    const auto invalid = std::ranges::find_if(values, [&](float value) {
      return input.allows_infinity ? std::isnan(value) : !std::isfinite(value);
    });
    if (invalid == values.end()) continue;
    Fail<InputError>(
        "input '{}' has {} at element {}, which a quantized model cannot represent; replace it, or "
        "run the model in f32 or half",
        input.name, std::isnan(*invalid) ? "NaN" : "infinity", invalid - values.begin());
  }
}

}  // namespace catamount
