#include "backends/cpu/steps/elementwise_program.h"

#include <algorithm>
#include <map>

namespace catamount::cpu {
namespace {

/// The floats in a register. Several registers fit in the L1 cache together.
constexpr int64_t kRegisterFloats = 2048;

struct Operation {
  ElementwiseFunction function;
  std::vector<Value> operands;
  Value result;
  std::string_view label;
};

/// Returns an operation for each node, except that a Mul whose only user is an Add is contracted
/// with it into a MulAdd, unless the sum is sensitive to rounding.
std::vector<Operation> ListOperations(std::span<const Node* const> nodes, const Planner& planner) {
  std::vector<Operation> operations;
  for (const Node* node : nodes) {
    Operation next{MulAdd{}, node->inputs(), node->result(), GetLayerKind(*node)};
    std::visit(
        [&]<class O>(const O& op) {
          if constexpr (std::is_assignable_v<ElementwiseFunction, O>) next.function = op;
        },
        node->op());
    const bool may_contract =
        Is(next.result, op::Binary::Kind::kAdd) && !planner.IsRoundingSensitive(next.result);
    for (size_t side = 0; side < 2 && may_contract; ++side) {
      const Value term = node->input(side);
      if (Is(term, op::Binary::Kind::kMul) && term.has_one_use() &&
          std::erase_if(operations, [&](const Operation& mul) { return mul.result == term; }) > 0) {
        next = {MulAdd{},
                {term.input(0), term.input(1), node->input(1 - side)},
                next.result,
                "mul_add"};
        break;
      }
    }
    operations.push_back(std::move(next));
  }
  return operations;
}

}  // namespace

ElementwiseProgram::ElementwiseProgram(std::span<const Node* const> nodes,
                                       std::optional<Value> tile_value, int column_axis,
                                       Planner& planner, StepInfo& info)
    : isa_(planner.isa()) {
  const std::vector<Operation> operations = ListOperations(nodes, planner);
  std::map<Value, int> remaining_reads;
  for (const Operation& operation : operations) {
    for (const Value operand : operation.operands) ++remaining_reads[operand];
  }
  std::vector<std::optional<Value>> registers = {tile_value};

  for (const auto& [function, operands, result, label] : operations) {
    Instruction& instruction = instructions_.emplace_back(Instruction{function});
    for (const Value operand : operands) {
      if (const auto found = std::ranges::find(registers, operand); found != registers.end()) {
        instruction.operands.emplace_back(static_cast<Register>(found - registers.begin()));
        if (--remaining_reads[operand] == 0) found->reset();
        continue;
      }
      View view = planner.GetView(operand).BroadcastTo(GetShape(result));
      if (!CanRead(view, column_axis)) view = planner.MakeCopy(view);
      const External external = MakeExternal(view, column_axis);
      instruction.operands.emplace_back(external);
      const bool wraps = external.period != External().period;
      if (wraps || external.repeat > 1) {
        uniform_row_counts_.push_back(external.repeat > 1 ? external.repeat : external.period);
      }
      info.reads.push_back(wraps ? Access(view.buffer)
                                 : Access(external.matrix, {.width = external.repeat}));
    }
    // Take the lowest free register. All are free at the end, so the result lands in the tile.
    auto free = std::ranges::find(registers, std::optional<Value>());
    if (free == registers.end()) free = registers.emplace(registers.end());
    *free = result;
    instruction.result = static_cast<Register>(free - registers.begin());

    info.kernel += fmt::format("{}{}", info.kernel.empty() && !tile_value ? "" : " + ", label);
    const double cycles_per_vector = std::holds_alternative<op::Unary>(function) ? 8 : 3;
    info.cycles += cycles_per_vector * planner.CountVectors(result);
  }
  registers_offset_ = info.scratch.Allocate((std::ssize(registers) - 1) * kRegisterFloats);
}

bool ElementwiseProgram::CanRead(const View& view, int column_axis) {
  const View columns = view.MergeAxes(column_axis, view.rank());
  const View rows = view.MergeAxes(0, column_axis);
  return (columns.strides == Shape{0} || columns.strides == Shape{1}) &&
         rows.rank() - std::ranges::count(rows.strides, 0) <= 1;
}

ElementwiseProgram::External ElementwiseProgram::MakeExternal(const View& view, int column_axis) {
  const View rows = view.MergeAxes(0, column_axis);
  const View columns = view.MergeAxes(column_axis, view.rank());
  const bool is_splat = columns.strides[0] == 0;
  External external{{view.buffer, view.offset, 0, is_splat ? 1 : columns.shape[0]}, is_splat};
  for (int axis = 0; axis < rows.rank(); ++axis) {
    if (rows.strides[axis] == 0) continue;
    external.matrix.stride = rows.strides[axis];
    if (axis > 0) external.period = rows.shape[axis];
    if (axis + 1 < rows.rank()) external.repeat = rows.shape[axis + 1];
  }
  return external;
}

int64_t ElementwiseProgram::FindUniformEnd(int64_t row) const {
  int64_t end = std::numeric_limits<int64_t>::max();
  for (const int64_t count : uniform_row_counts_) end = std::min(end, (row / count + 1) * count);
  return end;
}

void ElementwiseProgram::Run(Range rows, Range columns, float* out, int64_t out_stride,
                             const Frame& frame) const {
  for (int64_t column = columns.begin; column < columns.end; column += kRegisterFloats) {
    const Range chunk{column, std::min(column + kRegisterFloats, columns.end)};
    const int64_t max_rows = kRegisterFloats / chunk.size();
    for (int64_t row = rows.begin; row < rows.end;) {
      const int64_t end = std::min({row + max_rows, rows.end, FindUniformEnd(row)});
      RunChunk({row, end}, chunk, out + (row - rows.begin) * out_stride + (column - columns.begin),
               out_stride, frame);
      row = end;
    }
  }
}

void ElementwiseProgram::RunChunk(Range rows, Range columns, float* out, int64_t out_stride,
                                  const Frame& frame) const {
  const auto get_register = [&](Register index) {
    if (index == 0) return std::pair(out, out_stride);
    return std::pair(frame.GetScratch(registers_offset_) + (index - 1) * kRegisterFloats,
                     columns.size());
  };
  for (const Instruction& instruction : instructions_) {
    ElementwiseArgs args{.rows = rows.size(), .columns = columns.size()};
    std::tie(args.out, args.out_stride) = get_register(instruction.result);
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      ElementwiseOperand& operand = args.operands[i];
      if (const auto* external = std::get_if<External>(&instruction.operands[i])) {
        const auto& [matrix, is_splat, repeat, period] = *external;
        operand = {
            frame.GetPointer(matrix, rows.begin / repeat % period, is_splat ? 0 : columns.begin),
            repeat > 1 ? 0 : matrix.stride, is_splat};
      } else {
        std::tie(operand.data, operand.stride) =
            get_register(std::get<Register>(instruction.operands[i]));
      }
    }
    kElementwise[isa_](instruction.function, args);
  }
}

}  // namespace catamount::cpu
