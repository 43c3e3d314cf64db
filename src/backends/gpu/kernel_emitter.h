// Generates the source of one kernel.
//
// A kernel addresses an element by its row-major index, whatever its tensor's strides, and a thread
// processes a vector of V consecutive elements. All sizes are constants, so division is cheap.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "backends/gpu/planner.h"

namespace catamount::gpu {

using Substitutions = std::initializer_list<std::pair<std::string_view, std::string>>;
/// Returns `source` with each $name replaced.
std::string ExpandTemplate(std::string_view source, Substitutions substitutions);

/// The literal represents `value` exactly.
std::string EmitFloatLiteral(float value);

/// Returns an expression for the offset of the row-major `index` over the axes [begin, end).
std::string EmitOffset(const View& view, int begin, int end, std::string_view index);

/// Declares `at`, the offset in `x` that a tap reads for the output pixel with index `pixel`, and
/// `inside`, which is false in the padding, where `at` must not be read. `tap_column` is the tap's
/// index along the window's last axis, and `tap_row` its row-major index over the other axes. The
/// axes of `x` from `first` on are [samples..., spatial..., channels]. `c0`, `c1`, ... are the
/// spatial coordinates.
std::string EmitWindowOffset(const View& x, int first, const op::Window& window,
                             const Shape& positions, std::string_view pixel,
                             std::string_view tap_row, std::string_view tap_column);

/// Returns the largest vector width that divides both `length` and `max_width`.
int64_t FitVectorWidth(int64_t length, int64_t max_width);

class KernelEmitter {
 public:
  /// `width` is V. The indices given to EmitLoad and EmitStore must be multiples of it.
  KernelEmitter(const Planner& planner, int64_t width) : planner_(planner), width_(width) {
    DefineConstants({{"V", width}});
  }

  int64_t width() const { return width_; }
  void DefineConstants(std::initializer_list<std::pair<std::string_view, int64_t>> constants);

  /// Returns the name of the kernel parameter that points to `view`, and adds it if it is new.
  std::string GetPointerName(const View& view);

  /// Return an expression for one element as a float, by its offset or by its row-major index.
  std::string EmitReadAtOffset(const View& view, std::string_view offset);
  std::string EmitRead(const View& view, std::string_view index);
  /// Declares the floats `name`[V], and loads them, or zeros if `condition` is false.
  std::string EmitLoad(const View& view, std::string_view name, std::string_view index,
                       std::string_view condition = "true");
  /// Stores `name`[V], and sets the plan's overflow flag if a value is out of range.
  std::string EmitStore(const View& view, std::string_view name, std::string_view index);

  /// `body` must execute WAIT_FOR_PREDECESSOR before it accesses an activation.
  Kernel Finish(std::string label, int64_t block_count, int64_t thread_count, std::string_view body,
                std::string_view attributes = "") &&;

 private:
  /// Whether every vector of V elements is contiguous and aligned.
  bool IsVectorizable(const View& view) const;

  const Planner& planner_;
  int64_t width_;
  std::string constants_;
  std::vector<View> arguments_;
};

}  // namespace catamount::gpu
