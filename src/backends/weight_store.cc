#include "backends/weight_store.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/integer.h"
#include "base/memory.h"
#include "graph/values.h"

namespace catamount {

WeightStore::WeightStore(const std::vector<Entry>& stored) {
  for (const Entry& entry : stored) stored_.emplace(entry.key, entry.data);
}

std::shared_ptr<const Blob> WeightStore::GetOrPack(
    const std::string& key, size_t size, const std::function<void(std::span<std::byte>)>& pack) {
  LiveEntry& live = live_[key];
  std::shared_ptr<const Blob> data = live.data.lock();
  if (data != nullptr && data->size() == size) return data;

  if (const auto stored = stored_.find(key);
      stored != stored_.end() && stored->second.size() == size) {
    data = std::make_shared<Blob>(stored->second);
  } else {
    const std::shared_ptr<std::byte> memory = Allocate(size);
    const std::span bytes(memory.get(), size);
    pack(bytes);
    data = std::make_shared<Blob>(bytes, memory);
  }
  live = {data, next_order_++};
  return data;
}

// Entries share slabs, so that small ones are on huge pages too, and a kernel that prefetches past
// its own weights gets the next layer's. Slab sizes double, so a small model allocates little.
std::shared_ptr<std::byte> WeightStore::Allocate(size_t size) {
  constexpr size_t kMaxSlabBytes = size_t{16} << 20;
  std::shared_ptr<std::byte> slab = slab_.lock();
  if (slab == nullptr || slab_used_ + size > slab_size_) {
    slab_size_ = std::max(size, std::min(2 * (slab_size_ + size), kMaxSlabBytes));
    slab_ = slab = AllocatePages(slab_size_);
    slab_used_ = 0;
  }
  std::byte* const start = slab.get() + slab_used_;
  slab_used_ += RoundUp(static_cast<int64_t>(size), kAlignment);
  std::fill_n(start, size, std::byte{0});
  return {slab, start};
}

std::vector<WeightStore::Entry> WeightStore::GetLiveEntries() const {
  std::map<size_t, Entry> by_order;
  for (const auto& [key, live] : live_) {
    if (const auto data = live.data.lock()) by_order.emplace(live.order, Entry{key, *data});
  }
  std::vector<Entry> entries;
  entries.reserve(by_order.size());
  for (auto& [order, entry] : by_order) entries.push_back(std::move(entry));
  return entries;
}

std::string MakeConstantsKey(std::span<const Value> sources) {
  std::string key;
  for (const Value source : sources) {
    key += fmt::format(" {}#{:016x}", ToString(GetShape(source)),
                       source.As<op::Constant>()->data.checksum());
  }
  return key;
}

}  // namespace catamount
