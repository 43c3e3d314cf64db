#include "backends/buffer.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <map>

#include "base/integer.h"

namespace catamount {
namespace {

/// A first-fit allocator of byte offsets. Reusing low offsets keeps the arena in the cache.
class ArenaAllocator {
 public:
  explicit ArenaAllocator(const ArenaOptions& options) : options_(options) {}

  int64_t Allocate(int64_t size) {
    if (const auto block = std::ranges::find(reserved_, size, &Block::size);
        block != reserved_.end()) {
      const int64_t offset = block->offset;
      reserved_bytes_ -= size;
      reserved_.erase(block);
      return offset;
    }
    const auto gap = std::ranges::find_if(
        gaps_, [&](const auto& range) { return range.second - range.first >= Align(size); });
    const auto [offset, end] = *gap;
    gaps_.erase(gap);
    if (offset + Align(size) < end) gaps_[offset + Align(size)] = end;
    peak_ = std::max(peak_, offset + Align(size));
    return offset;
  }

  void Free(int64_t offset, int64_t size) {
    reserved_.push_front({offset, size});
    reserved_bytes_ += size;
    for (; reserved_bytes_ > options_.same_size_reuse_bytes; reserved_.pop_back()) {
      AddGap(reserved_.back().offset, reserved_.back().offset + Align(reserved_.back().size));
      reserved_bytes_ -= reserved_.back().size;
    }
  }

  int64_t peak() const { return peak_; }

 private:
  struct Block {
    int64_t offset;
    int64_t size;
  };

  int64_t Align(int64_t size) const {
    return RoundUp(std::max<int64_t>(size, 1), options_.alignment);
  }

  /// Adds [begin, end) to the free list, and coalesces it with adjacent gaps.
  void AddGap(int64_t begin, int64_t end) {
    if (const auto successor = gaps_.extract(end)) end = successor.mapped();
    const auto next = gaps_.lower_bound(begin);
    const bool extends_previous = next != gaps_.begin() && std::prev(next)->second == begin;
    gaps_[extends_previous ? std::prev(next)->first : begin] = end;
  }

  ArenaOptions options_;
  std::map<int64_t, int64_t> gaps_ = {{0, std::numeric_limits<int64_t>::max()}};  ///< Begin to end.
  std::deque<Block> reserved_;  ///< Freed, but kept for a buffer of equal size; newest first.
  int64_t reserved_bytes_ = 0;
  int64_t peak_ = 0;
};

}  // namespace

int64_t PlanArena(std::span<Buffer> buffers, std::span<const BufferUses> steps,
                  const ArenaOptions& options) {
  std::vector<const BufferUses*> last_use(buffers.size());
  for (const BufferUses& step : steps) {
    for (const BufferId id : step.reads) last_use[id] = &step;
    for (const BufferId id : step.writes) last_use[id] = &step;
  }

  ArenaAllocator allocator(options);
  std::vector<bool> is_live(buffers.size());
  for (const BufferUses& step : steps) {
    const auto is_last_use = [&](BufferId id) { return is_live[id] && last_use[id] == &step; };
    for (const BufferId id : step.writes) {
      Buffer& output = buffers[id];
      if (is_live[id] || !output.is_temporary()) continue;
      const std::optional<BufferId> input = step.may_overwrite;
      const bool is_in_place = input && is_last_use(*input) &&
                               std::ranges::count(step.reads, *input) == 1 &&
                               buffers[*input].size_bytes == output.size_bytes;
      output.arena_offset =
          is_in_place ? buffers[*input].arena_offset : allocator.Allocate(output.size_bytes);
      if (is_in_place) is_live[*input] = false;
      is_live[id] = true;
    }
    const auto release = [&](BufferId id) {
      if (!is_last_use(id)) return;
      allocator.Free(buffers[id].arena_offset, buffers[id].size_bytes);
      is_live[id] = false;
    };
    std::ranges::for_each(step.reads, release);
    std::ranges::for_each(step.writes, release);
  }
  return allocator.peak();
}

}  // namespace catamount
