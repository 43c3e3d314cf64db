#include "graphs.h"

#include "graph/custom_operators.h"

namespace catamount::testing {

Graph BuildConvNet(const Dim& batch, const Dim& height, const Dim& width, int64_t classes) {
  Graph graph;
  Builder b(graph);
  Value x = b.ToChannelsLast(b.Input("x", MakeFloatType({batch, 3, height, width})));
  b.set_name("conv");
  x = b.Add(op::Conv{op::Window(2, {.size = 3})},
            {x, b.Constant(MakeNoise({classes, 3, 3, 3}, 1)), b.Constant(MakeNoise({classes}, 2))});
  b.set_name("relu");
  x = b.Add(op::Clamp{}, {x});
  b.set_name("mean");
  b.Output("y",
           b.Reshape(b.Add(op::Reduce{op::Reduce::Kind::kMean, {1, 2}}, {x}), {batch, classes}));
  return graph;
}

Graph BuildEveryOperatorGraph() {
  const Dim n = Dim::Symbol("n");
  const Dim h = Dim::Symbol("h");
  Graph graph;
  Builder b(graph);
  const Value x = b.Input("x", MakeFloatType({n, h, 6, 4}));
  const auto emit = [&](Op op, std::vector<Value> operands) {
    b.set_name(std::string(GetName(op)));
    const Value result = b.Add(std::move(op), std::move(operands));
    b.Output(fmt::format("y{}", graph.outputs().size()), result);
    return result;
  };
  const Value bias = b.Constant(MakeNoise({4}));
  const Value filters = b.Constant(MakeNoise({4, 3, 2, 2}));
  const op::Window window = {{3, 2, 1, Max(h, 4) - h, FloorDiv(h, 3) + 1}, {2, 1, 2, 1, 0}};

  emit(op::Sizes{{n * h - 3, FloorDiv(h, n), 7}}, {});
  emit(op::Iota{CeilDiv(h, 2)}, {});
  emit(op::Unary{op::Unary::Kind::kGeluTanh}, {x});
  const Value clamped = emit(op::Clamp{-0.0F}, {x});
  const Value less = emit(op::Binary{op::Binary::Kind::kLess}, {x, clamped});
  emit(op::Select{}, {less, x, clamped});
  emit(op::Cast{DType::kInt8}, {x});
  emit(op::RoundFloat{}, {x});
  emit(op::Reshape{{n * h, 24}}, {x});
  const Value transposed = emit(op::Transpose{{0, 1, 3, 2}}, {x});
  emit(op::Broadcast{{h, 4}}, {b.ExpandToRank(bias, 2)});
  emit(op::Slice{1, h - 1, h, -1}, {x});
  emit(op::Concat{2}, {x, clamped, x});
  emit(op::Gather{3}, {x, b.Constant(Tensor::Of<int64_t>({2}, {-1, 0}))});
  emit(op::Pad{{0, h, 1, 0}, {0, 0, -1, 0}, op::Pad::Mode::kConstant, 0.1}, {x});
  emit(op::Conv{window, 2}, {x, filters, bias});
  emit(op::ConvTranspose{{{3, 2}, {2, 2}}, 2, {1, 0}}, {x, filters, bias});
  emit(op::Dense{}, {x, b.Constant(MakeNoise({4, 4})), bias});
  const Value scale = b.ExpandToRank(b.Scalar(0.02), 4);
  const Value zero_point = b.ExpandToRank(b.Scalar(100), 4);
  const Value quantized = emit(op::Quantize{}, {x, scale, zero_point});
  emit(op::Dequantize{},
       {emit(op::Quantize{DType::kInt8}, {x, scale, zero_point}), scale, zero_point});
  const auto integers = [&](DType dtype, const Shape& shape) {
    return b.Constant(MakeRandomTensor(dtype, shape, 1));
  };
  const Value zero_points = integers(DType::kUint8, {4});
  emit(op::IntegerConv{window, 2},
       {quantized, integers(DType::kInt8, {4, 3, 2, 2}), bias, bias, zero_points});
  emit(op::IntegerDense{}, {quantized, integers(DType::kInt8, {4, 4}), bias, bias, zero_points});
  emit(op::MatMul{}, {x, transposed});
  emit(op::Attention{0.3F}, {x, clamped, x});
  emit(op::Pool{op::Pool::Kind::kPaddedMean, {{2, 2, 1, 1, 1}, {3, 2}}, true}, {x});
  emit(op::Resize{1, h * 2, 2, op::Resize::Filter::kCubic, op::Resize::Coordinates::kAsymmetric,
                  -0.5F, true, true},
       {x});
  emit(op::Reduce{op::Reduce::Kind::kMin, {1, 3}}, {x});
  emit(op::ArgReduce{2, false, true}, {x});
  emit(op::Softmax{2, true}, {x});
  emit(op::Normalize{{2, 3}, 0.25F}, {x});
  emit(op::Lrn{3, 0.5F, 0.25F, 2}, {x});
  emit(op::NonZero{"count"}, {less});
  const Value indices = b.Add(op::ArgReduce{2}, {x});
  emit(op::TopK{2, 3, false}, {x});
  const Value chosen = emit(op::GatherElements{2}, {x, indices});
  emit(op::Scatter{2, op::Scatter::Kind::kAdd}, {x, indices, chosen});
  emit(op::NonMaxSuppression{0.1F, 2}, {x, b.Reshape(b.Slice(clamped, 3, 0, 1), {n, h, 6}),
                                        b.Reshape(b.Slice(less, 3, 0, 1), {n, h, 6})});
  emit(op::CumSum{1}, {x});
  emit(op::RoiAlign{2, 3, 2, true}, {x, b.Constant(Tensor::Of<float>({1, 4}, {0, 0, 3, 1})),
                                     b.Constant(Tensor::Of<int64_t>({1}, {0}))});
  const Value trip_count = b.Reshape(b.Slice(b.Reshape(indices, {n * h * 4}), 0, 0, 1), {});
  b.Add(op::Length{"trips"}, {trip_count});
  emit(op::Iota{Dim::Symbol("trips", 0)}, {});

  const auto body = std::make_shared<Graph>();
  Builder inside(*body);
  inside.Input("iteration", trip_count.type());
  inside.Output("again", inside.Input("condition", {DType::kBool, {}}));
  inside.Output("y", inside.Unary(op::Unary::Kind::kSin, inside.Input("x", x.type())));
  emit(op::Loop{body, 1, {"n", "h"}, {n, h}, "loop"}, {trip_count, b.Scalar(1, DType::kBool), x});

  const auto branch = [&](int64_t factor) {
    auto inner = std::make_shared<Graph>();
    Builder in(*inner);
    const Value flat = in.Reshape(in.Input("x", x.type()), {n * h * 24});
    const Value scaled = in.Binary(op::Binary::Kind::kMul, flat, static_cast<double>(factor));
    in.Output("y", in.Slice(scaled, 0, 0, h * factor));
    return inner;
  };
  const Value first = b.Slice(b.Reshape(less, {n * h * 24}), 0, 0, 1);
  emit(op::If{branch(2), branch(3), {"n", "h"}, {n, h}, "if"}, {first, x});

  const LayerAttributes settings = {
      {"flag", true}, {"text", "a"}, {"reals", std::vector{0.5, 2.0}}, {"tensor", MakeNoise({2})}};
  op::Custom custom = ToCustomOp({.type = "Last", .attributes = settings, .onnx = "bytes"});
  custom.omitted_inputs = {0};
  custom.results = {x.type()};
  AttachImplementation(custom, "custom", GetTestCustomOperators().at("Last"));
  emit(custom, {clamped});
  return graph;
}

Operators GetTestCustomOperators() {
  const auto last = [](const std::vector<Tensor>& inputs, const CustomLayer&) {
    return std::vector(inputs.end() - std::min<ptrdiff_t>(std::ssize(inputs), 1), inputs.end());
  };
  return {{"Last", {last}}};
}

void ExpectSame(std::span<const Tensor> actual, std::span<const Tensor> expected,
                double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_LE(ComputeRelativeError(actual[i], expected[i]), tolerance) << "output " << i;
  }
}

void ExpectComputes(const Model& model, const Graph& graph, const Tensor& x, double tolerance) {
  ExpectSame(model.Run(x), Interpret(graph, {&x, 1}), tolerance);
}

}  // namespace catamount::testing
