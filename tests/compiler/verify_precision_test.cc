// Verification of half and int8 models, whose correct results differ from the reference's.
#include "base/numeric.h"
#include "catamount/verify.h"
#include "compiler/reference_comparison.h"
#include "support/errors.h"
#include "support/fake_backend.h"

namespace catamount::testing {
namespace {

using ::testing::Contains;
using ::testing::FieldsAre;
using Kind = op::Binary::Kind;

constexpr int64_t kWidth = 64;

Value AddQuantize(Builder& b, Value x, double scale) {
  return b.Add(op::Quantize{},
               {x, b.ExpandToRank(b.Scalar(scale), 2), b.ExpandToRank(b.Scalar(128), 2)});
}

Value AddIntegerLayer(Builder& b, Value x, uint64_t seed) {
  const auto filled = [&](double value, DType dtype) {
    Tensor tensor(DType::kFloat32, {kWidth});
    std::ranges::fill(tensor.values<float>(), value);
    return b.Constant(tensor.ConvertedTo(dtype));
  };
  return b.Add(
      op::IntegerDense{},
      {x, b.Constant(MakeRandomTensor(DType::kInt8, {kWidth, kWidth}, seed)),
       filled(0.1, DType::kFloat32), filled(5e-5, DType::kFloat32), filled(128, DType::kUint8)});
}

Value AddFloatLayer(Builder& b, Value x, op::Precision precision) {
  return b.Add(op::Dense{precision},
               {x, b.Constant(MakeRandomTensor(DType::kFloat32, {kWidth, kWidth}, 1, 0.125)),
                b.Constant(MakeRandomTensor(DType::kFloat32, {kWidth}, 2, 0.1))});
}

class VerifyPrecisionTest : public ::testing::Test {
 protected:
  /// Verifies the layers "f32" and "half", and then "int8 0" to "int8 3", each after a Quantize.
  Verification RunVerification() {
    Graph graph;
    Builder b(graph);
    Value x = b.Input("x", {DType::kFloat32, {32, kWidth}});
    for (const auto precision : {op::Precision::kFloat32, op::Precision::kHalf}) {
      b.set_name(std::string(GetName(precision)));
      x = AddFloatLayer(b, x, precision);
    }
    for (int i = 0; i < 4; ++i) {
      b.set_name(fmt::format("quantize {}", i));
      x = AddQuantize(b, x, 1.0 / 30);
      b.set_name(fmt::format("int8 {}", i));
      x = AddIntegerLayer(b, x, i);
    }
    b.Output("y", x);
    const Model model = MakeModel(MakeArtifact(std::move(graph)), backend);
    return Verify(model, model.SampleInputs());
  }

  std::string FindFailingLayer() {
    return RunVerification().first_difference.value_or(Deviation()).name;
  }

  std::shared_ptr<FakeBackend> backend = std::make_shared<FakeBackend>();
};

TEST_F(VerifyPrecisionTest, AcceptsRoundingThatChangesQuantizedValues) {
  backend->gains = {{"f32", 1 + 1e-5}, {"half", 1.002}, {"int8 1", 1 + 1e-6}};
  const Verification verification = RunVerification();
  EXPECT_FALSE(verification.first_difference);
  EXPECT_GT(verification.outputs[0].error, 1e-3);
  EXPECT_THAT(verification.layers, Contains(FieldsAre("half", "dense+quantize", "half",
                                                      ::testing::Gt(0), ::testing::Lt(0.01))));
  EXPECT_THAT(verification.layers, Contains(FieldsAre("int8 3", "integer_dense", "int8", 0, 0)));
}

TEST_F(VerifyPrecisionTest, UsesTheLimitOfEachLayersPrecision) {
  const std::map<std::string, double> faults = {
      {"f32", 1.002}, {"half", 1.03}, {"int8 0", 1.02}, {"int8 2", 1.02}, {"int8 3", 1 + 1e-6}};
  for (const auto& [layer, gain] : faults) {
    backend->gains = {{"half", 1.002}};
    backend->gains[layer] = gain;
    EXPECT_EQ(FindFailingLayer(), layer);
  }
}

TEST_F(VerifyPrecisionTest, FindsAnErrorThatOccursOnlyWhenLayersAreFused) {
  for (const char* layer : {"half", "int8 1", "int8 3"}) {
    backend->wrong_when_fused = layer;
    EXPECT_EQ(FindFailingLayer(), layer);
  }
}

TEST(CompareWithReference, AQuantizeMayCrossARoundingBoundaryButNotTruncate) {
  Graph graph;
  Builder b(graph);
  b.Output("q", AddQuantize(b, b.Input("x", {DType::kFloat32, {1, 10'000}}), 1));
  Tensor x = MakeRandomTensor(DType::kFloat32, {1, 10'000}, 0, 30);
  x.values<float>()[0] = 10.499F;
  x.values<float>()[1] = std::numeric_limits<float>::quiet_NaN();
  const auto passes = [&](const auto& change) {
    Tensor q = Interpret(graph, std::span(&x, 1))[0];
    change(q.values<uint8_t>());
    return CompareWithReference(graph, std::span(&x, 1), std::span(&q, 1), 1e-4).passed();
  };
  EXPECT_TRUE(passes([](auto q) { q[0] += 1; }));
  EXPECT_FALSE(passes([](auto q) { q[0] += 2; }));
  EXPECT_FALSE(passes([&](auto q) {
    for (size_t i = 2; i < q.size(); ++i) q[i] = static_cast<uint8_t>(x.values<float>()[i] + 128);
  }));
}

TEST(CompareWithReference, AHalfLayerWithCancellationMayHaveBfloat16Error) {
  Graph graph;
  Builder b(graph);
  const Value x = b.Input("x", {DType::kFloat32, {100, 2}});
  Tensor weights(DType::kFloat32, {1, 2});
  std::ranges::copy(std::array{1.0F, -1.0F}, weights.values<float>().begin());
  b.Output("y", b.Add(op::Dense{op::Precision::kHalf},
                      {b.Binary(Kind::kAdd, x, 20.0), b.Constant(weights),
                       b.Constant(Tensor::Zeros(DType::kFloat32, {1}))}));
  const Tensor input = MakeRandomTensor(DType::kFloat32, {100, 2}, 0);
  const auto passes = [&](float gain) {
    Tensor y = Interpret(graph, std::span(&input, 1))[0];
    for (float& value : y.values<float>()) value *= gain;
    return CompareWithReference(graph, std::span(&input, 1), std::span(&y, 1), 1e-4).passed();
  };
  // Around 20, bfloat16's spacing is 1/8, so its error is 3.6% of the difference.
  EXPECT_TRUE(passes(1.04F));
  EXPECT_FALSE(passes(1.2F));
}

}  // namespace
}  // namespace catamount::testing
