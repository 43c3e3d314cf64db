// Measures each row of the GEMM microkernel table that this CPU can run, LHS packing included.

#include <benchmark/benchmark.h>

#include <memory>
#include <vector>

#include "backends/cpu/steps/gemm.h"
#include "base/memory.h"
#include "base/numeric.h"

namespace catamount::cpu {
namespace {

void BenchmarkGemm(benchmark::State& state, const GemmMicrokernel& microkernel) {
  const int64_t rows = state.range(0);
  const int64_t depth = state.range(1);
  const int64_t columns = state.range(2);
  const GemmPacking& packing = *microkernel.packing;
  Gemm gemm({rows, 1, depth, columns, packing.arithmetic.operands, false, microkernel.range},
            MicrokernelSelector({"", microkernel.features}, {&microkernel, 1}));
  StepInfo info;
  gemm.Reserve(rows, 1, info);
  const std::shared_ptr<std::byte> scratch = AllocatePages(info.scratch.size_bytes());
  const Frame frame{nullptr, scratch.get()};

  // Integer microkernels read the floats' bits, since their speed does not depend on the values.
  const PackedRhsLayout& layout = gemm.rhs_layout();
  const int64_t words = packing.GetSourceWords(depth);
  const Tensor lhs = MakeRandomTensor(DType::kFloat32, {rows, words}, 1);
  const Tensor weights = MakeRandomTensor(DType::kFloat32, {columns, words}, 2);
  Tensor packed = Tensor::Zeros(DType::kFloat32, {layout.size()});
  float* rhs = packed.values<float>().data();
  layout.Pack({weights.values<float>().data(), 1, words}, nullptr, {}, rhs);
  FillRowPointers(gemm.GetRowPointers(frame, 0), lhs.values<float>().data(), words, rows);
  std::vector<float> output(rows * columns);

  for ([[maybe_unused]] auto iteration : state) {
    for (int64_t slice = 0; slice < gemm.slice_count(); ++slice) {
      gemm.PackLhs(rhs, slice, rows, frame);
      for (int64_t panel = 0; panel < layout.panel_count(); ++panel) {
        GemmArgs args{.rows = rows, .columns = layout.GetColumns(panel).size()};
        args.epilogue.out = {&output[layout.GetColumns(panel).begin], columns};
        gemm.Run(args, rhs, panel, slice, frame);
      }
    }
  }
  state.counters["MAC"] = benchmark::Counter(static_cast<double>(rows * depth * columns),
                                             benchmark::Counter::kIsIterationInvariantRate);
}

}  // namespace
}  // namespace catamount::cpu

int main(int argc, char** argv) {
  for (const auto& microkernel : catamount::cpu::GetGemmMicrokernels()) {
    if (!catamount::cpu::IsAvailable(microkernel.features)) continue;
    benchmark::RegisterBenchmark(microkernel.GetName().c_str(), catamount::cpu::BenchmarkGemm,
                                 microkernel)
        ->ArgNames({"M", "K", "N"})
        ->Args({196, 64, 256})
        ->Args({196, 1024, 256});
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
