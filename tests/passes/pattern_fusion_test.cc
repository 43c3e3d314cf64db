#include <cmath>
#include <numbers>

#include "fixture.h"

namespace catamount::testing {
namespace {

using enum op::Unary::Kind;

class PatternFusion : public SimplifyTest {
 protected:
  Value Erf(Value x) { return b_.Unary(kErf, x); }
  Value Tanh(Value x) { return b_.Unary(kTanh, x); }
  Value Sqrt(Value x) { return b_.Unary(kSqrt, x); }
  Value Softmax(Value x, int axis = 3) { return b_.Add(op::Softmax{axis}, {x}); }
  Value TransposeMatrices(Value x) { return b_.Transpose(x, {0, 1, 3, 2}); }

  Value x_ = Input({n_, 2, h_, 4});
};

TEST_F(PatternFusion, Gelu) {
  const Value gate = Add(Erf(Div(x_, std::numbers::sqrt2)), 1.0);
  EXPECT_EQ(SimplifyToText(Mul(Mul(x_, gate), 0.5)), "gelu(x)");
  EXPECT_EQ(SimplifyToText(Mul(gate, Mul(b_.Scalar(0.5), x_))), "gelu(x)");
  EXPECT_EQ(SimplifyToText(Mul(x_, Mul(gate, 0.5))), "gelu(x)");
  const Value erfc = Sub(b_.Scalar(1), Erf(Mul(Mul(x_, -1.0), std::sqrt(0.5))));
  EXPECT_EQ(SimplifyToText(Mul(Mul(x_, 0.5), erfc)), "gelu(x)");
  const Value direct_erfc = b_.Unary(kErfc, Mul(Mul(x_, -1.0), std::sqrt(0.5)));
  EXPECT_EQ(SimplifyToText(Mul(Mul(x_, 0.5), direct_erfc)), "gelu(x)");
  EXPECT_EQ(SimplifyToText(Mul(x_, Add(Erf(Mul(x_, 0.7)), 1.0))), "mul(x, add(erf(mul(x))))");
}

TEST_F(PatternFusion, TanhGelu) {
  const auto gelu = [&](Value inner) {
    return Mul(Mul(x_, 0.5), Add(Tanh(Mul(inner, 0.7978845608)), 1.0));
  };
  EXPECT_EQ(SimplifyToText(gelu(Add(x_, Mul(Pow(x_, 3.0), 0.044715)))), "gelu_tanh(x)");
  EXPECT_EQ(SimplifyToText(gelu(Add(Mul(Mul(x_, Mul(x_, x_)), 0.044715), x_))), "gelu_tanh(x)");
  EXPECT_EQ(SimplifyToText(gelu(Mul(x_, Add(Mul(Mul(x_, 0.044715), x_), 1.0)))), "gelu_tanh(x)");
  EXPECT_EQ(SimplifyToText(gelu(x_)), "mul(mul(x), add(tanh(mul(x))))");
}

TEST_F(PatternFusion, SiluAndHardSwish) {
  const Value y = Mul(Dense(x_, 4), 2.0);
  EXPECT_EQ(SimplifyToText(Mul(Sigmoid(y), y)), "silu(dense(x))");
  EXPECT_EQ(SimplifyToText(Mul(x_, Sigmoid(Mul(x_, 1.702)))), "mul(x, sigmoid(mul(x)))");
  const Value relu6 = b_.Add(op::Clamp{0, 6}, {Add(x_, 3.0)});
  EXPECT_EQ(SimplifyToText(Div(Mul(x_, relu6), 6.0)), "hard_swish(x)");
  EXPECT_EQ(SimplifyToText(Mul(Div(relu6, 6.0), x_)), "hard_swish(x)");
  const auto gate = [&](double slope) {
    return b_.Add(op::Clamp{0, 1}, {Add(Mul(x_, slope), 0.5)});
  };
  EXPECT_EQ(SimplifyToText(Mul(x_, gate(1.0 / 6))), "hard_swish(x)");
  EXPECT_EQ(SimplifyToText(Mul(x_, gate(0.2))), "mul(x, clamp(add(mul(x))))");
}

TEST_F(PatternFusion, LayerNorm) {
  const Value mean = Mean(x_, {3});
  const auto stddev = [&](int axis) {
    return Sqrt(Add(Mean(Pow(Sub(x_, mean), 2.0), {axis}), 0.01));
  };
  const Value normal = Div(Sub(x_, mean), stddev(3));
  EXPECT_EQ(SimplifyToText(Dense(Add(Mul(Weights({4}), normal), Weights({4})), 3)),
            "dense(normalize(x))");
  const Value inverse = Div(b_.Scalar(1), stddev(3));
  EXPECT_EQ(SimplifyToText(Mul(inverse, Sub(x_, mean))), "normalize(x)");
  const Value k = Mul(inverse, Weights({4}));
  EXPECT_EQ(SimplifyToText(Add(Mul(x_, k), Sub(Weights({4}), Mul(mean, k)))),
            "add(mul(normalize(x)))");
  EXPECT_EQ(SimplifyToText(Add(Add(Mul(Mul(mean, -1.0), k), Weights({4})), Mul(k, x_))),
            "add(mul(normalize(x)))");
  EXPECT_EQ(SimplifyToText(Div(Sub(x_, mean), stddev(2))).find("normalize"), std::string::npos);
}

TEST_F(PatternFusion, LayerNormFromMoments) {
  const Value mean = Mean(x_, {3});
  const Value centered = Sub(x_, mean);
  const auto normalized = [&](Value d, Value mean_of_d) {
    const Value variance = Relu(Sub(Mean(Mul(d, d), {3}), Mul(mean_of_d, mean_of_d)));
    return Mul(centered, Mul(Div(b_.Scalar(1), Sqrt(Add(variance, 0.01))), Weights({4})));
  };
  EXPECT_EQ(SimplifyToText(normalized(x_, mean)), "mul(normalize(x))");
  EXPECT_EQ(SimplifyToText(normalized(centered, Mean(centered, {3}))), "mul(normalize(x))");
  EXPECT_EQ(SimplifyToText(normalized(centered, mean)).find("normalize"), std::string::npos);
}

TEST_F(PatternFusion, PRelu) {
  const Value slopes = Weights({4});
  EXPECT_EQ(SimplifyToText(Add(Relu(x_), Mul(slopes, Relu(Mul(x_, -1.0))))), "prelu(x)");
  EXPECT_EQ(SimplifyToText(Add(Mul(Mul(Sub(x_, b_.Unary(kAbs, x_)), slopes), 0.5), Relu(x_))),
            "prelu(x)");
  EXPECT_EQ(SimplifyToText(Add(Relu(x_), Mul(slopes, Relu(Mul(x_, -2.0))))).find("prelu"),
            std::string::npos);
}

TEST_F(PatternFusion, DenseOfMergedRows) {
  const Value rows = Dense(b_.Reshape(x_, {n_ * 2 * h_, 4}), 6);
  EXPECT_EQ(SimplifyToText(b_.Reshape(rows, {n_, 2, h_, 6})), "dense(x)");
  EXPECT_EQ(SimplifyToText(b_.Reshape(rows, {n_, 2, h_, 2, 3})), "reshape(dense(reshape(x)))");
}

TEST_F(PatternFusion, LogSoftmax) {
  const auto decomposed = [&](int peak_axis, int sum_axis) {
    const Value shifted = Sub(x_, b_.Add(op::Reduce{op::Reduce::Kind::kMax, {peak_axis}}, {x_}));
    const Value powers = b_.Unary(op::Unary::Kind::kExp, shifted);
    const Value sum = b_.Add(op::Reduce{op::Reduce::Kind::kSum, {sum_axis}}, {powers});
    return Sub(shifted, b_.Unary(op::Unary::Kind::kLog, sum));
  };
  EXPECT_EQ(SimplifyToText(decomposed(3, 3)), "softmax(x)");
  EXPECT_EQ(SimplifyToText(decomposed(3, 1)).find("softmax"), std::string::npos);
}

TEST_F(PatternFusion, AttentionWithKeysFirst) {
  const Value keys = b_.Transpose(Input({n_, w_, 2, 4}), {0, 2, 1, 3});
  const Value scores = TransposeMatrices(MatMul(keys, TransposeMatrices(x_)));
  EXPECT_EQ(SimplifyToText(MatMul(Softmax(scores), Input({n_, 2, w_, 3}))),
            "attention(x, transpose(y), z)");
  EXPECT_EQ(SimplifyToText(TransposeMatrices(MatMul(x_, TransposeMatrices(x_)))),
            "transpose(matmul(x, transpose(x)))");
}

TEST_F(PatternFusion, Attention) {
  const Value k = Input({n_, 2, w_, 4});
  const Value v = Input({n_, 2, w_, 3});
  const Value scores = MatMul(x_, TransposeMatrices(k));
  EXPECT_EQ(SimplifyToText(MatMul(Softmax(Div(scores, 2.0)), v)), "attention(x, y, z)");
  EXPECT_EQ(
      SimplifyToText(MatMul(Softmax(MatMul(Mul(x_, 0.5), TransposeMatrices(Mul(k, 0.7)))), v)),
      "attention(x, y, z)");
  EXPECT_EQ(SimplifyToText(MatMul(Softmax(Add(Input({h_, w_}), Mul(scores, 0.5))), v)),
            "attention(x, y, z, reshape(u))");

  EXPECT_EQ(SimplifyToText(MatMul(Softmax(scores, 2), v)),
            "matmul(softmax(matmul(x, transpose(y))), z)");
  const Value weights = Softmax(scores);
  EXPECT_EQ(SimplifyToText({MatMul(weights, v), weights}).find("attention"), std::string::npos);
  EXPECT_EQ(SimplifyToText(MatMul(weights, b_.Slice(v, 1, 0, 1))).find("attention"),
            std::string::npos);
}

TEST_F(PatternFusion, AttentionReadsViewsOfOneProjection) {
  const Value heads =
      b_.Transpose(b_.Reshape(Dense(Input({n_, h_, 5}), 24), {n_, h_, 3, 2, 4}), {2, 0, 3, 1, 4});
  const auto slice_qkv = [&](int i) {
    return b_.Reshape(b_.Slice(heads, 0, i, 1), {n_, 2, h_, 4});
  };
  const Value keys = b_.Reshape(b_.Transpose(b_.Reshape(slice_qkv(1), {n_ * 2, h_, 4}), {0, 2, 1}),
                                {n_, 2, 4, h_});
  EXPECT_EQ(
      SimplifyToText(MatMul(Softmax(MatMul(Mul(slice_qkv(0), 0.7), Mul(keys, 0.7))), slice_qkv(2))),
      fmt::format("attention({0}, {0}, {0})", "transpose(reshape(slice(reshape(dense(y)))))"));
}

}  // namespace
}  // namespace catamount::testing
