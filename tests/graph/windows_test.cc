// The reference implementations of convolution, pooling and resizing, against precomputed values.

#include "support/errors.h"
#include "tensor_helpers.h"

namespace catamount::testing {
namespace {

using enum op::Resize::Filter;
using enum op::Resize::Coordinates;

TEST(Conv, CorrelatesWithoutFlipping) {
  EXPECT_THAT(EvaluateOp(op::Conv{{{2}, {2}}},
                         {MakeIota({1, 2, 3, 1}), MakeIota({1, 2, 2, 1}), MakeFloats({100})}),
              TensorEq({1, 1, 2, 1}, {137, 147}));
}

TEST(Conv, GroupsReadTheirOwnChannels) {
  EXPECT_THAT(EvaluateOp(op::Conv{{{1}}, 2},
                         {MakeIota({1, 1, 4}), MakeIota({2, 1, 2}), MakeFloats({0, 0})}),
              TensorEq({1, 1, 2}, {5, 25}));
}

TEST(Conv, UnevenPaddingWithStrideAndDilation) {
  const Tensor x = MakeIota({1, 6, 1});
  EXPECT_THAT(EvaluateOp(op::Conv{{{3, 2, 1, 0, 1}}},
                         {x, MakeFloats({1, 3, 1}, {1, 1, 1}), MakeFloats({0})}),
              TensorEq({1, 3, 1}, {6, 12, 11}));
  EXPECT_THAT(EvaluateOp(op::Conv{{{6, 1, 2, 5, 5}}}, {x, MakeIota({1, 6, 1}), MakeFloats({0})}),
              TensorEq({1, 6, 1}, {64, 40, 52, 31, 40, 22}));
}

TEST(Conv, RejectsAWindowLargerThanTheInput) {
  EXPECT_THAT(
      [] {
        EvaluateOp(op::Conv{{{3}}}, {MakeIota({1, 2, 1}), MakeIota({1, 3, 1}), MakeFloats({0})});
      },
      FailsWith("window of 3", "axis of 2"));
}

TEST(ConvTranspose, ScattersAndCrops) {
  const std::vector operands = {MakeFloats({1, 2, 1}, {1, 10}), MakeIota({1, 3, 1}),
                                MakeFloats({0.5})};
  EXPECT_THAT(EvaluateOp(op::ConvTranspose{{{3, 2}}, 1, {0}}, operands),
              TensorEq({1, 5, 1}, {1.5, 2.5, 13.5, 20.5, 30.5}));
  EXPECT_THAT(EvaluateOp(op::ConvTranspose{{{3, 2, 1, 2, 0}}, 1, {1}}, operands),
              TensorEq({1, 4, 1}, {13.5, 20.5, 30.5, 0.5}));
}

TEST(Pool, SupportsFloorAndCeilMode) {
  const Tensor x = MakeIota({1, 10, 1});
  EXPECT_THAT(EvaluateOp(op::Pool{op::Pool::Kind::kMax, {{3, 2}}}, {x}),
              TensorEq({1, 4, 1}, {3, 5, 7, 9}));
  EXPECT_THAT(EvaluateOp(op::Pool{op::Pool::Kind::kMax, {{3, 2}}, true}, {x}),
              TensorEq({1, 5, 1}, {3, 5, 7, 9, 10}));
}

TEST(Pool, CeilModeExcessIsExcludedFromTheDivisor) {
  const op::WindowAxis axis{3, 2, 1, 1, 1};
  const Tensor x = MakeIota({1, 4, 4, 1});
  EXPECT_THAT(EvaluateOp(op::Pool{op::Pool::Kind::kPaddedMean, {axis, axis}, true}, {x}),
              TensorEq({1, 3, 3, 1}, {14.0 / 9, 30.0 / 9, 2, 57.0 / 9, 11, 6, 4.5, 7.5, 4}));
  EXPECT_THAT(EvaluateOp(op::Pool{op::Pool::Kind::kMean, {axis, axis}, true}, {x}),
              TensorEq({1, 3, 3, 1}, {3.5, 5, 6, 9.5, 11, 12, 13.5, 15, 16}));
}

TEST(Pool, NoWindowStartsInTheLastPadding) {
  const op::WindowAxis axis{3, 3, 1, 1, 1};
  EXPECT_THAT(
      EvaluateOp(op::Pool{op::Pool::Kind::kMax, {axis, axis}, true}, {MakeIota({1, 2, 2, 1})}),
      TensorEq({1, 1, 1, 1}, {4}));
}

TEST(Pool, MaxIgnoresPaddingAndNan) {
  EXPECT_THAT(EvaluateOp(op::Pool{op::Pool::Kind::kMax, {{2, 1, 1, 1, 0}}},
                         {MakeFloats({1, 3, 1}, {-2, kNan, -3})}),
              TensorEq({1, 3, 1}, {-2, -2, -3}));
}

TEST(Pool, DilatedMeanCountsItsTaps) {
  EXPECT_THAT(EvaluateOp(op::Pool{op::Pool::Kind::kMean, {{2, 1, 2, 1, 1}}}, {MakeIota({1, 3, 1})}),
              TensorEq({1, 3, 1}, {2, 2, 2}));
}

TEST(Resize, Coordinates) {
  const auto resize = [](op::Resize::Coordinates coordinates, int64_t length = 4) {
    return EvaluateOp(op::Resize{0, length, 0, kLinear, coordinates}, {MakeFloats({0, 1})});
  };
  EXPECT_THAT(resize(kHalfPixel), TensorEq({0, 0.25, 0.75, 1}));
  EXPECT_THAT(resize(kAsymmetric), TensorEq({0, 0.5, 1, 1}));
  EXPECT_THAT(resize(kAlignCorners), TensorEq({0, 1.0 / 3, 2.0 / 3, 1}));
  EXPECT_THAT(resize(kTfHalfPixel), TensorEq({0.25, 0.75, 1, 1}));
  EXPECT_THAT(resize(kHalfPixel, 1), TensorEq({0.5}));
  EXPECT_THAT(resize(kPytorchHalfPixel, 1), TensorEq({0}));
}

TEST(Resize, NearestModesAreExactOnTies) {
  // Output i maps to input position 26 * i / 64, minus 19 / 64 for kHalfPixel. `shift` and `bias`
  // are in units of 1/64.
  for (const auto& [coordinates, shift] : {std::pair{kAsymmetric, 0}, {kHalfPixel, -19}}) {
    for (const auto& [filter, bias] :
         {std::pair{kFloor, 0}, {kCeil, 63}, {kRoundHalfDown, 31}, {kRoundHalfUp, 32}}) {
      std::vector<float> expected(64);
      for (int i = 0; i < 64; ++i) {
        const int source = std::clamp((26 * i + shift + bias) / 64, 0, 25);
        expected[i] = static_cast<float>(source + 1);
      }
      EXPECT_THAT(EvaluateOp(op::Resize{0, 64, 0, filter, coordinates}, {MakeIota({26})}),
                  TensorEq(expected))
          << GetName(filter) << " " << GetName(coordinates);
    }
  }
}

TEST(Resize, AGivenScaleOverridesTheLengths) {
  EXPECT_THAT(EvaluateOp(op::Resize{0, 2, 0.4F, kLinear, kAsymmetric}, {MakeIota({6})}),
              TensorEq({1, 3.5}));
}

TEST(Resize, CubicAndAntialiasedWeights) {
  EXPECT_THAT(EvaluateOp(op::Resize{0, 8, 0, kCubic, kAsymmetric}, {MakeFloats({0, 32, 0, 0})}),
              TensorEq({0, 19, 32, 19, 0, -3, 0, 0}));
  op::Resize shrink{.length = 2, .antialias = true};
  EXPECT_THAT(EvaluateOp(shrink, {MakeFloats({0, 56, 0, 0})}), TensorEq({21, 7}));
  shrink.exclude_outside = true;
  EXPECT_THAT(EvaluateOp(shrink, {MakeFloats({0, 56, 0, 0})}), TensorEq({24, 8}));
}

}  // namespace
}  // namespace catamount::testing
