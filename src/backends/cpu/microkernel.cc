#include "backends/cpu/microkernel.h"

#include <algorithm>

#include "base/enum.h"

namespace catamount::cpu {

double EstimateDenseCycles(const GemmMicrokernel& microkernel, const GemmProblem& problem) {
  const GemmPacking& packing = *microkernel.packing;
  const Arithmetic arithmetic = packing.arithmetic;
  const int64_t lanes = microkernel.lanes();
  const int64_t vectors = CeilDiv(problem.columns, lanes);
  const int64_t depth = problem.segments * problem.depth;
  const int64_t float_slices = arithmetic.is_integer() ? 1 : CeilDiv(depth, kMaxSliceDepth);
  const int64_t slices = problem.is_batched ? problem.segments : float_slices;
  const int64_t segment_words = arithmetic.GetPackedWords(packing.GetSourceWords(problem.depth));
  const auto instructions = static_cast<double>(problem.segments * segment_words * vectors);

  // Measured: the fast inner product is slower than the plain one on a single vector of columns.
  const double throughput = arithmetic.uses_fip && vectors == 1 ? 1.7 : microkernel.throughput;
  const int64_t store_cycles = slices * vectors * (arithmetic.scales_rows() ? 3 : 1) +
                               (arithmetic.uses_fip ? slices * vectors / 2 : 0);
  const auto estimate_packing = [&](int64_t rows) {
    if (packing.pack_lhs == nullptr) return 0.0;
    const int64_t transposes = problem.segments * RoundUp(segment_words, lanes) *
                               (arithmetic.operands == OperandType::kFloat32 ? 4 : 3);
    const int64_t scaling = arithmetic.scales_rows() ? slices * 80 + 2 * depth : 0;
    return static_cast<double>(CeilDiv(rows, lanes == 8 ? 6 : lanes) *
                               (slices * 30 + transposes + scaling));
  };
  const double compute = static_cast<double>(problem.rows) *
                             (instructions / throughput + static_cast<double>(store_cycles)) +
                         estimate_packing(problem.rows);
  // RHS columns are packed like LHS rows, but may need a transpose first.
  if (problem.packs_rhs) return compute + 1.5 * estimate_packing(problem.columns);
  // Weights stream from main memory, which overlaps with compute, but not perfectly.
  constexpr double kMemoryWordsPerCycle = 2.5;
  const double memory = instructions * static_cast<double>(lanes) / kMemoryWordsPerCycle;
  return std::max(compute, memory) + std::min(compute, memory) / 4;
}

std::string GemmMicrokernel::GetName() const {
  constexpr auto kTypes = MakeNames("f32", "qs16", "u8s8", "s16");
  return fmt::format("{}_{}x{}c{}_{}{}{}",
                     kTypes[static_cast<size_t>(packing->arithmetic.operands)], mr, nr(),
                     packing->kr, GetFeatureName(features), variant.empty() ? "" : "_", variant);
}

std::string GemmMicrokernel::GetLabel() const {
  // kExactInt16 multiplies the Winograd transforms of an int8 layer.
  constexpr auto kPrecisions = MakeNames("", "int16 ", "int8 ", "int8 ");
  return fmt::format("{}{}{}", variant, variant.empty() ? "" : " ",
                     kPrecisions[static_cast<size_t>(packing->arithmetic.operands)]);
}

MicrokernelSelector::MicrokernelSelector(const Target& target,
                                         std::span<const GemmMicrokernel> table) {
  for (const GemmMicrokernel& microkernel : table) {
    if ((microkernel.features & ~target.features) == 0) microkernels_.push_back(&microkernel);
  }
}

MicrokernelSelector::Selection MicrokernelSelector::Select(const GemmProblem& problem) const {
  Selection best;
  for (const GemmMicrokernel* microkernel : microkernels_) {
    const OperandType operands = microkernel->packing->arithmetic.operands;
    const bool is_widening =
        operands == OperandType::kFloat32 && problem.operands == OperandType::kScaledInt16;
    // A segment that ends within KR is followed by unrelated elements, which may exceed 7 bits.
    const OperandRange range = problem.depth % microkernel->packing->kr == 0
                                   ? problem.range
                                   : std::min(problem.range, OperandRange::kBoundedPairs);
    if ((operands != problem.operands && !is_widening) || range < microkernel->range) continue;
    const double cycles = microkernel->estimate_cycles(*microkernel, problem);
    if (cycles < best.cycles) best = {microkernel, cycles};
  }
  return best;
}

bool MicrokernelSelector::Supports(OperandType operands) const {
  return std::ranges::any_of(microkernels_, [&](const GemmMicrokernel* microkernel) {
    return microkernel->packing->arithmetic.operands == operands;
  });
}

bool MicrokernelSelector::BenefitsFrom(OperandRange range) const {
  const Selection best = Select({1024, 1, 1024, 1024, OperandType::kInt8, false, range});
  return best.microkernel != nullptr && best.microkernel->range == range;
}

}  // namespace catamount::cpu
