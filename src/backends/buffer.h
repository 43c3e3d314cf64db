// A plan's buffers, and the liveness analysis that packs its temporaries into one arena.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/view.h"

namespace catamount {

struct Buffer {
  enum class Kind : uint8_t { kTemporary, kInput, kOutput, kConstant };

  Kind kind = Kind::kTemporary;
  StorageType storage = StorageType::kFloat32;
  int64_t size_bytes = 0;
  size_t index = 0;          ///< Among the plan's inputs, outputs or constants.
  int64_t arena_offset = 0;  ///< Of a temporary, in bytes. PlanArena sets it.

  bool is_temporary() const { return kind == Kind::kTemporary; }
};

/// The buffers that one step accesses.
struct BufferUses {
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  /// One of `reads` whose memory the output may reuse in place.
  std::optional<BufferId> may_overwrite;
};

struct ArenaOptions {
  int64_t alignment = 1;  ///< In bytes.
  /// How many bytes of freed blocks are reserved for later buffers of the same size. CPU threads
  /// divide such a buffer as they did the last one, so each writes cache lines that it already
  /// owns. Moving a line between dies costs more than computing its contents.
  int64_t same_size_reuse_bytes = 0;
};

/// Sets the arena offset of each temporary, which is live from its first write to its last use.
/// Returns the size of the arena in bytes.
int64_t PlanArena(std::span<Buffer> buffers, std::span<const BufferUses> steps,
                  const ArenaOptions& options);

}  // namespace catamount
