// The cost model that selects tile loops.

#include <algorithm>

#include "backends/cpu/target.h"
#include "backends/cpu/tile_loop.h"

namespace catamount::cpu {
namespace {

constexpr size_t kMaxLoopSteps = 48;

/// Returns the cycles per byte read or written, for a working set of `bytes`.
double EstimateCyclesPerByte(int64_t bytes) {
  const double cache_ratio = static_cast<double>(bytes) / static_cast<double>(GetCacheBytes());
  if (cache_ratio <= 0.6) return 0;
  return cache_ratio <= 8 ? 0.03 : 0.125;  // The last-level cache, or main memory.
}

int64_t GetRowBytes(const Access& access) {
  return RoundUp(access.matrix.columns * access.matrix.element_size(), sizeof(float));
}

/// The cost of a tile loop, in cycles summed over all cores, updated as steps are prepended.
class TileLoopCost {
 public:
  TileLoopCost(const Schedule& schedule, int64_t cores)
      : schedule_(schedule),
        cores_(cores),
        footprints_(schedule.buffers.size(), kEmptyFootprint),
        previous_footprints_(footprints_),
        external_reads_(footprints_.size()) {}

  void Start(const StepInfo& last, int64_t tile_count) {
    for (const BufferId buffer : used_buffers_) {
      footprints_[buffer] = previous_footprints_[buffer] = kEmptyFootprint;
      external_reads_[buffer] = 0;
    }
    used_buffers_.clear();
    tiles_ = tile_count;
    compute_cycles_ = 0;
    window_traffic_ = window_bytes_ = weight_bytes_ = scratch_bytes_ = 0;
    external_cycles_ = EstimateExternalCycles(last.writes.buffer(), GetOutputBytes(last));
    if (tiles_ == 1) return AddCost(last, {0, last.rows}, 0);
    // Two adjacent tiles, away from the first where possible, represent all tiles.
    const int64_t tile = std::min<int64_t>(tiles_ / 2, 2);
    AddStep(last, GetTileRows(last, tile, tiles_), GetTileRows(last, tile - 1, tiles_));
  }

  void Prepend(const StepInfo& step) {
    const BufferId buffer = step.writes.buffer();
    // Reads of this buffer were counted as external until now.
    external_cycles_ -= EstimateExternalCycles(buffer, external_reads_[buffer]);
    window_traffic_ += std::exchange(external_reads_[buffer], 0) + GetOutputBytes(step);
    window_bytes_ +=
        footprints_[buffer].size() / step.writes.matrix.stride_bytes() * GetRowBytes(step.writes);
    AddStep(step, GetRequiredRows(step, footprints_[buffer], 0),
            GetRequiredRows(step, previous_footprints_[buffer], 0));
  }

  /// Whether the windows are so large that more steps can only raise the cost.
  bool ExceedsCache() const { return window_bytes_ > 16 * GetCacheBytes(); }

  double GetCycles() const {
    constexpr double kBarrierCycles = 6000;  // For each additional core.
    // Weights that do not stay in the cache are reloaded for each tile, although prefetched.
    const double weight_cycles =
        static_cast<double>((tiles_ - 1) * weight_bytes_) / 2 *
        EstimateCyclesPerByte(weight_bytes_ + window_bytes_ + scratch_bytes_);
    const double imbalance =
        tiles_ == 1 ? 1
                    : static_cast<double>(RoundUp(tiles_, cores_)) / static_cast<double>(tiles_);
    const int64_t working_set = window_bytes_ + std::min(weight_bytes_, GetCacheBytes() / 4);
    return compute_cycles_ * imbalance + external_cycles_ +
           static_cast<double>(window_traffic_) * EstimateCyclesPerByte(working_set) +
           weight_cycles + kBarrierCycles * static_cast<double>(cores_ - 1);
  }

 private:
  static int64_t GetOutputBytes(const StepInfo& step) {
    const std::optional<RowDependency>& rows = step.writes.dependency;
    return rows ? rows->GetEnd(step.rows) * GetRowBytes(step.writes) : 0;
  }

  /// Returns the cycles to read or write `bytes` of a buffer that is not a window.
  double EstimateExternalCycles(BufferId buffer, int64_t bytes) const {
    // Even a small tensor moves between the cores' caches, which is slow if they share none.
    constexpr double kCrossCoreCyclesPerByte = 0.075;
    return static_cast<double>(bytes) *
           std::max(EstimateCyclesPerByte(schedule_.buffers[buffer].size_bytes),
                    cores_ > 1 ? kCrossCoreCyclesPerByte : 0);
  }

