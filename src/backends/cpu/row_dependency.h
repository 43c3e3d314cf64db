#pragma once

#include <optional>

#include "backends/cpu/window_geometry.h"
#include "backends/view.h"

namespace catamount::cpu {

/// Maps a range of source rows to the target rows that they access. Source rows are grouped into
/// lines of `width` rows, and target rows into lines of `target_width`. Source line i accesses
/// target line i or, with `window`, a window of the lines of its sample.
struct RowDependency {
  int64_t width = 1;
  int64_t target_width = 1;
  std::optional<WindowGeometry> window;

  /// Returns the first target row that `row` accesses. Monotonic in `row`.
  int64_t GetBegin(int64_t row) const { return GetTargetLine(row / width, 0) * target_width; }
  /// Returns the end of the target rows that the rows before `end` access. Monotonic in `end`.
  int64_t GetEnd(int64_t end) const {
    return (GetTargetLine((end - 1) / width, window ? window->taps - 1 : 0) + 1) * target_width;
  }

  /// Returns the first row of the line that accesses `target_row`. Windows must tile the target.
  int64_t GetSourceRow(int64_t target_row) const {
    const int64_t line = target_row / target_width;
    if (!window) return line * width;
    const int64_t sample = line / window->in_size;
    return (sample * window->out_size + line % window->in_size / window->stride) * width;
  }

 private:
  int64_t GetTargetLine(int64_t line, int64_t tap) const {
    if (!window) return line;
    return line / window->out_size * window->in_size +
           std::clamp<int64_t>(window->GetInputIndex(line % window->out_size, tap), 0,
                               window->in_size - 1);
  }
};

/// A step's read or write of a buffer. Without a dependency, any row may access any element.
struct Access {
  Access(BufferId buffer = 0) : matrix{buffer} {}  // NOLINT(google-explicit-constructor)
  /// Ignores `rows` unless each row of `matrix` lies within one stride of the buffer.
  Access(const Matrix& matrix, const RowDependency& rows) : matrix(matrix) {
    if (matrix.offset >= 0 && matrix.offset + matrix.columns <= matrix.stride) dependency = rows;
  }

  BufferId buffer() const { return matrix.buffer; }

  Matrix matrix;
  std::optional<RowDependency> dependency;
};

}  // namespace catamount::cpu
