// Strided copies and transposes.

#include "backends/cpu/kernels/copy.h"

#include "backends/cpu/planner.h"
#include "base/shape.h"

namespace catamount::cpu {
namespace {

/// Copies a batch of matrices, the last two axes. Iteration space: their rows by blocks of columns.
class CopyStep final : public Step {
 public:
  CopyStep(Isa isa, View from, View to) : isa_(isa), from_(std::move(from)), to_(std::move(to)) {
    const int64_t size = CountElements(to_.shape);
    info.kernel = from_.strides.back() == 1 ? "copy" : "transpose";
    info.cycles = static_cast<double>(size) / 4;
    info.rows = size / to_.shape.back();
    info.columns = CeilDiv(to_.shape.back(), kBlockColumns);
    info.min_rows = 16;

    const int last = to_.rank() - 1;
    info.reads = {from_.IsMatrix(last) ? Access(from_.AsMatrix(last), {}) : from_.buffer};
    // In a tile loop, each tile of a transpose to a few long rows would read the entire source.
    constexpr int64_t kLongRow = 4096;
    const bool is_untiled =
        from_.strides.back() != 1 && to_.shape.back() > std::max(info.rows, kLongRow);
    info.writes = to_.IsMatrix(last) && !is_untiled ? Access(to_.AsMatrix(last), {}) : to_.buffer;
  }

  void Compute(Range rows, Range blocks, const Frame& frame) const override {
    const int axis = to_.rank() - 2;
    const Range columns = blocks.Scale(kBlockColumns, to_.shape.back());
    rows.ForEachLine(to_.shape[axis], [&](int64_t matrix, Range matrix_rows) {
      const auto get_start = [&](const View& view) {
        const int64_t offset = view.GetOffset(matrix, axis) +
                               matrix_rows.begin * view.strides[axis] +
                               columns.begin * view.strides.back();
        return frame.GetPointer<std::byte>(view.buffer, offset * view.element_size());
      };
      const auto& kernel = to_.storage == StorageType::kUint8 ? kCopyBytes : kCopy;
      kernel[isa_]({get_start(from_), from_.strides[axis], from_.strides.back(), get_start(to_),
                    to_.strides[axis], matrix_rows.size(), columns.size()});
    });
  }

 private:
  static constexpr int64_t kBlockColumns = 64;

  Isa isa_;
  View from_;
  View to_;
};

/// Returns a permutation that moves the best axis for a matrix's rows next to the last axis.
op::Transpose ChooseAxisOrder(const View& from) {
  constexpr int64_t kFewRows = 8;
  const int last = from.rank() - 1;
  const auto contiguous = std::ranges::find(from.strides, 1) - from.strides.begin();
  auto rows = static_cast<ptrdiff_t>(last - 1);
  if (contiguous < last && from.strides.back() != 1) {
    rows = contiguous;  // The kernel then transposes square tiles.
  } else if (last > 1 && from.shape[last - 1] < std::min(kFewRows, from.shape[last - 2])) {
    rows = last - 2;
  }
  auto transpose = op::Transpose::MoveAxesLast({static_cast<int>(rows), last}, from.rank());
  // Visiting the matrices in the source's order reads each cache line while it is still cached.
  std::ranges::stable_sort(transpose.order.begin(), transpose.order.end() - 2, std::greater(),
                           [&](int axis) { return from.strides[axis]; });
  return transpose;
}

}  // namespace

void Planner::EmitCopy(const View& source, const View& destination) {
  View from = source;
  View to = destination;
  std::array strides{from.strides, to.strides};
  CoalesceAxes(to.shape, strides);
  from.shape = to.shape;
  from.strides = strides[0];
  to.strides = strides[1];
  for (View* view : {&from, &to}) {
    // The kernel takes two axes, and writes contiguous rows.
    if (strides[1].back() != 1) {
      view->shape.push_back(1);
      view->strides.push_back(1);
    } else if (view->rank() == 1) {
      view->shape.insert(view->shape.begin(), 1);
      view->strides.insert(view->strides.begin(), 0);
    }
  }
  const op::Transpose order = ChooseAxisOrder(from);
  Emit(std::make_unique<CopyStep>(isa_, from.Permute(order), to.Permute(order)));
}

}  // namespace catamount::cpu
