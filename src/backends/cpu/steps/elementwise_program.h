#pragma once

#include <limits>
#include <span>
#include <vector>

#include "backends/cpu/kernels/elementwise.h"
#include "backends/cpu/planner.h"

namespace catamount::cpu {

/// Fused elementwise nodes, as a list of instructions that is interpreted for each tile.
class ElementwiseProgram {
 public:
  ElementwiseProgram() = default;

  /// Computes the last of `nodes`, as a matrix whose columns are the axes from `column_axis` on.
  /// `tile_value` is the value that the tile holds before Run, if any.
  ElementwiseProgram(std::span<const Node* const> nodes, std::optional<Value> tile_value,
                     int column_axis, Planner& planner, StepInfo& info);

  /// Whether a program can read `view`, which is broadcast to the result's shape, without a copy.
  static bool CanRead(const View& view, int column_axis);

  bool empty() const { return instructions_.empty(); }

  /// Computes `rows` and `columns` of the result in the tile that starts at `out`.
  void Run(Range rows, Range columns, float* out, int64_t out_stride, const Frame& frame) const;

 private:
  /// An operand in a buffer. Row r of the result reads row (r / repeat) % period of `matrix`.
  struct External {
    Matrix matrix;
    bool is_splat = false;  ///< Whether it has one column, which is broadcast.
    int64_t repeat = 1;
    int64_t period = std::numeric_limits<int64_t>::max();
  };
  /// Register 0 is the tile itself, and the others are in scratch memory.
  using Register = int;

  struct Instruction {
    ElementwiseFunction function;
    std::vector<std::variant<Register, External>> operands;
    Register result = 0;
  };

  static External MakeExternal(const View& view, int column_axis);
  /// Returns the end of the rows from `row` on over which every operand has a constant stride.
  int64_t FindUniformEnd(int64_t row) const;
  void RunChunk(Range rows, Range columns, float* out, int64_t out_stride,
                const Frame& frame) const;

  Isa isa_ = Isa::kPortable;
  std::vector<Instruction> instructions_;
  std::vector<int64_t> uniform_row_counts_;  ///< Of each operand whose rows repeat or wrap around.
  int64_t registers_offset_ = 0;
};

}  // namespace catamount::cpu
