// Half precision on channels of unequal magnitude.

#include "base/numeric.h"
#include "harness.h"

namespace catamount::testing {
namespace {

/// Returns seeded normal values, with indices 3 and 17 of `axis` multiplied by `gain`.
Tensor MakeUnequalTensor(const Shape& shape, int axis, float gain, uint64_t seed) {
  Tensor tensor = MakeRandomTensor(DType::kFloat32, shape, seed);
  int64_t stride = 1;
  for (size_t later = axis + 1; later < shape.size(); ++later) stride *= shape[later];
  for (int64_t i = 0; float& value : tensor.values<float>()) {
    const int64_t index = i++ / stride % shape[axis];
    if (index == 3 || index == 17) value *= gain;
  }
  return tensor;
}

class Equalization : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!GetTestDevice().empty()) GTEST_SKIP() << "only the CPU multiplies in scaled int16";
  }
};

TEST_F(Equalization, KeepsInt16AccurateForChannelsOfUnequalMagnitude) {
  // The last has several slices, and the second to last a partial vector in each segment.
  for (const auto& [window, inputs] : {std::pair<op::Window, int64_t>{SquareWindow(1), 64},
                                       {SquareWindow(3, 1, 1), 64},
                                       {SquareWindow(3, 2, 1), 43},
                                       {SquareWindow(1), 600}}) {
    for (const float gain : {1e-4F, 30.0F, 1e6F}) {
      const Shape filters = {96, window[0].size, window[1].size, inputs};
      TestGraph g;
      g.Output(g->Add(
          op::Conv{window, 1, op::Precision::kHalf},
          {g.Input(MakeUnequalTensor({1, 12, 11, inputs}, 3, gain, 1)),
           g->Constant(MakeUnequalTensor(filters, 3, 1 / gain, 2)), g.RandomConstant({96})}));
      ExpectKernel(g, "haswell", "int16");
      EXPECT_TRUE(MatchesReference(g, kBfloat16Error)) << "gain " << gain;
    }
  }
}

TEST_F(Equalization, AppliesToBothGemmsOfAttention) {
  const Shape shape = {2, 150, 64};
  for (const float gain : {1e-3F, 1e3F}) {
    // Two tokens have large values, and a mask that nearly suppresses them.
    Tensor mask = MakeFilledTensor({1, 1, 150}, 0.0F);
    mask.values<float>()[3] = mask.values<float>()[17] = -12;
    TestGraph g;
    g.Output(g->Add(op::Attention{0.125F, op::Precision::kHalf},
                    {g.Input(MakeUnequalTensor(shape, 2, gain, 1)),
                     g.Input(MakeUnequalTensor(shape, 2, 1 / gain, 2)),
                     g.Input(MakeUnequalTensor(shape, 1, 1e4F, 3)), g.Input(mask)}));
    ExpectKernel(g, "haswell", "int16 attention");
    EXPECT_TRUE(MatchesReference(g, kBfloat16Error)) << "gain " << gain;
  }
}

TEST_F(Equalization, LeavesBlockDiagonalWeightsInFloat32) {
  Tensor weights = MakeRandomTensor(DType::kFloat32, {128, 64}, 1);
  for (int64_t i = 0; float& weight : weights.values<float>()) {
    if ((i / 64 < 64) != (i % 64 < 32)) weight = 0;
    ++i;
  }
  TestGraph g;
  g.Output(g->Add(op::Dense{op::Precision::kHalf},
                  {g.Input({100, 64}), g->Constant(weights), g.RandomConstant({128})}));
  ExpectKernel(g, "haswell", "int16", false);
}

}  // namespace
}  // namespace catamount::testing
