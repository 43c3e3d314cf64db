#include "backends/cpu/tile_loop.h"

#include <fmt/core.h>

#include <chrono>
#include <cstring>
#include <iterator>

#include "backends/cpu/kernels/gemm.h"

namespace catamount::cpu {
namespace {

/// Iteration space: row tiles by one column.
class TileLoopStep final : public Step {
 public:
  TileLoopStep(std::vector<std::unique_ptr<Step>> steps, int64_t tile_count, int64_t buffer_count)
      : buffer_count_(buffer_count) {
    members = std::move(steps);
    info.kernel = fmt::format("in {} row tiles", tile_count);
    info.rows = tile_count;
    info.tasks_per_core = 1;  // Each task recomputes the halo rows of its first tile.
    info.writes = members.back()->info.writes.buffer();
    int64_t member_scratch_bytes = 0;
    for (const auto& step : members) {
      info.cycles += step->info.cycles;
      member_scratch_bytes = std::max(member_scratch_bytes, step->info.scratch.size_bytes());
      for (const Access& read : step->info.reads) {
        if (!IsWindow(read.buffer())) info.reads.emplace_back(read.buffer());
      }
      if (step != members.back() && !IsWindow(step->info.writes.buffer())) {
        windows_.push_back({step->info.writes.buffer()});
      }
    }
    info.scratch.Allocate<std::byte>(member_scratch_bytes);
    addresses_offset_ = info.scratch.Allocate<std::byte*>(buffer_count);
    footprints_offset_ = info.scratch.Allocate<Range>(2 * buffer_count);
    rows_offset_ = info.scratch.Allocate<Range>(std::ssize(members));
    AllocateWindows();
  }

