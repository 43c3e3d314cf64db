// Conventions that are easy to get wrong, and shape arithmetic.
#include "formats/onnx_file.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;

NodeSpec MakeCeilModePool(const std::string& op, int64_t stride) {
  return {"y = " + op + " x",
          {{"kernel_shape", Shape{3, 3}},
           {"strides", Shape{stride, stride}},
           {"pads", Shape{1, 1, 1, 1}},
           {"ceil_mode", 1}}};
}

TEST(OnnxPool, DivisorExcludesCeilModeOverhang) {
  NodeSpec pool = MakeCeilModePool("AveragePool", 2);
  pool.attributes["count_include_pad"] = 1;
  for (const int opset : {10, 19}) {
    EXPECT_EQ(RunGraph(OnnxFile("1 1 4 4", {pool}, opset).Import(), MakeIota({1, 1, 4, 4})).back(),
              4);
  }
}

TEST(OnnxPool, NoWindowStartsInThePadding) {
  EXPECT_EQ(GetOutputType(OnnxFile("1 1 2 2", {MakeCeilModePool("MaxPool", 3)}).Import()),
            "float32[1, 1, 1, 1]");
}

Shape ImportSamePadding(const char* mode, int64_t kernel, int64_t stride, int64_t dilation) {
  const Graph graph =
      OnnxFile("1 1 6",
               {{"y = Conv x w",
                 {{"auto_pad", mode}, {"strides", Shape{stride}}, {"dilations", Shape{dilation}}}}})
          .AddFloats("w", {1, 1, kernel}, std::vector<float>(kernel, 1))
          .Import();
  for (const Node& node : graph.nodes()) {
    if (const auto* conv = node.As<op::Conv>()) {
      return ToShape({conv->window.at(1).before, conv->window.at(1).after});
    }
  }
  return {};
}

TEST(OnnxConv, SamePaddingCountsStrideAndDilation) {
  EXPECT_THAT(ImportSamePadding("SAME_UPPER", 3, 2, 1), ElementsAre(0, 1));
  EXPECT_THAT(ImportSamePadding("SAME_LOWER", 3, 2, 1), ElementsAre(1, 0));
  EXPECT_THAT(ImportSamePadding("SAME_UPPER", 6, 1, 2), ElementsAre(5, 5));
}

std::vector<float> RunResize(int64_t from, int64_t to,
                             const std::map<std::string, AttributeSpec>& attributes) {
  const Graph graph = OnnxFile("n", {{"z = Sub x one"}, {"y = Resize z _ _ size", attributes}})
                          .AddFloats("one", {}, {1})
                          .AddInts("size", {1}, {to})
                          .Import();
  return RunGraph(graph, MakeIota({from}));
}

TEST(OnnxResize, LinearConventions) {
  EXPECT_THAT(RunResize(2, 4, {{"mode", "linear"}}), ElementsAre(0, 0.25, 0.75, 1));
  EXPECT_THAT(
      RunResize(2, 4, {{"mode", "linear"}, {"coordinate_transformation_mode", "asymmetric"}}),
      ElementsAre(0, 0.5, 1, 1));
}

TEST(OnnxResize, EveryNearestModeFollowsOnnxRuntime) {
  // Output i lies at 26 * i / 64; each mode adds its own amount before rounding down.
  const std::map<std::string, int> amounts = {
      {"floor", 0}, {"round_prefer_floor", 31}, {"round_prefer_ceil", 32}, {"ceil", 63}};
  for (const auto& [mode, amount] : amounts) {
    const std::vector<float> y = RunResize(
        26, 64, {{"nearest_mode", mode.c_str()}, {"coordinate_transformation_mode", "asymmetric"}});
    for (int i = 0; i < 64; ++i) {
      // ONNX Runtime divides by the float32 scale, which puts position 32 just below 13.
      const int expected = mode == "floor" && i == 32 ? 12 : std::min((26 * i + amount) / 64, 25);
      EXPECT_EQ(y.at(i), expected) << mode;
    }
  }
}

TEST(OnnxShapes, DynamicDimensionsBecomeDistinctIdentifiers) {
  const Graph graph = OnnxFile("batch ? ? -1 h+1 h-1 2x batch", {{"y = Relu x"}}).Import();
  EXPECT_EQ(GetOutputType(graph), "float32[batch, x_1, x_2, x_3, h_1, h_1_2, n2x, batch]");
}

TEST(OnnxShapes, AViewNeedsNoArithmeticAtRunTime) {
  const Graph graph = OnnxFile("n 6 h", {{"s = Shape x"},
                                         {"n = Gather s zero"},
                                         {"t = Concat n rest", {{"axis", 0}}},
                                         {"y = Reshape x t"}})
                          .AddInts("zero", {1}, {0})
                          .AddInts("rest", {2}, {-1, 2})
                          .Import();
  EXPECT_EQ(ListOperators(graph), "reshape");
  EXPECT_EQ(GetOutputType(graph), "float32[n, 3*h, 2]");
}