  void AddStep(const StepInfo& step, Range rows, Range previous_rows) {
    AddFootprints(step, rows, footprints_);
    AddFootprints(step, previous_rows, previous_footprints_);
    AddCost(step, rows, std::max<int64_t>(previous_rows.end - rows.begin, 0));
  }

  /// `halo` of the `rows` overlap the previous tile, so each task but the first recomputes them.
  void AddCost(const StepInfo& step, Range rows, int64_t halo) {
    constexpr double kCallCycles = 500;
    const int64_t calls =
        std::min(tiles_, CeilDiv(step.rows, std::max<int64_t>(rows.size() - halo, 1)));
    // A call with few rows runs below peak throughput, which is modelled as additional rows.
    const int64_t total_rows = step.rows + halo * (std::min(cores_, tiles_) - 1) +
                               (calls - 1) * (std::min<int64_t>(step.min_rows, 48) / 8);
    compute_cycles_ +=
        step.cycles * static_cast<double>(total_rows) / static_cast<double>(step.rows) +
        kCallCycles * static_cast<double>(calls);
    weight_bytes_ += step.weight_bytes;
    scratch_bytes_ = std::max(scratch_bytes_, step.scratch.size_bytes());
    for (const Access& read : step.reads) {
      if (!read.dependency || !step.writes.dependency) continue;
      const int64_t bytes =
          read.dependency->GetEnd(step.writes.dependency->GetEnd(step.rows)) * GetRowBytes(read);
      used_buffers_.push_back(read.buffer());
      external_reads_[read.buffer()] += bytes;
      external_cycles_ += EstimateExternalCycles(read.buffer(), bytes);
    }
  }

  const Schedule& schedule_;
  int64_t cores_;
  // Indexed by buffer: the footprints of a typical tile and of the previous one, and the bytes read
  // while the buffer's writer is outside the loop.
  std::vector<Range> footprints_;
  std::vector<Range> previous_footprints_;
  std::vector<int64_t> external_reads_;
  std::vector<BufferId> used_buffers_;

  int64_t tiles_ = 1;
  double compute_cycles_ = 0;
  double external_cycles_ = 0;  ///< To read and write buffers that are not windows.
  int64_t window_traffic_ = 0;  ///< Bytes read and written in windows.
  int64_t window_bytes_ = 0;
  int64_t weight_bytes_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

std::vector<TileLoopSpec> ChooseTileLoops(const Schedule& schedule, int core_count) {
  // Dynamic programming: the minimum cost of the first i steps, and their last loop or lone step.
  const size_t step_count = schedule.steps.size();
  std::vector<double> cycles(step_count + 1);
  std::vector<TileLoopSpec> last_loops(step_count + 1);
  TileLoopFinder finder(schedule);
  TileLoopCost cost(schedule, core_count);
  for (size_t end = 1; end <= step_count; ++end) {
    const StepInfo& last = schedule.steps[end - 1]->info;
    cost.Start(last, 1);
    cycles[end] = cycles[end - 1] + cost.GetCycles();
    last_loops[end] = {end - 1, end};

    const int64_t lines = last.writes.dependency ? last.rows / last.writes.dependency->width : 0;
    const int64_t max_tiles = std::min<int64_t>(lines, 4096);
    for (int64_t tiles = std::max(core_count, 2); tiles <= max_tiles; tiles *= 2) {
      finder.Start(end - 1);
      cost.Start(last, tiles);
      while (end - finder.begin() < kMaxLoopSteps && !cost.ExceedsCache() && finder.Extend()) {
        cost.Prepend(schedule.steps[finder.begin()]->info);
        const double total = cycles[finder.begin()] + cost.GetCycles();
        if (!finder.IsClosed() || total >= cycles[end]) continue;
        cycles[end] = total;
        last_loops[end] = {finder.begin(), end, tiles};
      }
    }
  }
  std::vector<TileLoopSpec> loops;
  for (size_t end = step_count; end > 0; end = last_loops[end].begin) {
    if (last_loops[end].tile_count > 1) loops.insert(loops.begin(), last_loops[end]);
  }
  return loops;
}

}  // namespace catamount::cpu
