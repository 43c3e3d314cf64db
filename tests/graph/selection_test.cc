// The operators of detection postprocessing, against precomputed values.

#include "support/errors.h"
#include "tensor_helpers.h"

namespace catamount::testing {
namespace {

TEST(TopK, BreaksTiesByIndexAndRanksNanHighest) {
  const Tensor x = MakeFloats({2, 7, kNan, 7, 1});
  const std::vector<Tensor> largest = Evaluate(op::TopK{0, 3}, {x});
  EXPECT_THAT(largest[0], TensorEq({kNan, 7, 7}));
  EXPECT_THAT(largest[1], TensorEq({2, 1, 3}));
  EXPECT_EQ(largest[1].dtype(), DType::kInt64);
  EXPECT_THAT(Evaluate(op::TopK{0, 5, false}, {x})[1], TensorEq({4, 0, 1, 3, 2}));
}

TEST(TopK, WorksAlongAnInnerAxisOfAnyType) {
  const Tensor x = MakeFloats({2, 3, 2}, {1, 6, 3, 5, 2, 4, 9, 0, 8, 2, 7, 1});
  const std::vector<Tensor> top = Evaluate(op::TopK{1, 2}, {x.ConvertedTo(DType::kInt32)});
  EXPECT_THAT(top[0], TensorEq({2, 2, 2}, {3, 6, 2, 5, 9, 2, 8, 1}));
  EXPECT_THAT(top[1], TensorEq({2, 2, 2}, {1, 0, 2, 1, 0, 1, 1, 2}));
}

TEST(TopK, AcceptsZeroButRejectsAnExcessiveCount) {
  EXPECT_EQ(EvaluateOp(op::TopK{1, 0}, {MakeIota({2, 3})}).shape(), (Shape{2, 0}));
  EXPECT_THAT([] { EvaluateOp(op::TopK{0, 4}, {MakeIota({3})}); }, FailsWith<ModelError>("4 of 3"));
}

TEST(GatherElements, SupportsNegativeIndicesAndBroadcasting) {
  const auto gather = [](const Shape& x, const Shape& shape, const std::vector<int64_t>& indices) {
    return EvaluateOp(op::GatherElements{1}, {MakeIota(x), Tensor::Of(shape, indices)});
  };
  EXPECT_THAT(gather({2, 3}, {2, 2}, {2, 0, -1, 1}), TensorEq({2, 2}, {3, 1, 6, 5}));
  EXPECT_THAT(gather({1, 3, 2}, {1, 2, 1}, {2, 0}), TensorEq({1, 2, 2}, {5, 6, 1, 2}));
  EXPECT_THAT(gather({1, 3}, {2, 1}, {2, 0}), TensorEq({2, 1}, {3, 1}));
  EXPECT_THAT([&] { gather({1, 3}, {1, 1}, {3}); }, FailsWith<InputError>("3"));
}

/// Runs `suppress` on boxes of height 1, whose x ranges are the pairs in `ends`.
Tensor RunSuppression(const op::NonMaxSuppression& suppress, const Shape& shape,
                      const std::vector<float>& ends, const std::vector<float>& classes,
                      const std::vector<float>& candidates) {
  std::vector<float> corners;
  for (size_t i = 0; i < ends.size(); i += 2) {
    corners.insert(corners.end(), {ends[i], 0, ends[i + 1], 1});
  }
  Shape boxes = shape;
  boxes.push_back(4);
  return EvaluateOp(suppress, {MakeFloats(boxes, corners), MakeFloats(shape, classes),
                               MakeFloats(shape, candidates).ConvertedTo(DType::kBool)});
}

TEST(NonMaxSuppression, OnlyAKeptBoxOfTheSameClassSuppresses) {
  const std::vector<float> staggered = {0, 4, 1, 5, 2, 6};  // Adjacent boxes have an IoU of 3/5.
  EXPECT_THAT(RunSuppression({0.5}, {3}, staggered, {0, 0, 0}, {1, 1, 1}), TensorEq({1, 0, 1}));
  EXPECT_THAT(RunSuppression({0.5}, {3}, staggered, {0, 1, 1}, {1, 1, 1}), TensorEq({1, 1, 0}));
  EXPECT_THAT(RunSuppression({0.5}, {3}, staggered, {0, 0, 0}, {0, 1, 1}), TensorEq({0, 1, 0}));
}

TEST(NonMaxSuppression, KeepsAnOverlapAtTheThresholdAndBoxesWithoutArea) {
  EXPECT_THAT(RunSuppression({0.5}, {2}, {0, 4, 0, 2}, {0, 0}, {1, 1}), TensorEq({1, 1}));
  EXPECT_THAT(RunSuppression({0}, {3}, {0, 4, 1, 1, 3, 1}, {0, 0, 0}, {1, 1, 1}),
              TensorEq({1, 1, 1}));
}

TEST(NonMaxSuppression, AppliesTheLimitPerRow) {
  EXPECT_THAT(
      RunSuppression({0.5, 1}, {2, 2}, {0, 1, 2, 3, 0, 1, 2, 3}, {0, 0, 0, 0}, {1, 1, 1, 1}),
      TensorEq({2, 2}, {1, 0, 1, 0}));
}

}  // namespace
}  // namespace catamount::testing
