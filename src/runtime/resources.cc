#include "catamount/resources.h"

#include "base/check.h"
#include "runtime/model_impl.h"

namespace catamount {

void CheckRunnable(const Model& model) {
  const auto& backend = model.impl().plan_cache().backend();
  if (backend != nullptr && !backend->IsAvailable()) {
    Fail<Error>("this machine has no device for the model's target '{}'", backend->target());
  }
  for (const Blob& blob : model.impl().artifact().stored_blobs) blob.data();
}

size_t CountWeightBytes(const Model& model) {
  size_t total = 0;
  for (const Blob& blob : model.impl().artifact().stored_blobs) total += blob.size();
  if (total > 0) return total;
  for (const auto& entry : model.impl().plan_cache().PackedWeights()) total += entry.data.size();
  return total + model.Describe().weight_bytes;
}

size_t GetArenaBytes(const Model& model) {
  ThreadPool& thread_pool = *model.impl().plan_cache().thread_pool();
  const auto lock = thread_pool.AcquireLock();
  return thread_pool.GetMemorySize();
}

void ReleaseArena(const Model& model) {
  ThreadPool& thread_pool = *model.impl().plan_cache().thread_pool();
  const auto lock = thread_pool.AcquireLock();
  thread_pool.ReleaseMemory();
}

}  // namespace catamount
