// Folding scales, shifts, padding and strides into layers.

#include "fixture.h"

namespace catamount::testing {
namespace {

using enum op::Pool::Kind;

class LayerFolding : public SimplifyTest {
 protected:
  Value Affine(Value x) { return Add(Mul(x, Weights({4})), Weights({4})); }
  Value Pad(Value x, const Dim& before, const Dim& after, double fill = 0) {
    return b_.Add(op::Pad{.before = {0, before, 0, 0}, .after = {0, after, 1, 0}, .value = fill},
                  {x});
  }
  Value Pool(op::Pool::Kind kind, Value x, const op::WindowAxis& axis, bool ceil_mode = false) {
    return b_.Add(op::Pool{kind, {axis, axis}, ceil_mode}, {x});
  }

  Value x_ = Input({n_, h_, w_, 4});
  op::WindowAxis padded_{3, 1, 1, 1, 1};
};

TEST_F(LayerFolding, FoldsAffineIntoProducer) {
  EXPECT_EQ(SimplifyToText(Affine(Sub(Conv(x_, 4, padded_, 2), Weights({4})))), "conv(x)");
  EXPECT_EQ(SimplifyToText(Mul(Affine(Dense(x_, 4)), 3.0)), "dense(x)");
  EXPECT_EQ(SimplifyToText(Affine(b_.Reshape(Dense(x_, 4), {n_, h_ * w_, 4}))),
            "reshape(dense(x))");
}

TEST_F(LayerFolding, KeepsSharedSpatialOrInfiniteScales) {
  const Value y = Conv(x_, 4);
  EXPECT_EQ(SimplifyToText({y, Mul(y, 2.0)}), "conv(x); mul(conv(x))");
  EXPECT_EQ(SimplifyToText(Mul(y, kInfinity)), "mul(conv(x))");
  EXPECT_EQ(SimplifyToText(Mul(Conv(Input({1, 4, 4, 4}), 4), Weights({4, 1}))), "mul(conv(y))");
  EXPECT_EQ(SimplifyToText(Mul(Conv(x_, 1), Weights({4}))), "mul(conv(x))");
}

TEST_F(LayerFolding, FoldsAffineThroughConcat) {
  EXPECT_EQ(SimplifyToText(Affine(b_.Add(op::Concat{3}, {Conv(x_, 1), Dense(x_, 3)}))),
            "concat(conv(x), dense(x))");
  EXPECT_EQ(SimplifyToText(Affine(b_.Add(op::Concat{3}, {Conv(x_, 1), Relu(Dense(x_, 3))}))),
            "add(mul(concat(conv(x), clamp(dense(x)))))");
}

TEST_F(LayerFolding, HoistsStrideOf1x1Conv) {
  const op::WindowAxis strided{1, 2};
  const Value block = Relu(Add(Conv(Relu(Conv(x_, 4, padded_)), 4), x_));
  const std::string subsampled = "conv(clamp(add(conv(clamp(conv(x))), slice(slice(x)))))";
  EXPECT_EQ(SimplifyToText({Conv(block, 2, strided), Conv(block, 3, strided)}),
            subsampled + "; " + subsampled);
  EXPECT_EQ(GetFirstOutput().input(0), simplified_.outputs()[1]->input(0).input(0));

  const std::string unchanged = "conv(clamp(add(conv(clamp(conv(x))), x)))";
  EXPECT_EQ(SimplifyToText({Conv(block, 2, strided), Conv(block, 3, {1, 3})}),
            unchanged + "; " + unchanged);
  EXPECT_EQ(SimplifyToText(Conv(block, 2, {1, 2, 1, 1, 0})), unchanged);
  EXPECT_EQ(SimplifyToText(Conv(Relu(x_), 2, strided)), "conv(clamp(x))");
}

TEST_F(LayerFolding, MergesConsecutiveAffines) {
  EXPECT_EQ(SimplifyToText(Affine(Affine(Affine(x_)))), "add(mul(x))");
  const Value y = Mul(x_, 2.0);
  EXPECT_EQ(SimplifyToText({y, Mul(y, 3.0)}), "mul(x); mul(mul(x))");
}

TEST_F(LayerFolding, FoldsAffineIntoConsumer) {
  const Value y = Affine(x_);
  EXPECT_EQ(SimplifyToText({Dense(y, 3), Conv(y, 6, {2, 2}, 2)}), "dense(x); conv(x)");
  EXPECT_EQ(SimplifyToText(Conv(Mul(x_, Weights({4})), 4, padded_, 4)), "conv(x)");
  EXPECT_EQ(SimplifyToText(Conv(y, 4, padded_)), "conv(add(mul(x)))");
  EXPECT_EQ(SimplifyToText({Dense(y, 3), y}), "dense(add(mul(x))); add(mul(x))");
}

TEST_F(LayerFolding, FoldsAffineThroughMeansAndViews) {
  const Value y = Affine(x_);
  EXPECT_EQ(SimplifyToText(Dense(b_.Reshape(Mean(y, {1, 2}), {n_, 4}), 3)),
            "dense(reshape(reduce(x)))");
  EXPECT_EQ(SimplifyToText({Conv(Pool(kMean, y, {2, 2}, true), 3), Dense(b_.Slice(y, 1, 0, 1), 3)}),
            "conv(pool(x)); dense(slice(x))");
  EXPECT_EQ(SimplifyToText(Conv(Pool(kPaddedMean, y, padded_), 3)), "conv(pool(add(mul(x))))");
  EXPECT_EQ(SimplifyToText(Conv(Pool(kMax, y, {2, 2}), 3)), "conv(pool(add(mul(x))))");
  EXPECT_EQ(SimplifyToText(Dense(b_.Reshape(y, {n_ * h_ * w_ * 2, 2}), 3)),
            "dense(reshape(add(mul(x))))");
  const Value image = Div(Input({n_, 3, h_, w_}), Weights({3, 1, 1}));
  EXPECT_EQ(SimplifyToText(Conv(b_.ToChannelsLast(image), 2, padded_)), "conv(transpose(y))");
}

TEST_F(LayerFolding, MovesScaleToSmallerOperand) {
  const Value gated = Mul(x_, Sigmoid(Mean(x_, {1, 2})));
  EXPECT_EQ(SimplifyToText(Mul(Mul(gated, 2.0), 0.2)), "mul(x, mul(sigmoid(reduce(x))))");
  EXPECT_EQ(SimplifyToText(Mul(Mul(x_, Relu(x_)), 2.0)), "mul(mul(x, clamp(x)))");
}

TEST_F(LayerFolding, FoldsZeroPadIntoConv) {
  const Dim same = Max(CeilDiv(h_, 2) * 2 + 1 - h_, 0);
  EXPECT_EQ(SimplifyToText(Conv(Pad(x_, FloorDiv(same, 2), same - FloorDiv(same, 2)), 2, {3, 2})),
            "conv(x)");
  const Value image = b_.Add(op::Pad{{0, 0, 1, 2}, {0, 0, 3, 0}}, {Input({n_, 3, h_, w_})});
  EXPECT_EQ(SimplifyToText(Conv(b_.ToChannelsLast(image), 2, padded_)), "conv(transpose(y))");
}

TEST_F(LayerFolding, KeepsOtherPadsBeforeConv) {
  for (const Value y :
       {Pad(x_, 1, 1, 0.5), Pad(x_, -1, 1), Pad(x_, h_ - 5, 1),
        b_.Add(op::Pad{{0, 0, 0, 1}, {0, 0, 0, 0}}, {x_}),
        b_.Add(op::Pad{{0, 1, 1, 0}, {0, 1, 1, 0}, op::Pad::Mode::kReflect}, {x_})}) {
    EXPECT_EQ(SimplifyToText(Conv(y, 2, padded_)), "conv(pad(x))");
  }
}

TEST_F(LayerFolding, FoldsZeroPadIntoMeanPool) {
  EXPECT_EQ(SimplifyToText(Pool(kMean, Pad(x_, 1, 2), {3, 2})), "pool(x)");
  EXPECT_EQ(SimplifyToText(Pool(kPaddedMean, Pad(x_, 1, 2), padded_)), "pool(x)");
  EXPECT_EQ(SimplifyToText(Pool(kMean, Pad(x_, 1, 2), padded_)), "pool(pad(x))");
  EXPECT_EQ(SimplifyToText(Pool(kMean, Pad(x_, 0, 2), {2, 2}, true)), "pool(pad(x))");
}

TEST_F(LayerFolding, FoldsPadIntoMaxPoolIfFillIsIgnored) {
  EXPECT_EQ(SimplifyToText(Pool(kMax, Pad(x_, 1, 1, -kInfinity), {3, 2})), "pool(x)");
  EXPECT_EQ(SimplifyToText(Pool(kMax, Pad(Relu(x_), 1, 1), {3, 2})), "pool(clamp(x))");
  EXPECT_EQ(SimplifyToText(Pool(kMax, Pad(Relu(x_), 3, 1), {3, 2})), "pool(pad(clamp(x)))");
  EXPECT_EQ(SimplifyToText(Pool(kMax, Pad(x_, 1, 1), {3, 2})), "pool(pad(x))");
}

TEST_F(LayerFolding, ReplacesGlobalPoolWithReduce) {
  const Value y = Input({n_, 3, 3, 2});
  EXPECT_EQ(SimplifyToText({Pool(kMax, y, {3}), Pool(kMean, y, {3, 2}, true)}),
            "reduce(y); reduce(y)");
  EXPECT_EQ(SimplifyToText({Pool(kMax, y, {2, 2}), Pool(kMean, y, padded_)}), "pool(y); pool(y)");
}

TEST_F(LayerFolding, ConvTransposeBecomesConvAndShuffle) {
  const op::WindowAxis axis{4, 2, 1, 1, 1};
  const Value y = b_.Add(op::ConvTranspose{{axis, axis}, 1, {0, 0}},
                         {Mul(x_, Weights({4})), Weights({4, 4, 4, 4}), Weights({4})});
  EXPECT_EQ(SimplifyToText(Relu(Affine(y))),
            "slice(slice(reshape(transpose(reshape(clamp(conv(x)))))))");
  EXPECT_EQ(SimplifyToText({y, Relu(y)}).find("clamp(conv"), std::string::npos);
}

TEST_F(LayerFolding, EveryConvTransposeIsLowered) {
  const Value line = Input({n_, h_, 4});
  int64_t case_index = 0;
  for (const int64_t size : {1, 2, 3}) {
    for (const int64_t stride : {1, 2, 3}) {
      for (const int64_t dilation : {1, 2, 4}) {
        ++case_index;
        const int64_t groups = 1 + case_index % 2;
        const op::WindowAxis axis{size, stride, dilation, case_index % 4,
                                  case_index % 5 == 0 ? 2 : 0};
        const Value flat = b_.Add(op::ConvTranspose{{axis}, groups, {2 + case_index % 3}},
                                  {line, Weights({6, size, 4 / groups}), Weights({6})});
        const Value plane = b_.Add(op::ConvTranspose{{{3, 2, 1, 1, 0}, axis}, groups, {0, 1}},
                                   {x_, Weights({6, 3, size, 4 / groups}), Weights({6})});
        EXPECT_EQ(SimplifyToText({flat, plane}).find("conv_transpose"), std::string::npos);
      }
    }
  }
}

}  // namespace
}  // namespace catamount::testing
