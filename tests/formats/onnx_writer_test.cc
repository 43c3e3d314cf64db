// Export and re-import of operator variants that the ONNX importer never produces.

#include "base/numeric.h"
#include "formats/lowering.h"
#include "formats/onnx/writer/write.h"
#include "graph/builder.h"
#include "graph/interpreter.h"
#include "onnx_file.h"

namespace catamount::testing {
namespace {

class OnnxWriter : public ::testing::Test {
 protected:
  Value AddInput(Dims dims, DType dtype = DType::kFloat32) {
    return b.Input(fmt::format("x{}", graph.inputs().size()), {dtype, std::move(dims)});
  }
  Value AddWeights(const Shape& shape, DType dtype = DType::kFloat32) {
    return b.Constant(MakeRandomTensor(dtype, shape, graph.nodes().size()));
  }
  void AddOutput(Value value) { b.Output(fmt::format("y{}", graph.outputs().size()), value); }

  /// Expects the exported file to match the graph's results, for two bindings of the symbols.
  void ExpectRoundTrip(int64_t max_inline_bytes = onnx::kMaxInlineBytes) {
    onnx::Write(graph, directory / "out.onnx", max_inline_bytes);
    const Graph read = Import(directory / "out.onnx").graph;
    for (const Bindings& sizes : {Bindings{{"n", 1}, {"h", 8}}, Bindings{{"n", 3}, {"h", 11}}}) {
      std::vector<Tensor> inputs;
      for (const Node* input : graph.inputs()) {
        const auto& [dtype, dims] = input->types()[0];
        inputs.push_back(MakeRandomTensor(dtype, ToShape(Substitute(dims, sizes)), inputs.size()));
      }
      const std::vector<Tensor> expected = Interpret(graph, inputs);
      const std::vector<Tensor> actual = Interpret(read, inputs);
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_EQ(actual[i].dtype(), expected[i].dtype()) << "output " << i;
        EXPECT_LT(ComputeRelativeError(actual[i], expected[i]), 1e-5) << "output " << i;
      }
    }
  }

