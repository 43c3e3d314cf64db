// The implementation of Model, which the compiler also creates and inspects.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "catamount/model.h"
#include "cores/groups/group.h"
#include "runtime/artifact.h"
#include "runtime/micro_batches.h"
#include "runtime/model_signature.h"
#include "runtime/plan_cache.h"

namespace catamount {

class Model::Impl : public ModelSignature {
 public:
  /// Throws an Error unless the artifact's preprocessing, labels and batch flags match its graph.
  /// It fills in the preprocessing options that the input determines. A null `backend` selects the
  /// interpreter. `weights` are those of another model with the same artifact and packing.
  Impl(Artifact artifact, const std::shared_ptr<const Backend>& backend, const CoreGroup& group,
       std::string name, std::shared_ptr<SharedWeights> weights = nullptr);

  const Artifact& artifact() const { return artifact_; }
  PlanCache& plan_cache() { return plan_cache_; }
  GroupMembership& membership() { return membership_; }

  /// Calls `run` on `inputs`, as micro-batches if the graph has another fixed batch size.
  std::vector<Tensor> RunBatch(std::span<const Tensor> inputs, const RunFunction& run) const;
  /// Runs the plan cache through RunBatch, as one task on the model's group.
  std::vector<Tensor> Run(std::span<const Tensor> inputs, const NamedTensors& named_outputs = {});

 private:
  /// Throws InputError unless a batch of another size than the fixed one may run as micro-batches.
  void CheckAcceptsBatchSize(const Tensor& first_input) const;

  Artifact artifact_;
  std::optional<int64_t> fixed_batch_size_;
  PlanCache plan_cache_;
  GroupMembership membership_;
};

}  // namespace catamount
