// Depth-first tiling.
//
// A tile loop runs consecutive steps on one row tile of its output at a time. Each step computes
// only the rows that the later steps need. The intermediate tensors shrink to sliding windows in
// the worker's scratch memory, and so stay in its cache.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "backends/cpu/step.h"

namespace catamount::cpu {

/// Steps [begin, end) of a schedule, with the last step's rows split into `tile_count` row tiles.
struct TileLoopSpec {
  size_t begin = 0;
  size_t end = 0;
  int64_t tile_count = 1;
};

/// Finds the steps that can share a tile loop, by extending it backwards from its last step.
class TileLoopFinder {
 public:
  explicit TileLoopFinder(const Schedule& schedule);

  /// Starts a loop that contains only step `last`.
  void Start(size_t last) { begin_ = last_ = first_writer_ = last; }
  /// Adds the step before begin() if it can join the loop, and returns whether it did.
  bool Extend();
  size_t begin() const { return begin_; }
  /// Whether the loop is valid: no earlier step writes a buffer that one of its steps writes.
  bool IsClosed() const { return first_writer_ >= begin_; }

 private:
  /// The indices of the steps that use a buffer.
  struct Users {
    size_t first_writer = std::numeric_limits<size_t>::max();
    size_t last_writer = 0;
    size_t last_reader = 0;
    bool have_dependencies = true;  ///< Whether every access has a RowDependency.
  };

  const Schedule& schedule_;
  std::vector<Users> users_;
  size_t begin_ = 0;
  size_t last_ = 0;
  size_t first_writer_ = 0;
};

/// A footprint is the byte range of a buffer that a tile accesses. This is Range::Hull's identity.
inline constexpr Range kEmptyFootprint{std::numeric_limits<int64_t>::max(), 0};

/// Returns the rows of tile `index` of `last`, the last step of a loop.
Range GetTileRows(const StepInfo& last, int64_t index, int64_t tile_count);

/// Returns the rows that `step` must compute to fill `footprint` of its output, given that it has
/// already computed the rows before `computed_end`.
Range GetRequiredRows(const StepInfo& step, Range footprint, int64_t computed_end);

/// Extends `footprints`, indexed by buffer, by what `step` reads to compute `rows`, or the next row
/// if `rows` is empty. Returns the footprint of what it writes.
Range AddFootprints(const StepInfo& step, Range rows, std::span<Range> footprints);

/// Returns the loops that minimize the estimated time of `schedule` on `core_count` cores.
std::vector<TileLoopSpec> ChooseTileLoops(const Schedule& schedule, int core_count);

/// Replaces the steps of each loop with one step. `loops` must be closed, and in schedule order.
void ApplyTileLoops(Schedule& schedule, std::span<const TileLoopSpec> loops);

}  // namespace catamount::cpu
