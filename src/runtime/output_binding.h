// Validates and fills the output tensors that a caller passes to Model::Run.
#pragma once

#include <span>
#include <vector>

#include "backends/executable.h"
#include "catamount/model.h"

namespace catamount {

/// Returns `named` by output index. Throws InputError for a name that is not in `infos`, and for a
/// tensor that overlaps one of `inputs` or another output.
PreallocatedOutputs BindOutputs(const NamedTensors& named, const std::vector<TensorInfo>& infos,
                                std::span<const Tensor> inputs);

/// Replaces each of `results` that has a preallocated tensor with that, and copies the elements
/// unless the run wrote them there. Throws InputError if the type or shape differs.
void FillOutputs(const PreallocatedOutputs& preallocated, const std::vector<TensorInfo>& infos,
                 std::vector<Tensor>& results);

}  // namespace catamount