  void Compute(Range tiles, Range /*columns*/, const Frame& frame) const override {
    auto** addresses = frame.GetScratch<std::byte*>(addresses_offset_);
    const std::span footprints(frame.GetScratch<Range>(footprints_offset_), buffer_count_);
    const std::span previous(footprints.data() + buffer_count_, buffer_count_);
    const std::span rows(frame.GetScratch<Range>(rows_offset_), members.size());
    std::copy_n(frame.buffers, buffer_count_, addresses);
    std::ranges::fill(previous, Range{});
    std::ranges::fill(rows, Range{});

    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      PlanTile(tile, rows, footprints);
      for (const auto& [buffer, offset] : windows_) {
        // Rows of the previous tile that this tile also needs move to the start of the window.
        std::byte* window = frame.scratch + offset;
        const Range kept{footprints[buffer].begin, previous[buffer].end};
        if (kept.size() > 0) std::memmove(window, addresses[buffer] + kept.begin, kept.size());
        addresses[buffer] = window - kept.begin;
        previous[buffer] = footprints[buffer];
      }
      for (size_t i = 0; i < members.size(); ++i) {
        if (rows[i].size() == 0) continue;
        const auto start = frame.member_seconds != nullptr ? Clock::now() : Clock::time_point();
        members[i]->Compute(rows[i], {0, members[i]->info.columns}, {addresses, frame.scratch});
        if (frame.member_seconds != nullptr) {
          frame.member_seconds[i] += std::chrono::duration<double>(Clock::now() - start).count();
        }
      }
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Window {
    BufferId buffer;
    int64_t scratch_offset = 0;
  };

  bool IsWindow(BufferId buffer) const {
    return std::ranges::count(windows_, buffer, &Window::buffer) > 0;
  }

  /// Advances `rows`, indexed by member, from the previous tile to `tile`, and sets the footprint
  /// of each window.
  void PlanTile(int64_t tile, std::span<Range> rows, std::span<Range> footprints) const {
    for (const Window& window : windows_) footprints[window.buffer] = kEmptyFootprint;
    rows.back() = GetTileRows(members.back()->info, tile, info.rows);
    AddFootprints(members.back()->info, rows.back(), footprints);
    for (size_t i = members.size() - 1; i-- > 0;) {
      const StepInfo& step = members[i]->info;
      Range& output = footprints[step.writes.buffer()];
      rows[i] = GetRequiredRows(step, output, rows[i].end);
      const Range written = AddFootprints(step, rows[i], footprints);
      output = output.Hull(written);
    }
  }

  /// A tile's footprint is largest when it is the first of a task, with no rows computed yet.
  void AllocateWindows() {
    std::vector<Range> footprints(buffer_count_);
    std::vector<int64_t> sizes(windows_.size());
    for (int64_t tile = 0; tile < info.rows; ++tile) {
      std::vector<Range> rows(members.size());
      PlanTile(tile, rows, footprints);
      for (size_t i = 0; i < sizes.size(); ++i) {
        sizes[i] = std::max(sizes[i], footprints[windows_[i].buffer].size());
      }
    }
    for (size_t i = 0; i < sizes.size(); ++i) {
      windows_[i].scratch_offset = info.scratch.Allocate<std::byte>(sizes[i] + kLhsPaddingBytes);
    }
  }

  std::vector<Window> windows_;
  int64_t buffer_count_;
  // In scratch memory, after the members' own.
  int64_t addresses_offset_ = 0;
  int64_t footprints_offset_ = 0;
  int64_t rows_offset_ = 0;
};

}  // namespace

TileLoopFinder::TileLoopFinder(const Schedule& schedule)
    : schedule_(schedule), users_(schedule.buffers.size()) {
  for (size_t i = 0; i < schedule.steps.size(); ++i) {
    const StepInfo& step = schedule.steps[i]->info;
    Users& output = users_[step.writes.buffer()];
    output.first_writer = std::min(output.first_writer, i);
    output.last_writer = i;
    output.have_dependencies &= step.writes.dependency.has_value();
    for (const Access& read : step.reads) {
      users_[read.buffer()].last_reader = i;
      users_[read.buffer()].have_dependencies &= read.dependency && step.writes.dependency;
    }
  }
}

bool TileLoopFinder::Extend() {
  if (begin_ == 0) return false;
  const BufferId buffer = schedule_.steps[begin_ - 1]->info.writes.buffer();
  const Users& users = users_[buffer];
  const Access& output = schedule_.steps[last_]->info.writes;
  if (!output.dependency || buffer == output.buffer() || !users.have_dependencies ||
      users.last_reader < begin_ || users.last_writer > last_ || users.last_reader > last_ ||
      !schedule_.buffers[buffer].is_temporary()) {
    return false;
  }
  --begin_;
  first_writer_ = std::min(first_writer_, users.first_writer);
  return true;
}

Range GetTileRows(const StepInfo& last, int64_t index, int64_t tile_count) {
  const int64_t width = last.writes.dependency->width;
  const Range lines = Range{0, last.rows / width}.GetChunk(index, tile_count);
  return {lines.begin * width, lines.end * width};
}

Range GetRequiredRows(const StepInfo& step, Range footprint, int64_t computed_end) {
  const RowDependency& output = *step.writes.dependency;
  const int64_t stride = step.writes.matrix.stride_bytes();
  const int64_t begin = std::max(output.GetSourceRow(footprint.begin / stride), computed_end);
  const int64_t end = output.GetSourceRow((footprint.end - 1) / stride) + output.width;
  return {std::min({begin, end, step.rows}), std::min(end, step.rows)};
}

Range AddFootprints(const StepInfo& step, Range rows, std::span<Range> footprints) {
  const Range output{step.writes.dependency->GetBegin(std::min(rows.begin, step.rows - 1)),
                     step.writes.dependency->GetEnd(rows.end)};
  for (const auto& [matrix, dependency] : step.reads) {
    if (!dependency) continue;
    Range& footprint = footprints[matrix.buffer];
    footprint = footprint.Hull({dependency->GetBegin(output.begin) * matrix.stride_bytes(),
                                dependency->GetEnd(output.end) * matrix.stride_bytes()});
  }
  return {output.begin * step.writes.matrix.stride_bytes(),
          output.end * step.writes.matrix.stride_bytes()};
}

void ApplyTileLoops(Schedule& schedule, std::span<const TileLoopSpec> loops) {
  auto& steps = schedule.steps;
  for (const auto& [begin, end, tile_count] : loops) {
    std::vector members(std::make_move_iterator(steps.begin() + begin),
                        std::make_move_iterator(steps.begin() + end));
    steps[begin] = std::make_unique<TileLoopStep>(std::move(members), tile_count,
                                                  std::ssize(schedule.buffers));
  }
  std::erase(steps, nullptr);
}

}  // namespace catamount::cpu