TEST(OnnxShapes, PaddingComputedInFloatsFolds) {
  const Graph graph = OnnxFile("w", {{"s = Shape x"},
                                     {"f = Cast s", {{"to", kFloat}}},
                                     {"q = Div f three"},
                                     {"c = Ceil q"},
                                     {"m = Mul c three"},
                                     {"d = Sub m f"},
                                     {"total = Clip d zero"},
                                     {"h = Div total two"},
                                     {"before = Cast h", {{"to", kInt64}}},
                                     {"all = Cast total", {{"to", kInt64}}},
                                     {"after = Sub all before"},
                                     {"p = Concat before after", {{"axis", 0}}},
                                     {"y = Pad x p"}})
                          .AddFloats("zero", {}, {0})
                          .AddFloats("two", {}, {2})
                          .AddFloats("three", {}, {3})
                          .Import();
  EXPECT_EQ(ListOperators(graph), "pad");
  EXPECT_THAT(RunGraph(graph, MakeIota({1})), ElementsAre(0, 1, 0));
  EXPECT_THAT(RunGraph(graph, MakeIota({2})), ElementsAre(1, 2, 0));
  EXPECT_THAT(RunGraph(graph, MakeIota({3})), ElementsAre(1, 2, 3));
}

TEST(OnnxShapes, InexactScaleRequiresStaticShape) {
  OnnxFile file("w", {{"s = Shape x"},
                      {"f = Cast s", {{"to", kFloat}}},
                      {"m = Mul f k"},
                      {"t = Cast m", {{"to", kInt64}}},
                      {"y = Resize x _ _ t"}});
  file.AddFloats("k", {}, {0.7F});
  EXPECT_THAT(file.DeferImport(),
              FailsWith<ModelError>("node 'y' (Resize)", "CompileOptions::shapes"));
  // Exact arithmetic would give 6.
  EXPECT_EQ(GetOutputType(file.Import({.shapes = {{"x", {10}}}})), "float32[7]");
}

TEST(OnnxShapes, ExpandWithKeptAxesFolds) {
  const Graph graph = OnnxFile("n", {{"s = Shape x"},
                                     {"t = Concat s keep", {{"axis", 0}}},
                                     {"kept = Equal t keep"},
                                     {"u = Where kept one t"},
                                     {"y = Expand token u"}})
                          .AddInts("keep", {1}, {-1})
                          .AddInts("one", {}, {1})
                          .AddFloats("token", {1, 2}, {5, 6})
                          .Import();
  EXPECT_EQ(ListOperators(graph), "broadcast");
  EXPECT_EQ(GetOutputType(graph), "float32[n, 2]");
}

TEST(OnnxShapes, ShapeArithmeticConsumedByDataFoldsToOneNode) {
  OnnxFile file(
      "w", {{"s = Shape x"}, {"a = Add s s"}, {"f = Cast a", {{"to", kFloat}}}, {"y = Mul x f"}});
  EXPECT_EQ(ListOperators(file.Import()), "sizes cast binary");
  EXPECT_THAT(RunGraph(file.Import(), MakeIota({2})), ElementsAre(4, 8));
  EXPECT_EQ(ListOperators(file.Import({.shapes = {{"x", {2}}}})), "binary");
}

TEST(OnnxShapes, DataDependentSizeKeepsItsProducer) {
  const Graph graph = OnnxFile("w", {{"i = NonZero x"}, {"y = Shape i"}}).Import();
  EXPECT_THAT(RunGraph(graph, Tensor::Of<float>({3}, {4, 0, 5})), ElementsAre(1, 2));
}

TEST(OnnxReduce, MaxOfEmptyBoolTensorIsFalse) {
  const Graph graph = OnnxFile("0", {{"a = IsNaN x"}, {"y = ReduceMax a"}}, 20).Import();
  EXPECT_THAT(RunGraph(graph, Tensor()), ElementsAre(0));
}

TEST(OnnxShapes, SlicesToTheEndStaySimple) {
  for (const int64_t sentinel : {int64_t{INT32_MAX}, INT64_MAX}) {
    OnnxFile file("w", {{"r = Slice x last back axis last"}, {"y = Slice r one forth"}});
    file.AddInts("last", {1}, {-1})
        .AddInts("back", {1}, {-sentinel - 1})
        .AddInts("forth", {1}, {sentinel});
    const Graph graph = file.AddInts("axis", {1}, {0}).AddInts("one", {1}, {1}).Import();
    EXPECT_EQ(GetOutputType(graph), "float32[w-1]");
    EXPECT_THAT(RunGraph(graph, MakeIota({3})), ElementsAre(2, 1));
  }
}

TEST(OnnxShapes, IdentityGatherBecomesReshape) {
  const auto gather = [](int64_t stride) {
    return OnnxFile("n 2", {{"s = Shape x"},
                            {"n = Gather s zero"},
                            {"r = Range zero n one"},
                            {"m = Mul r stride"},
                            {"u = Unsqueeze m one"},
                            {"i = Add u columns"},
                            {"f = Reshape x flat"},
                            {"y = Gather f i"}})
        .AddInts("zero", {}, {0})
        .AddInts("one", {}, {1})
        .AddInts("stride", {}, {stride})
        .AddInts("columns", {2}, {0, 1})
        .AddInts("flat", {1}, {-1})
        .Import();
  };
  EXPECT_EQ(ListOperators(gather(2)), "reshape reshape");
  EXPECT_THAT(RunGraph(gather(1), MakeIota({2, 2})), ElementsAre(1, 2, 2, 3));
}

}  // namespace
}  // namespace catamount::testing
