// Health checks and memory accounting for programs that keep models loaded, such as servers.
#pragma once

#include <cstddef>

#include "catamount/model.h"

namespace catamount {

/// Validates the model without running it. Throws ModelError if any weights of its artifact fail
/// their checksum, or an Error if its device is unavailable.
void CheckRunnable(const Model& model);

/// Returns the size of the model's weights in bytes, packed copies included.
size_t CountWeightBytes(const Model& model);

/// Returns the size of the activation arena that the models of `model`'s group share. It grows to
/// fit the largest run so far.
size_t GetArenaBytes(const Model& model);
/// Frees that arena. The next run allocates it again.
void ReleaseArena(const Model& model);

}  // namespace catamount
