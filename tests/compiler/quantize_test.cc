// The quantization pass against a fake target. tests/python/test_precision.py tests real ones.
#include "compiler/quantize/quantize.h"

#include <gmock/gmock.h>

#include "base/numeric.h"
#include "graph/builder.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;

constexpr int64_t kChannelCount = 32;

/// A target that only states costs and constraints, and cannot plan or run anything.
struct CostOnlyBackend final : Backend {
  std::string_view device() const override { return "fake"; }
  std::string_view target() const override { return "fake"; }
  bool IsAvailable() const override { return false; }
  std::string packing() const override { return "none"; }
  std::string GetUnsupportedReason(const Node&) const override { return "it has no kernels"; }
  std::unique_ptr<Plan> MakePlan(const Graph&, int, WeightStore&) const override { return nullptr; }

  QuantizationConstraints GetQuantizationConstraints() const override { return constraints; }
  double EstimateInt8Cycles(const Node&, const Shape&, OperandRange range) const override {
    return range == OperandRange::kReduced ? reduced_range_cycles : 1e6;
  }

  QuantizationConstraints constraints;
  double reduced_range_cycles = 1e6;
};

class QuantizeGraphTest : public ::testing::Test {
 protected:
  /// Quantizes one dense layer on an input of `row_count` rows per sample.
  Graph QuantizeDense(int64_t row_count) const {
    const Shape shape = {1, row_count, kChannelCount};
    Graph graph;
    Builder b(graph);
    const Value x = b.Input("x", {DType::kFloat32, ToDims(shape)});
    const Tensor weights = MakeRandomTensor(DType::kFloat32, {kChannelCount, kChannelCount}, 0);
    const Tensor bias = Tensor::Zeros(DType::kFloat32, {kChannelCount});
    b.Output("y", b.Add(op::Dense{}, {x, b.Constant(weights), b.Constant(bias)}));

    const auto read_data = [&](const quantize::SampleSink&) {
      quantize::Samples samples;
      for (uint64_t seed = 1; seed <= 8; ++seed) {
        samples.calibration.push_back({MakeRandomTensor(DType::kFloat32, shape, seed)});
      }
      return samples;
    };
    return quantize::QuantizeGraph(graph, {.read_calibration_data = read_data,
                                           .target = backend,
                                           .thread_pool = std::make_shared<ThreadPool>(1)})
        .graph;
  }

  /// Returns the `reduce_range` attribute of each Quantize in `graph`.
  static std::vector<bool> GetReduceRangeFlags(const Graph& graph) {
    std::vector<bool> flags;
    for (const Node& node : graph.nodes()) {
      if (const auto* op = node.As<op::Quantize>()) flags.push_back(op->reduce_range);
    }
    return flags;
  }

  std::shared_ptr<CostOnlyBackend> backend = std::make_shared<CostOnlyBackend>();
};

TEST_F(QuantizeGraphTest, ReducesTheRangeOnlyIfTheTargetSavesCycles) {
  EXPECT_THAT(GetReduceRangeFlags(QuantizeDense(16)), ElementsAre(false));
  backend->reduced_range_cycles = 5e5;
  EXPECT_THAT(GetReduceRangeFlags(QuantizeDense(16)), ElementsAre(true));
}

TEST_F(QuantizeGraphTest, SelectsLayersByTheTargetsConstraints) {
  EXPECT_THAT(GetReduceRangeFlags(QuantizeDense(1)), ElementsAre());
  backend->constraints.min_single_row_weights = kChannelCount * kChannelCount;
  EXPECT_THAT(GetReduceRangeFlags(QuantizeDense(1)), ElementsAre(false));
}

}  // namespace
}  // namespace catamount::testing
