// The faster algorithms for int8 layers, which are exact only within bounds on the operands.

#include <array>
#include <functional>
#include <limits>

#include "harness.h"
#include "integer_graphs.h"

namespace catamount::testing {
namespace {

template <class T>
Tensor GenerateTensor(const Shape& shape, const std::function<int64_t(int64_t index)>& element) {
  Tensor tensor(DTypeOf<T>(), shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.values<T>()[i] = static_cast<T>(element(i));
  return tensor;
}

/// Returns a pseudorandom number in [0, count).
int64_t HashIndex(int64_t index, int64_t count) { return index * index % 1009 * 7 % 1013 % count; }

/// Adds an IntegerConv with scale 1 and bias 0, whose results are the int32 sums.
Value AddUnscaledConv(TestGraph& g, Value x, const Tensor& weights, const op::Window& window,
                      uint8_t zero_point) {
  const int64_t outputs = weights.shape()[0];
  return g->Add(op::IntegerConv{window},
                {x, g->Constant(weights), g->Constant(MakeFilledTensor({outputs}, 0.0F)),
                 g->Constant(MakeFilledTensor({outputs}, 1.0F)),
                 g->Constant(MakeFilledTensor({weights.shape().back()}, zero_point))});
}

TEST(IntegerWinograd, IsExactWithEveryEpilogue) {
  struct Case {
    Shape input;
    int64_t outputs;
    int64_t padding;
    int64_t groups;
    std::string kernel;
  };
  for (const Case& c : {Case{{2, 15, 19, 70}, 41, 1, 1, "int8 winograd 4x4"},
                        Case{{1, 14, 22, 96}, 64, 0, 2, "int8 winograd 4x4"},
                        Case{{9, 2, 6, 64}, 48, 1, 1, "int8 winograd 2x2"}}) {
    TestGraph g;
    const Value x = AddUint8Input(g, c.input);
    const auto conv = [&] {
      return IntegerConv(g, x, c.outputs, SquareWindow(3, 1, c.padding), c.groups);
    };
    const Value unquantized = conv();
    g.Output(unquantized);
    const Value quantized = g->Add(op::Quantize{}, MakeQuantizationOperands(g, conv(), c.outputs));
    for (const Value residual :
         {unquantized, g->Add(op::Dequantize{}, MakeQuantizationOperands(g, quantized, 1))}) {
      const Value sum =
          g->Add(op::Clamp{-1, 2}, {g->Binary(op::Binary::Kind::kAdd, conv(), residual)});
      g.Output(g->Add(op::Quantize{.reduce_range = true},
                      MakeQuantizationOperands(g, sum, c.outputs, 128)));
    }
    ExpectKernel(g, "haswell", c.kernel);
    EXPECT_TRUE(MatchesReference(g, 0));
  }
}

TEST(IntegerWinograd, DoesNotOverflowAtExtremeValues) {
  constexpr int64_t kSide = 12;
  // The int32 sums of a 4x4 tile can hold 227 channels of the largest weights.
  for (const int64_t channels : {226, 228}) {
    TestGraph g;
    // The two constant samples give the largest sums, and the two checkerboards the largest points.
    const Value x = g.Input(GenerateTensor<uint8_t>({4, kSide, kSide, channels}, [&](int64_t i) {
      const int64_t pixel = i / channels;
      const int64_t sample = pixel / (kSide * kSide);
      const bool is_even_cell = (pixel % 4 < 2) == (pixel / kSide % 4 < 2);
      return (sample < 2 || is_even_cell) == (sample % 2 == 0) ? 255 : 0;
    }));
    const Tensor weights = GenerateTensor<int8_t>(
        {32, 3, 3, channels}, [&](int64_t i) { return i / (9 * channels) % 2 == 0 ? -128 : 127; });
    g.Output(AddUnscaledConv(g, x, weights, SquareWindow(3, 1, 1), 255));
    ExpectKernel(g, "znver5", "fip int8 winograd 4x4", channels == 226);
    EXPECT_TRUE(MatchesReference(g, 0));
  }
}

TEST(ReducedRange, IsExactAtExtremeValues) {
  for (const int64_t channels :
       {132, 136, 140}) {  // Zero, one and two words remain after FIP's groups of three.
    for (const op::Window& window : {SquareWindow(1), SquareWindow(3, 2, 1)}) {
      TestGraph g;
      constexpr float kInfinity = std::numeric_limits<float>::infinity();
      const std::array values = {kInfinity, -kInfinity, std::nanf(""), 1e30F,
                                 128.0F,    127.0F,     63.0F,         1.0F};
      Tensor floats(DType::kFloat32, {2, 5, 7, channels});
      for (int64_t i = 0; i < floats.size(); ++i)
        floats.values<float>()[i] = values[HashIndex(i, 8)];
      const Value x = g->Add(op::Quantize{.reduce_range = true},
                             {g.Input(floats), g->Constant(MakeFilledTensor({1, 1, 1, 1}, 1.0F)),
                              g->Constant(MakeFilledTensor({1, 1, 1, 1}, 0.0F))});
      const Tensor weights = GenerateTensor<int8_t>(
          {150, window[0].size, window[1].size, channels},
          [](int64_t i) { return std::array{64, -64, 64, -64, 0, 17}[HashIndex(i, 6)]; });
      g.Output(AddUnscaledConv(g, x, weights, window, 127));
      ExpectKernel(g, "znver5", "fip int8");
      ExpectKernel(g, "haswell", "acc16x4 int8");
      EXPECT_TRUE(MatchesReference(g, 0));
    }
  }
}

TEST(ReducedRange, IsNotAssumedIfOneOperandExceedsIt) {
  enum Violation : uint8_t { kNone, kWeight, kZeroPoint, kPartOfInput, kPartialWord };
  for (const Violation violation : {kNone, kWeight, kZeroPoint, kPartOfInput, kPartialWord}) {
    TestGraph g;
    const auto add_quantized_input = [&](int64_t channels, bool reduce_range) {
      return g->Add(op::Quantize{.reduce_range = reduce_range},
                    MakeQuantizationOperands(g, g.Input({1, 9, 9, channels}), 1, 128));
    };
    const int64_t channels = violation == kPartialWord ? 130 : 128;
    const Value concatenated =
        g->Add(op::Concat{3}, {add_quantized_input(64, true),
                               add_quantized_input(channels - 64, violation != kPartOfInput)});
    const Value x = g->Add(op::Pool{op::Pool::Kind::kMax, SquareWindow(2)}, {concatenated});
    const Tensor weights = GenerateTensor<int8_t>({128, 2, 2, channels}, [&](int64_t i) {
      return violation == kWeight && i == 12 ? -65 : HashIndex(i, 129) - 64;
    });
    g.Output(
        AddUnscaledConv(g, x, weights, SquareWindow(2, 1, 1), violation == kZeroPoint ? 128 : 127));
    ExpectKernel(g, "znver5", "fip int8", violation == kNone);
    ExpectKernel(g, "haswell", "acc16x4 int8", violation == kNone);
    EXPECT_TRUE(MatchesReference(g, 0));
  }
}

TEST(BoundedPairs, UseInt16AccumulationOnlyIfNoSumSaturates) {
  constexpr std::array kWeights = {127, 1, -128, 0, 64, 64, -1, -127, 127, -128, 0, -64, -64};
  for (const int64_t channels : {3, 36, 133}) {
    for (const int64_t excess : {0, 1}) {
      TestGraph g;
      const Value x = g.Input(GenerateTensor<uint8_t>({1, 5, 7, channels}, [&](int64_t i) {
        return i < 21 * channels || HashIndex(i, 2) == 0 ? 255 : 0;
      }));
      const Tensor weights = GenerateTensor<int8_t>({21, 3, 3, channels}, [&](int64_t i) {
        return kWeights[i % kWeights.size()] + (i == 1 ? excess : 0);
      });
      g.Output(AddUnscaledConv(g, x, weights, SquareWindow(3, 2, 1), 255));
      ExpectKernel(g, "haswell", "acc16x2 int8", excess == 0);
      EXPECT_TRUE(MatchesReference(g, 0));
    }
  }
}

}  // namespace
}  // namespace catamount::testing
