// Constructs a Model, and runs it on tensors.
#include "base/check.h"
#include "runtime/model_impl.h"
#include "runtime/output_binding.h"
#include "runtime/stored_plans.h"

namespace catamount {
namespace {

std::shared_ptr<SharedWeights> LoadStoredWeights(const Artifact& artifact, const Backend* backend) {
  const StoredPlan* plan = FindPlan(artifact.plans, backend);
  return std::make_shared<SharedWeights>(plan == nullptr ? WeightStore()
                                                         : WeightStore(plan->weights));
}

}  // namespace

Model::Impl::Impl(Artifact artifact, const std::shared_ptr<const Backend>& backend,
                  const CoreGroup& group, std::string name, std::shared_ptr<SharedWeights> weights)
    : ModelSignature(artifact),
      artifact_(std::move(artifact)),
      fixed_batch_size_(GetFixedBatchSize(graph())),
      plan_cache_(artifact_.graph, backend, group.impl().thread_pool(),
                  weights ? std::move(weights) : LoadStoredWeights(artifact_, backend.get())),
      membership_(group, std::move(name)) {
  Check(!artifact_.any_batch || fixed_batch_size_,
        "the model is marked as taking any batch, but has no fixed batch size");
  if (!artifact_.task) artifact_.task = class_count() ? Task::kClassify : Task::kRaw;
  if (preprocessing()) artifact_.preprocessing = preprocessing()->ToOptions();
}

void Model::Impl::CheckAcceptsBatchSize(const Tensor& first_input) const {
  // Images arrive one at a time. Padding gives each the result that it has in a full batch.
  const bool pads_images =
      preprocessing() && artifact_.independent_rows && first_input.shape()[0] < *fixed_batch_size_;
  if (artifact_.any_batch || pads_images) return;
  const Node& input = *graph().inputs()[0];
  Fail<InputError>("input '{}': expected {}, but got {}; the batch size is fixed at {}, because {}",
                   input.name(), ToString(input.types()[0]), ToString(GetTensorType(first_input)),
                   *fixed_batch_size_,
                   artifact_.independent_rows
                       ? "the source model may depend on it; run batches of that size, or export "
                         "the model with a dynamic batch size"
                       : "the rows of a batch may affect each other");
}

std::vector<Tensor> Model::Impl::RunBatch(std::span<const Tensor> inputs,
                                          const RunFunction& run) const {
  const bool is_split = fixed_batch_size_ && NeedsMicroBatches(graph(), inputs);
  if (is_split) CheckAcceptsBatchSize(inputs[0]);
  artifact_.sources.CheckIntact();
  std::vector<Tensor> outputs = is_split ? RunInMicroBatches(graph(), inputs, run) : run(inputs);
  artifact_.sources.CheckIntact();  // The process may have been suspended during the run.
  return outputs;
}

std::vector<Tensor> Model::Impl::Run(std::span<const Tensor> inputs,
                                     const NamedTensors& named_outputs) {
  const PreallocatedOutputs preallocated = BindOutputs(named_outputs, outputs(), inputs);
  const auto run = [&](std::span<const Tensor> batch) {
    return plan_cache_.Run(batch, nullptr, preallocated);
  };
  std::vector<Tensor> results;
  membership_.Call([&] { results = RunBatch(inputs, run); });
  FillOutputs(preallocated, outputs(), results);
  return results;
}

const std::vector<TensorInfo>& Model::inputs() const { return impl_->inputs(); }
const std::vector<TensorInfo>& Model::outputs() const { return impl_->outputs(); }
Task Model::task() const { return *impl_->artifact().task; }
bool Model::IsTaskAmbiguous() const {
  return impl_->artifact().is_task_inferred && task() == Task::kRaw && impl_->class_count();
}
int Model::cores() const { return group().cores(); }

std::vector<Tensor> Model::Run(const NamedTensors& inputs, const NamedTensors& outputs) const {
  return impl_->Run(impl_->OrderInputs(inputs), outputs);
}

std::vector<Tensor> Model::Run(const Tensor& input, const NamedTensors& outputs) const {
  impl_->CheckSingleInput();
  const Tensor converted = impl_->ConvertInput(input, 0);
  return impl_->Run({&converted, 1}, outputs);
}

}  // namespace catamount
