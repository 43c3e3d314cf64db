// Model introspection: the description, sample inputs and the profile.
#include <algorithm>

#include "backends/partition.h"
#include "base/check.h"
#include "base/numeric.h"
#include "base/option_names.h"
#include "catamount/shapes.h"
#include "graph/custom_operators.h"
#include "runtime/model_impl.h"

namespace catamount {
namespace {

constexpr std::string_view kInterpreter = "reference";

LayerInfo DescribeLayer(const Node& node, const Artifact& artifact) {
  LayerInfo info = {node.name(), std::string(GetName(node.op())), FormatAttributes(node.op()),
                    node.types().empty() ? "" : ToString(node.types()[0])};
  if (const auto precision = GetLayerPrecision(node)) info.precision = GetName(*precision);
  if (const auto* custom = node.As<op::Custom>()) info.attributes = "type=" + custom->type;
  const auto error = artifact.layer_errors.find(node.name());
  if (!info.precision.empty() && error != artifact.layer_errors.end()) info.error = error->second;
  return info;
}

SegmentInfo DescribeSegment(const Segment& segment, const Artifact& artifact) {
  SegmentInfo info = {
      std::string(segment.backend == nullptr ? kInterpreter : segment.backend->device())};
  for (const Node& node : segment.graph.nodes()) {
    if (IsLayer(node)) info.layers.push_back(DescribeLayer(node, artifact));
  }
  for (size_t i = 0; i < info.layers.size(); ++i) info.layers[i].reason = segment.reasons[i];
  return info;
}

int64_t CountConstantBytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node& node : graph.nodes()) {
    if (const auto* constant = node.As<op::Constant>()) {
      bytes += static_cast<int64_t>(constant->data.size());
    }
    for (const Graph* subgraph : GetSubgraphs(node.op())) bytes += CountConstantBytes(*subgraph);
  }
  return bytes;
}

/// Binds symbols to the values in `shapes`, and any other dynamic batch size to 1.
Bindings BindSampleShapes(const Graph& graph, const std::map<std::string, Shape>& shapes) {
  Bindings bindings;
  for (const Node* input : graph.inputs()) {
    const auto given = shapes.find(input->name());
    if (given == shapes.end()) continue;
    const Dims& dims = input->types()[0].dims;
    const Shape& shape = given->second;
    Check<InputError>(
        shape.size() == dims.size() && std::ranges::all_of(shape, [](int64_t n) { return n >= 0; }),
        "input '{}': expected the shape {}, but got {}", input->name(), ToString(dims),
        ToString(shape));
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (const auto symbol = dims[axis].symbol()) bindings.try_emplace(*symbol, shape[axis]);
    }
  }
  for (const Node* input : graph.inputs()) {
    const Dims& dims = input->types()[0].dims;
    if (!dims.empty() && dims[0].symbol()) bindings.try_emplace(*dims[0].symbol(), 1);
  }
  return bindings;
}

/// Returns the step times of one run, summed over its micro-batches.
std::vector<StepTime> TimeSteps(Model::Impl& model, std::span<const Tensor> inputs) {
  std::vector<StepTime> total;
  const RunFunction timed_run = [&](std::span<const Tensor> micro_batch) {
    std::vector<StepTime> steps;
    std::vector<Tensor> outputs = model.plan_cache().Run(micro_batch, &steps);
    // On a GPU, a micro-batch that falls back to f32 may have fewer steps than earlier ones.
    for (size_t i = 0; i < std::min(total.size(), steps.size()); ++i) {
      steps[i].seconds += total[i].seconds;
      steps[i].floor_seconds += total[i].floor_seconds;
      steps[i].multiply_adds += total[i].multiply_adds;
    }
    total = std::move(steps);
    return outputs;
  };
  model.membership().Call([&] { model.RunBatch(inputs, timed_run); });
  return total;
}

}  // namespace

Description Model::Describe() const {
  const Artifact& artifact = impl_->artifact();
  const Backend* backend = impl_->plan_cache().backend().get();
  Description description = {
      .target = std::string(backend == nullptr ? kInterpreter : backend->target()),
      .preprocessing = artifact.preprocessing,
      .labels = std::ssize(artifact.labels),
      .activation = std::string(GetName(artifact.activation)),
      .any_batch = artifact.any_batch,
      .independent_rows = artifact.independent_rows,
      .weight_bytes = CountConstantBytes(*artifact.graph),
      .operators = GetCustomOpTypes(*artifact.graph),
      .quantization = artifact.quantization};
  for (const StoredPlan& plan : artifact.plans) {
    std::ranges::copy(plan.targets, std::back_inserter(description.stored_plans));
  }
  const Partition partition = PartitionGraph(*artifact.graph, backend);
  double work = 0;
  for (const Segment& segment : partition.segments) work += segment.work;
  for (const Segment& segment : partition.segments) {
    description.segments.emplace_back(DescribeSegment(segment, artifact)).share =
        work > 0 ? segment.work / work : 0;
  }
  return description;
}

NamedTensors Model::SampleInputs(const std::map<std::string, Shape>& shapes) const {
  std::map<std::string, Shape> fixed = shapes;
  for (auto& [name, shape] : fixed) {
    impl_->CheckInputName(name);
    if (!shape.empty() && shape[0] == kFreeBatch) shape[0] = 1;
  }
  const Bindings bindings = BindSampleShapes(impl_->graph(), fixed);
  NamedTensors samples;
  for (const Node* input : impl_->graph().inputs()) {
    const TensorType& type = input->types()[0];
    const auto given = fixed.find(input->name());
    Dims dims = given == fixed.end() ? Substitute(type.dims, bindings) : ToDims(given->second);
    if (impl_->artifact().any_batch && !fixed.empty() && given == fixed.end()) {
      dims[0] = fixed.begin()->second[0];
    }
    Check<InputError>(IsStatic(dims), "input '{}' has the dynamic shape {}; specify it with {}",
                      input->name(), ToString(dims),
                      FrontEndText{"the argument `shapes`", "--shape", "shapes="});
    samples.emplace(input->name(), MakeRandomTensor(type.dtype, ToShape(dims), samples.size()));
  }
  return samples;
}

std::vector<StepTime> Model::Profile(const NamedTensors& inputs, int runs) const {
  Check<InputError>(runs >= 1, "runs must be at least 1, but is {}", runs);
  const std::vector<Tensor> ordered = impl_->OrderInputs(inputs);
  std::vector<StepTime> steps = TimeSteps(*impl_, ordered);  // Plans and warms up.
  std::vector<std::vector<double>> seconds(steps.size());
  for (int run = 0; run < runs; ++run) {
    const std::vector<StepTime> timed = TimeSteps(*impl_, ordered);
    for (size_t i = 0; i < steps.size(); ++i) seconds[i].push_back(timed[i].seconds);
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    std::ranges::sort(seconds[i]);
    steps[i].seconds = (seconds[i][(runs - 1) / 2] + seconds[i][runs / 2]) / 2;
  }
  return steps;
}

}  // namespace catamount
