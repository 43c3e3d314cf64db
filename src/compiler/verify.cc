#include "catamount/verify.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "backends/partition.h"
#include "base/check.h"
#include "base/numeric.h"
#include "compiler/reference_comparison.h"
#include "graph/interpreter.h"
#include "runtime/model_impl.h"

namespace catamount {
namespace {

using Layers = std::vector<const Node*>;

double ComputeMaxError(std::span<const Tensor> actual, std::span<const Tensor> expected) {
  double max_error = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    max_error = std::max(max_error, ComputeRelativeError(actual[i], expected[i]));
  }
  return max_error;
}

/// Runs `graph` with the model's back end and its packed weights, which may be what is wrong.
std::vector<Tensor> RunOnModelBackend(PlanCache& model, Graph graph,
                                      std::span<const Tensor> inputs) {
  return PlanCache(std::make_shared<const Graph>(std::move(graph)), model.backend(),
                   model.thread_pool(), model.PackedWeights())
      .Run(inputs);
}

std::vector<Tensor> GatherInputs(const Segment& segment, std::span<const Tensor> by_slot) {
  std::vector<Tensor> inputs;
  inputs.reserve(segment.inputs.size());
  for (const Slot slot : segment.inputs) inputs.push_back(by_slot[slot]);
  return inputs;
}

Layers ListLayers(const Graph& graph) {
  Layers layers;
  for (const Node& node : graph.nodes()) {
    if (IsLayer(node)) layers.push_back(&node);
  }
  return layers;
}

/// Bisects on prefixes of `graph`, whose output is wrong by `error`. Making every value an output
/// would need only one run, but would disable the fusions that may cause the error.
Deviation FindFirstDifference(PlanCache& model, const Graph& graph, std::span<const Tensor> inputs,
                              double tolerance, double error) {
  const Layers layers = ListLayers(graph);
  size_t good = 0;  // The lengths of the longest correct prefix and the shortest wrong one.
  size_t bad = layers.size();
  while (good + 1 < bad) {
    const size_t middle = (good + bad) / 2;
    std::map<Value, Slot> slots = AssignInputSlots(graph);
    const Segment prefix = ExtractSegment(std::span(layers).first(middle), slots);
    const std::vector<Tensor> segment_inputs = GatherInputs(prefix, inputs);
    const ReferenceComparison comparison = CompareWithReference(
        prefix.graph, segment_inputs,
        RunOnModelBackend(model, prefix.graph.Clone(), segment_inputs), tolerance);
    if (comparison.passed()) {
      good = middle;
    } else {
      bad = middle;
      error = comparison.error;
    }
  }
  return {bad > 0 ? layers[bad - 1]->name() : graph.outputs()[0]->name(), error};
}

bool IsElementwise(const Node& node) {
  if (node.As<op::Quantize>() != nullptr) return true;
  return HoldsAny<op::Unary, op::Clamp, op::Binary, op::RoundFloat, op::Dequantize>(node.op()) &&
         node.result().dtype() == DType::kFloat32;
}

/// Groups the layers that a back end may fuse: at most one non-elementwise layer, the elementwise
/// ones after it, and the Dequantizes before it. Only a group's last result is used outside it, and
/// a Quantize is always last.
std::vector<Layers> GroupLayers(const Graph& graph) {
  std::vector<Layers> groups;
  std::map<const Node*, size_t> group_indices;
  const auto group_to_join = [&](const Node& node) -> std::optional<size_t> {
    if (node.users().empty() || !group_indices.contains(node.users()[0])) return std::nullopt;
    if (node.types().size() != 1 || node.result().dtype() != DType::kFloat32) return std::nullopt;
    const size_t index = group_indices.at(node.users()[0]);
    const auto can_fuse_into = [&](const Node* user) {
      return std::ranges::count(groups[index], user) > 0 &&
             (IsElementwise(*user) || node.As<op::Dequantize>() != nullptr);
    };
    const bool has_room =
        node.result().dims() == groups[index].back()->result().dims() &&
        std::ranges::all_of(groups[index], [](const Node* other) { return IsElementwise(*other); });
    const bool fits =
        (IsElementwise(node) || has_room) && std::ranges::all_of(node.users(), can_fuse_into);
    return fits ? std::optional(index) : std::nullopt;
  };
  for (const Node& node : graph.nodes() | std::views::reverse) {
    if (!IsLayer(node)) continue;
    const size_t index = group_indices[&node] = group_to_join(node).value_or(groups.size());
    if (index == groups.size()) groups.emplace_back();
    groups[index].insert(groups[index].begin(), &node);
  }
  std::ranges::reverse(groups);
  return groups;
}

LayerDeviation MakeLayerDeviation(const Graph& group, const ReferenceComparison& comparison) {
  const Layers layers = ListLayers(group);
  LayerDeviation row = {layers[0]->name(), "", "", comparison.error, comparison.limit};
  for (const Node* node : layers) {
    row.kinds += fmt::format("{}{}", row.kinds.empty() ? "" : "+", GetName(node->op()));
    if (IsElementwise(*node)) continue;
    row.name = node->name();
    if (const auto precision = GetLayerPrecision(*node)) row.precision = GetName(*precision);
  }
  return row;
}

/// Runs `graph` with the tensors between its groups as extra outputs, and verifies each group on
/// the inputs that it actually received. Returns the graph's outputs from that run.
std::vector<Tensor> VerifyLayers(PlanCache& model, const Graph& graph,
                                 std::span<const Tensor> inputs, Verification& result) {
  Graph tapped = graph.Clone();
  std::map<Value, Slot> slots = AssignInputSlots(tapped);
  std::vector<Segment> groups;
  for (const Layers& layers : GroupLayers(tapped)) groups.push_back(ExtractSegment(layers, slots));
  std::vector<Value> values(slots.size());
  for (const auto& [value, slot] : slots) values[slot] = value;
  for (const Value value : values) tapped.Append(value.node().name(), op::Output{}, {value});

  std::vector<Tensor> outputs = RunOnModelBackend(model, std::move(tapped), inputs);
  const auto by_slot = std::span(outputs).last(values.size());
  auto unverified = by_slot.subspan(inputs.size());
  for (const Segment& group : groups) {
    const auto actual = unverified.first(group.graph.outputs().size());
    unverified = unverified.subspan(actual.size());
    // The interpreter itself runs a layer with a data-dependent shape.
    if (!group.graph.GetSymbols().empty()) continue;
    const std::vector<Tensor> segment_inputs = GatherInputs(group, by_slot);
    const ReferenceComparison comparison =
        CompareWithReference(group.graph, segment_inputs, actual, result.tolerance);
    result.layers.push_back(MakeLayerDeviation(group.graph, comparison));
    if (!comparison.passed() && !result.first_difference) {
      result.first_difference = FindFirstDifference(model, group.graph, segment_inputs,
                                                    result.tolerance, comparison.error);
    }
  }
  outputs.resize(graph.outputs().size());
  return outputs;
}

/// The micro-batch with the largest error.
struct MicroBatch {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  double error = -1;
};

/// Verifies the layers, and then the whole run, in which the back end may fuse across groups.
void VerifyMicroBatch(PlanCache& model, const MicroBatch& micro_batch, Verification& result) {
  Bindings bindings;
  MatchInputs(model.graph(), micro_batch.inputs, bindings);
  const Graph graph = model.graph().Bind(bindings);
  const std::vector<Tensor> by_groups = VerifyLayers(model, graph, micro_batch.inputs, result);
  if (result.first_difference || micro_batch.error <= result.tolerance) return;
  if (HasCoarseRounding(graph) &&
      (ComputeMaxError(micro_batch.outputs, by_groups) <= result.tolerance ||
       CompareWithReference(graph, micro_batch.inputs, micro_batch.outputs, result.tolerance)
           .passed())) {
    return;
  }
  result.first_difference =
      FindFirstDifference(model, graph, micro_batch.inputs, result.tolerance, micro_batch.error);
}

}  // namespace

