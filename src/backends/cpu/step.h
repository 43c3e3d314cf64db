#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/buffer.h"
#include "backends/cpu/kernels/isa.h"
#include "backends/cpu/row_dependency.h"
#include "base/blob.h"

namespace catamount::cpu {

/// The memory that one worker thread accesses during a run.
struct Frame {
  std::byte* const* buffers;  ///< Indexed by BufferId.
  std::byte* scratch;         ///< Private to the worker, and valid for one call of Step::Compute.
  /// While profiling, a tile loop adds the time of each of its members to this array.
  double* member_seconds = nullptr;

  /// Returns the address of element `index` of a buffer of `T`.
  template <class T = float>
  T* GetPointer(BufferId buffer, int64_t index = 0) const {
    return reinterpret_cast<T*>(buffers[buffer]) + index;
  }

  /// Returns the address of an element of `matrix`. T = std::byte suits any storage type.
  template <class T = float>
  T* GetPointer(const Matrix& matrix, int64_t row, int64_t column = 0) const {
    const int64_t index = matrix.offset + row * matrix.stride + column;
    return reinterpret_cast<T*>(buffers[matrix.buffer] + index * matrix.element_size());
  }

  /// Returns the array at `offset`, a result of ScratchLayout::Allocate<T>.
  template <class T = float>
  T* GetScratch(int64_t offset) const {
    return reinterpret_cast<T*>(scratch + offset);
  }
};

/// Assigns offsets in scratch memory at planning time.
class ScratchLayout {
 public:
  /// Returns the offset, in bytes, of a cache-line-aligned array of `count` elements.
  template <class T = float>
  int64_t Allocate(int64_t count) {
    return std::exchange(size_bytes_, size_bytes_ + RoundUp(count * sizeof(T), kCacheLineBytes));
  }
  int64_t size_bytes() const { return size_bytes_; }

 private:
  int64_t size_bytes_ = 0;
};

/// What scheduling needs to know about a step. The step's iteration space is a grid of rows and
/// columns, in units that the step defines. Any rectangle of it can be computed independently.
struct StepInfo {
  std::string layer;
  std::string kernel;  ///< The label in a profile.
  int64_t multiply_adds = 0;
  double cycles = 0;           ///< Estimated for one core.
  double multiply_cycles = 0;  ///< For the multiplications alone, at peak throughput.

  int64_t rows = 1;
  int64_t columns = 1;
  /// A task with fewer rows wastes work or bandwidth, so the columns are split instead.
  int64_t min_rows = 1;
  /// A task gets fewer rows or columns than these only if a core would otherwise be idle.
  int64_t preferred_rows = 1;
  int64_t preferred_columns = 1;
  /// Several tasks per core allow work stealing when a worker is preempted.
  int64_t tasks_per_core = 4;

  /// The dependency of `writes` maps the step's rows to output rows, and the dependency of each of
  /// `reads` maps output rows to input rows.
  std::vector<Access> reads;
  Access writes;
  int64_t weight_bytes = 0;  ///< Read once by each call of Compute.
  /// One of `reads` that is read only at the index being written, so the step can run in place.
  std::optional<BufferId> may_overwrite;
  ScratchLayout scratch;
};

/// A kernel bound to its operands.
class Step {
 public:
  virtual ~Step() = default;

  virtual void Compute(Range rows, Range columns, const Frame& frame) const = 0;

  StepInfo info;
  /// For a tile loop, the steps that it runs on each row tile.
  std::vector<std::unique_ptr<Step>> members;
};

/// The result of lowering a graph.
struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<std::shared_ptr<const Blob>> constants;  ///< Indexed by a constant's Buffer::index.
  std::vector<std::unique_ptr<Step>> steps;
};

}  // namespace catamount::cpu
