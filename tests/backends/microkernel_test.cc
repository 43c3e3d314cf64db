// Tests every row of the GEMM microkernel table.

#include "backends/cpu/microkernel.h"

#include <bit>
#include <set>

#include "backends/cpu/steps/packed_rhs.h"
#include "graph/interpreter.h"
#include "harness.h"
#include "integer_graphs.h"

namespace catamount::cpu {

void PrintTo(const GemmMicrokernel& microkernel, std::ostream* out) {
  *out << microkernel.GetName();
}

}  // namespace catamount::cpu

namespace catamount::testing {
namespace {

using cpu::GemmMicrokernel;
using cpu::OperandType;

/// Adds an IntegerDense. With `is_reduced`, its operands satisfy every OperandRange.
Value AddIntegerDense(TestGraph& g, const cpu::GemmProblem& problem, bool is_reduced) {
  Tensor weights = MakeRandomTensor(DType::kInt8, {problem.columns, problem.depth}, 1);
  Tensor zero_points = MakeRandomTensor(DType::kUint8, {problem.depth}, 2);
  if (is_reduced) {
    for (int8_t& weight : weights.values<int8_t>()) weight /= 2;
    for (uint8_t& zero_point : zero_points.values<uint8_t>()) zero_point /= 2;
  }
  const Value floats = g.Input({problem.rows, problem.depth});
  const Value x =
      g->Add(op::Quantize{.reduce_range = is_reduced}, MakeQuantizationOperands(g, floats, 1, 128));
  return g->Add(op::IntegerDense{},
                {x, g->Constant(weights), g.RandomConstant({problem.columns}),
                 g.RandomConstant({problem.columns}), g->Constant(zero_points)});
}

/// Adds a layer that is lowered to a GEMM with the sizes and operand type of `problem`.
Value AddGemmLayer(TestGraph& g, const cpu::GemmProblem& problem) {
  if (problem.operands == OperandType::kInt8) {
    return AddIntegerDense(g, problem, problem.range != OperandRange::kFull);
  }
  if (problem.operands == OperandType::kExactInt16) {
    // Each sample is one Winograd tile, and so one row.
    const Value x = AddUint8Input(g, {problem.rows, 4, 4, RoundUp(problem.depth, 2)});
    return IntegerConv(g, x, problem.columns, SquareWindow(3));
  }
  if (problem.operands == OperandType::kScaledInt16) g.set_precision(op::Precision::kHalf);
  return g.Dense(g.Input({problem.rows, problem.depth}), problem.columns);
}

class Microkernel : public ::testing::TestWithParam<GemmMicrokernel> {
 protected:
  static cpu::GemmProblem MakeProblem(int64_t rows, int64_t depth, int64_t columns) {
    return {
        rows, 1, depth, columns, GetParam().packing->arithmetic.operands, false, GetParam().range};
  }
};

TEST_P(Microkernel, IsSelectedForSomeTarget) {
  std::set<std::string> selected_names;
  for (const cpu::Target& target : cpu::GetTargets()) {
    for (const int64_t rows : {1, 1024}) {
      const auto selection = cpu::MicrokernelSelector(target).Select(MakeProblem(rows, 512, 1024));
      if (selection.microkernel != nullptr) selected_names.insert(selection.microkernel->GetName());
    }
  }
  EXPECT_THAT(selected_names, ::testing::Contains(GetParam().GetName()));
}

TEST_P(Microkernel, MatchesTheReferenceAtEveryTileSize) {
  const GemmMicrokernel& microkernel = GetParam();
  const cpu::Target target{"test", microkernel.features};
  if (!GetTestDevice().empty() || !cpu::IsAvailable(target.features))
    GTEST_SKIP() << "requires another CPU";
  const cpu::LoweringOptions options{.microkernels = {&microkernel, 1}};
  const cpu::MicrokernelSelector selector(target, options.microkernels);

  TestGraph g;
  for (int64_t rows = 1; rows <= 2 * microkernel.mr + 1; ++rows) {
    for (int64_t vectors = 1; vectors <= microkernel.nr_vectors + 1; ++vectors) {
      // Alternates between a full and a partial last vector, and between odd and even word counts.
      const int64_t columns = vectors * microkernel.lanes() + rows % 2;
      const cpu::GemmProblem problem =
          MakeProblem(rows, (7 + rows) * microkernel.packing->kr, columns);
      if (selector.Select(problem).microkernel != nullptr) g.Output(AddGemmLayer(g, problem));
    }
  }
  const std::vector<Tensor> expected = Interpret(g.graph(), g.inputs());
  const std::vector<Tensor> actual = g.RunOnCpu(target, options);
  ASSERT_FALSE(expected.empty());
  const cpu::Arithmetic arithmetic = microkernel.packing->arithmetic;
  const double float_tolerance =
      arithmetic.operands == OperandType::kFloat32 ? kTolerance : kBfloat16Error;
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_LE(ComputeRelativeError(actual[i], expected[i]),
              arithmetic.is_integer() ? 0 : float_tolerance)
        << "output shape " << ToString(expected[i].shape());
  }
}

// GoogleTest rejects duplicate names, so this also checks that they are unique.
INSTANTIATE_TEST_SUITE_P(Table, Microkernel,
                         ::testing::ValuesIn(cpu::GetGemmMicrokernels().begin(),
                                             cpu::GetGemmMicrokernels().end()),
                         [](const auto& info) { return info.param.GetName(); });

/// A scalar uint8 x int8 microkernel that stores f32, and supports no other epilogue.
void RunScalarGemm(const cpu::GemmArgs& args) {
  const int64_t width = RoundUp(args.columns, cpu::GetVectorShape(cpu::GetHostIsa()).lanes);
  const auto* rhs = reinterpret_cast<const int8_t*>(args.rhs);
  for (int64_t row = 0; row < args.rows; ++row) {
    const auto* lhs = static_cast<const uint8_t*>(args.lhs.pointers[row]);
    for (int64_t column = 0; column < args.columns; ++column) {
      auto sum = std::bit_cast<int32_t>(args.column_scaling.corrections[column]);
      for (int64_t k = 0; k < 4 * args.lhs.depth; ++k)
        sum += lhs[k] * rhs[4 * (k / 4 * width + column) + k % 4];
      static_cast<float*>(args.epilogue.out.data)[row * args.epilogue.out.stride + column] =
          static_cast<float>(sum) * args.column_scaling.scales[column] + args.bias[column];
    }
  }
}

TEST(MicrokernelTable, OneMoreRowMakesANewMicrokernelSelectable) {
  // No built-in microkernel has KR = 8, as a matrix instruction such as Arm's i8mm would.
  const cpu::GemmPacking packing{"u8s8-c8", {OperandType::kInt8}, 8, cpu::CopyRhs};
  const cpu::Kernel<void(const cpu::GemmArgs&)> kernel{
      {RunScalarGemm, RunScalarGemm, RunScalarGemm, RunScalarGemm}};
  const cpu::Target& target = cpu::GetHostTarget();
  std::vector table(cpu::GetGemmMicrokernels().begin(), cpu::GetGemmMicrokernels().end());
  table.push_back({target.features, &packing, 1, 2, 100, &kernel, "scalar"});

  TestGraph g;
  g.Output(AddIntegerDense(g, {.rows = 50, .depth = 99, .columns = 45}, false));
  std::vector<std::string> labels;
  const Tensor actual = g.RunOnCpu(target, {.microkernels = table}, 1, 0, &labels)[0];
  EXPECT_THAT(labels, ::testing::ElementsAre("quantize", "scalar int8 gemm"));
  EXPECT_EQ(ComputeRelativeError(actual, Interpret(g.graph(), g.inputs())[0]), 0);
}

}  // namespace
}  // namespace catamount::testing
