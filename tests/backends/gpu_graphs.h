// Graphs that together cover every GPU kernel.
#pragma once

#include <limits>

#include "integer_graphs.h"

namespace catamount::testing {

struct LayerCase {
  Shape input;
  int64_t outputs;
  op::Window window;
  int64_t groups = 1;
};

/// Together they cover every tile size, with and without partial tiles and split-K.
inline std::vector<LayerCase> GetLayerCases() {
  return {{{2, 7, 5, 33}, 65, SquareWindow(1)},
          {{1, 3, 3, 2304}, 24, SquareWindow(1)},
          {{2, 23, 19, 3}, 32, SquareWindow(7, 2, 3)},
          {{2, 22, 20, 3}, 32, SquareWindow(7, 2, 3)},  // These two merge adjacent pixels.
          {{1, 32, 48, 3}, 24, SquareWindow(16, 16)},
          {{1, 9, 9, 128}, 136, SquareWindow(3, 1, 1)},
          {{1, 9, 9, 36}, 42, SquareWindow(3, 2, 2, 2), 6},
          {{3, 20, 20, 64}, 512, SquareWindow(1), 2}};
}

/// Each layer ends in a residual and a ReLU, which libraries can fuse, and a second one follows.
inline void BuildFloatLayers(TestGraph& g, op::Precision precision) {
  g.set_precision(precision);
  for (const LayerCase& c : GetLayerCases()) {
    const Value x = g.Input(c.input);
    const auto conv = [&] { return g.Conv(x, c.outputs, c.window, c.groups); };
    const Value residual = g->Unary(op::Unary::Kind::kGelu, conv());
    g.Output(
        g.Dense(g->Add(op::Clamp{}, {g->Binary(op::Binary::Kind::kAdd, conv(), residual)}), 8));
  }
}

inline void BuildIntegerLayers(TestGraph& g) {
  for (const LayerCase& c : GetLayerCases()) {
    const Value sums = IntegerConv(g, AddUint8Input(g, c.input), c.outputs, c.window, c.groups);
    g.Output(g->Add(op::Quantize{}, MakeQuantizationOperands(g, sums, c.outputs)));
  }
}

/// A transformer's block, whose tensors all stay in fp16.
inline void BuildHalfAttention(TestGraph& g) {
  g.set_precision(op::Precision::kHalf);
  const Value x = g.Dense(g.Input({2, 37, 20}), 48);
  const Value normal = g->Add(op::Normalize{{2}}, {x});
  const auto heads = [&] {
    return g->Transpose(g->Reshape(g.Dense(normal, 48), {2, 37, 3, 16}), {0, 2, 1, 3});
  };
  const Value mixed =
      g->Add(op::Attention{0.25F}, {heads(), heads(), heads(), g.RandomConstant({1, 3, 37, 37})});
  const Value joined = g->Reshape(g->Transpose(mixed, {0, 2, 1, 3}), {2, 37, 48});
  g.Output(g.Dense(g->Binary(op::Binary::Kind::kAdd, g.Dense(joined, 48), x), 10));
}

/// Heads of ragged sizes, over one tile of keys and several. One mask hides the first tiles.
inline void BuildAttentionSizes(TestGraph& g) {
  g.set_precision(op::Precision::kHalf);
  for (const auto& [query_count, key_count, depth, width] :
       {std::tuple{197, 197, 64, 64}, {5, 300, 20, 7}, {130, 3, 128, 40}}) {
    const auto project = [&](int64_t row_count, int64_t column_count) {
      return g.Dense(g.Input({2, row_count, 16}), column_count);
    };
    std::vector operands = {project(query_count, depth), project(key_count, depth),
                            project(key_count, width)};
    if (key_count == 300) {
      Tensor mask = MakeFilledTensor({1, 1, key_count}, 0.0F);
      std::fill_n(mask.values<float>().begin(), 150, -std::numeric_limits<float>::infinity());
      operands.push_back(g->Constant(mask));
    }
    g.Output(g.Dense(g->Add(op::Attention{0.1F}, operands), 8));
  }
}

/// Depthwise layers and pools, at sizes that cover each of their tiles.
inline void BuildHalfWindows(TestGraph& g) {
  g.set_precision(op::Precision::kHalf);
  for (const auto& [shape, window] : {std::pair{Shape{2, 11, 29, 8}, SquareWindow(3, 1, 1)},
                                      {Shape{1, 5, 17, 8}, SquareWindow(7, 1, 3)},
                                      {Shape{1, 6, 31, 8}, SquareWindow(5, 2, 2)}}) {
    const Value x = g.Dense(g.Input(shape), 48);
    g.Output(g.Dense(g.Conv(x, 48, window, 48), 8));
    const auto kind = window[0].size == 3 ? op::Pool::Kind::kMax : op::Pool::Kind::kMean;
    g.Output(g->Add(op::Pool{kind, window}, {x}));
  }
}

/// Reductions of fp16 tensors whose lines are within a warp, cached in registers, and longer.
inline void BuildHalfReductions(TestGraph& g) {
  g.set_precision(op::Precision::kHalf);
  const Value x = g.Dense(g.Input({1, 47, 45, 8}), 24);
  for (const Axes& axes : {Axes{3}, Axes{1, 2}, Axes{1, 2, 3}}) {
    g.Output(g.Dense(g->Add(op::Normalize{axes}, {x}), 8));
  }
}

/// The operators and types that the CPU's kernels leave to the interpreter.
inline void BuildGpuOnlyLayers(TestGraph& g) {
  const Value x = g.Input({2, 5, 6, 7, 8});
  const Value mask = g->Binary(op::Binary::Kind::kLess, x, g.Input({1, 5, 1, 7, 8}));
  g.Output(mask);
  g.Output(g->Select(
      mask, x,
      g->Cast(g->Cast(g->Binary(op::Binary::Kind::kMul, x, 99), DType::kInt8), DType::kFloat32)));
  g.Output(g->Add(op::ArgReduce{4}, {x}));
  g.Output(g->Add(op::ArgReduce{1, false, true}, {g->Unary(op::Unary::Kind::kRound, x)}));
  g.Output(g->Add(op::Reduce{op::Reduce::Kind::kProduct, {2}}, {x}));
  const op::Window cube(3, {3, 2, 1, 1, 1});
  g.Output(g->Add(op::Conv{cube}, {x, g.Input({9, 3, 3, 3, 8}), g.RandomConstant({9})}));
  g.Output(g->Add(op::Pool{op::Pool::Kind::kMean, cube}, {x}));
}

}  // namespace catamount::testing