Verification Verify(const Model& model, const NamedTensors& inputs, double tolerance) {
  Check<InputError>(tolerance >= 0, "the tolerance must be 0 or more, but is {}", tolerance);
  Model::Impl& impl = model.impl();
  const std::vector<Tensor> ordered = impl.OrderInputs(inputs);
  const std::vector<Tensor> actual = impl.Run(ordered);

  // Only the inputs and outputs are known to have a batch axis, so the layers are compared on a
  // single micro-batch.
  MicroBatch worst;
  const std::vector<Tensor> expected =
      impl.RunBatch(ordered, [&](std::span<const Tensor> micro_batch) {
        std::vector<Tensor> reference = Interpret(impl.graph(), micro_batch);
        std::vector<Tensor> outputs = impl.plan_cache().Run(micro_batch);
        if (const double error = ComputeMaxError(outputs, reference); error > worst.error) {
          worst = {{micro_batch.begin(), micro_batch.end()}, std::move(outputs), error};
        }
        return reference;
      });

  Verification verification = {.tolerance = tolerance};
  for (size_t i = 0; i < actual.size(); ++i) {
    verification.outputs.push_back(
        {impl.outputs()[i].name, ComputeRelativeError(actual[i], expected[i])});
  }
  if (worst.error >= 0) VerifyMicroBatch(impl.plan_cache(), worst, verification);
  return verification;
}

}  // namespace catamount
