#include "backends/gpu/allocator.h"

#include <algorithm>
#include <set>
#include <span>

namespace catamount::gpu {
namespace {

/// Counts every buffer of every candidate as written, since the autotuner may run any of them.
BufferUses GetBufferUses(const Step& step) {
  std::set<BufferId> ids;
  const auto add = [&](std::span<const View> arguments) {
    for (const View& view : arguments) ids.insert(view.buffer);
  };
  for (const Kernel& kernel : step.kernels) add(kernel.arguments);
  for (const LibraryGemm& gemm : step.library_gemms) {
    add(gemm.arguments);
    if (gemm.epilogue_kernel) add(gemm.epilogue_kernel->arguments);
  }
  return {.writes = {ids.begin(), ids.end()}};
}

/// Returns an address for each buffer, which is null unless the buffer is a constant.
std::vector<Address> UploadConstants(const Schedule& schedule, Device& device, ThreadPool& pool) {
  ConstantCache& cache = device.constant_cache();
  const std::scoped_lock lock(cache.mutex);
  std::erase_if(cache.allocations, [](const auto& entry) { return entry.second.expired(); });
  std::vector<Address> addresses(schedule.buffers.size());
  std::vector<std::pair<const Constant*, Address>> missing;
  for (size_t id = 0; id < schedule.buffers.size(); ++id) {
    const Buffer& buffer = schedule.buffers[id];
    if (buffer.kind != Buffer::Kind::kConstant) continue;
    const Constant& constant = schedule.constants[buffer.index];
    addresses[id] = {cache.allocations[constant.key].lock()};
    if (addresses[id].allocation != nullptr) continue;
    addresses[id] = device.Allocate(buffer.size_bytes);
    missing.emplace_back(&constant, addresses[id]);
    cache.allocations[constant.key] = addresses[id].allocation;
  }

  std::vector<Tensor> contents(missing.size());
  pool.ForEach(static_cast<int>(missing.size()),
               [&](int i) { contents[i] = missing[i].first->load(); });
  const std::unique_ptr<Stream> stream = device.CreateStream();
  for (size_t i = 0; i < missing.size(); ++i) {
    stream->CopyToDevice(contents[i].bytes(), missing[i].second, pool);
    stream->Synchronize(pool);
  }
  return addresses;
}

}  // namespace

BufferAllocator::BufferAllocator(const Schedule& schedule, Device& device, bool isolate_buffers,
                                 ThreadPool& pool)
    : addresses_(UploadConstants(schedule, device, pool)) {
  std::vector<Buffer> buffers = schedule.buffers;
  std::vector<BufferUses> uses(schedule.steps.size());
  std::ranges::transform(schedule.steps, uses.begin(), GetBufferUses);
  const int64_t arena_bytes = PlanArena(buffers, uses, {.alignment = 1024});
  const Address arena = isolate_buffers ? Address() : device.Allocate(arena_bytes);
  for (size_t id = 0; id < buffers.size(); ++id) {
    const Buffer& buffer = buffers[id];
    if (buffer.kind == Buffer::Kind::kConstant) continue;
    const bool is_output = buffer.kind == Buffer::Kind::kOutput;
    addresses_[id] = buffer.is_temporary() && !isolate_buffers
                         ? Address{arena.allocation, buffer.arena_offset}
                         : device.Allocate(buffer.size_bytes, is_output);
    if (!buffer.is_temporary()) (is_output ? outputs_ : inputs_).push_back(addresses_[id]);
  }
}

Address BufferAllocator::GetAddress(const View& view) const {
  Address address = addresses_[view.buffer];
  address.offset += view.offset * view.element_size();
  return address;
}

}  // namespace catamount::gpu