  const Dim n = Dim::Symbol("n");
  const Dim h = Dim::Symbol("h");
  Graph graph;
  Builder b{graph};
  TemporaryDirectory directory;
};

TEST_F(OnnxWriter, WindowsWithAnyPadding) {
  using enum op::Pool::Kind;
  const Value x = AddInput({n, h, 7, 4});
  const std::vector<op::WindowAxis> axes = {
      {3, 2, 1, 1, 1}, {2, 3, 1, 1, 0}, {2, 1, 3, 2, 3}, {3, 2, 1, h - 2 * FloorDiv(h, 2), 1}};
  for (const op::WindowAxis& axis : axes) {
    const op::Window window = {axis, {3, 2, 1, 0, 1}};
    for (const auto kind : {kMax, kMean, kPaddedMean}) {
      for (const bool ceil_mode : {false, true})
        AddOutput(b.Add(op::Pool{kind, window, ceil_mode}, {x}));
    }
    const std::vector<Value> operands = {x, AddWeights({6, axis.size, 3, 2}), AddWeights({6})};
    AddOutput(b.Add(op::Conv{window, 2}, operands));
    AddOutput(b.Add(op::ConvTranspose{window, 2, {0, 0}}, operands));
    AddOutput(b.Add(op::ConvTranspose{window, 2, {1, 4}}, operands));
  }
  ExpectRoundTrip();
}

TEST_F(OnnxWriter, NegativePadsAndBackwardSlices) {
  using enum op::Pad::Mode;
  const Value x = AddInput({n, h, 5});
  for (const auto mode : {kConstant, kEdge, kReflect, kWrap}) {
    AddOutput(b.Add(op::Pad{{0, -2, 3}, {0, 3, -3}, mode, 7}, {x}));
  }
  AddOutput(b.Slice(x, 1, h - 1, h, -1));
  AddOutput(b.Slice(x, 1, h - 2, FloorDiv(h, 2), -2));
  AddOutput(b.Slice(x, 1, 5, 2, -2));
  AddOutput(b.Add(op::Sizes{{FloorDiv(9 - h, 4), Max(h, 9) * n}}));
  ExpectRoundTrip();
}

TEST_F(OnnxWriter, ResizesAlongAnyAxisInAnyCoordinates) {
  using enum op::Resize::Filter;
  using enum op::Resize::Coordinates;
  const Value x = AddInput({n, h, 26});
  for (const auto filter : {kFloor, kRoundHalfDown, kLinear, kCubic}) {
    for (const auto coordinates : {kHalfPixel, kTfHalfPixel, kAlignCorners, kHalfPixelSymmetric}) {
      AddOutput(b.Add(op::Resize{1, 2 * h + 1, 0, filter, coordinates}, {x}));
      AddOutput(b.Add(op::Resize{2, 64, 0, filter, coordinates}, {x}));
      AddOutput(b.Add(op::Resize{2, 40, 1.5F, filter, coordinates}, {x}));
    }
  }
  ExpectRoundTrip();
}

TEST_F(OnnxWriter, NormalizationOverAnyAxes) {
  const Value x = AddInput({n, 3, h, 4});
  for (const Axes& axes : std::vector<Axes>{{1}, {2}, {1, 2}, {0, 3}, {1, 2, 3}}) {
    AddOutput(b.Add(op::Normalize{axes}, {x}));
  }
  AddOutput(b.Add(op::Lrn{2, 0.5F}, {x}));
  AddOutput(b.Add(op::Lrn{3, 0.5F}, {AddInput({n, 6})}));
  AddOutput(b.Add(op::Attention{0.3F}, {x, x, x, b.Slice(TransposeMatrix(b, x), 2, 0, 1)}));
  ExpectRoundTrip();
}

TEST_F(OnnxWriter, OneByteTypes) {
  using enum op::Binary::Kind;
  const Value bytes = AddInput({n, 5}, DType::kInt8);
  const Value flags = AddInput({n, 5}, DType::kBool);
  for (const auto kind : {kAdd, kMul, kPRelu, kLess}) {
    AddOutput(b.Binary(kind, bytes, AddWeights({5}, DType::kInt8)));
  }
  AddOutput(b.Select(flags, b.Binary(kLess, bytes, 0), flags));
  AddOutput(b.Add(op::Reduce{op::Reduce::Kind::kMax, {1}}, {flags}));
  AddOutput(b.Cast(ScaleBy(b, AddInput({n, 5}), 300), DType::kUint8));
  ExpectRoundTrip();
}

TEST_F(OnnxWriter, IntegerLayersWithAZeroPointForEachChannel) {
  const Value x = AddInput({n, h, 4, 6}, DType::kUint8);
  for (const float scale : {0.01F, 1e-30F}) {
    AddOutput(b.Add(op::IntegerConv{{{3, 1, 1, 1, 1}, {}}, 2},
                    {x, AddWeights({4, 3, 1, 3}, DType::kInt8), AddWeights({4}),
                     ScaleBy(b, AddWeights({4}), scale), AddWeights({6}, DType::kUint8)}));
  }
  AddOutput(b.Add(op::IntegerDense{}, {x, AddWeights({2, 6}, DType::kInt8), AddWeights({2}),
                                       AddWeights({2}), AddWeights({6}, DType::kUint8)}));
  const Value scales = b.Binary(op::Binary::Kind::kAdd, AddWeights({1, 1, 4, 6}), 2);
  const Value zero = b.ExpandToRank(b.Scalar(3), 4);
  AddOutput(
      b.Add(op::Dequantize{},
            {b.Add(op::Quantize{DType::kInt8}, {AddInput(x.dims()), scales, zero}), scales, zero}));
  ExpectRoundTrip();
}

TEST_F(OnnxWriter, SuppressionByClassAndWithALimit) {
  const Value corner = AddInput({n, 40, 2});
  const Value size =
      b.Binary(op::Binary::Kind::kAdd, AddInput({n, 40, 2}), 1.5);  // Some are negative.
  const Value boxes =
      b.Add(op::Concat{2}, {corner, b.Binary(op::Binary::Kind::kAdd, corner, size)});
  const Value several = b.Unary(op::Unary::Kind::kRound, AddInput({n, 40}));
  const Value one = MakeFull(b, Tensor::Of<float>({}, {4}), several.dims());
  const Value candidates = AddInput(several.dims(), DType::kBool);
  for (const Value classes : {one, several}) {
    for (const int64_t limit : {-1, 3, 100}) {
      AddOutput(b.Add(op::NonMaxSuppression{0.1F, limit}, {boxes, classes, candidates}));
    }
  }
  const Value best = b.AddNode(op::TopK{1, 4}, {several}).result(1);
  AddOutput(b.Add(op::GatherElements{1}, {boxes, InsertAxis(b, best, 2)}));
  ExpectRoundTrip();
}

TEST_F(OnnxWriter, LargeWeightsGoToASecondFile) {
  AddOutput(b.Add(op::Dense{},
                  {b.Add(op::Dense{}, {AddInput({n, 50}), AddWeights({70, 50}), AddWeights({70})}),
                   AddWeights({30, 70}), AddWeights({30})}));
  ExpectRoundTrip();
  EXPECT_FALSE(exists(directory / "out.onnx.data"));
  ExpectRoundTrip(20'000);
  EXPECT_LT(file_size(directory / "out.onnx"), 2'000);
  EXPECT_GE(file_size(directory / "out.onnx.data"), (70 * 50 + 30 * 70) * sizeof(float));
}

TEST_F(OnnxWriter, CustomOperatorFailsAndKeepsExistingFile) {
  const Value x = AddInput({n});
  b.set_name("odd");
  AddOutput(b.Add(op::Custom{.type = "Mine", .results = {x.type()}}, {x}));
  const std::filesystem::path path = directory.Write("out.onnx", "old");
  EXPECT_THAT([&] { onnx::Write(graph, path); }, FailsWith<ModelError>("layer 'odd'", "'Mine'"));
  EXPECT_EQ(ReadFile(path), "old");
}

}  // namespace
}  // namespace catamount::testing
