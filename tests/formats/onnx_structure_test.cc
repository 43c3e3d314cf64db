// Functions, branches, and the options that shape and cut a graph.
#include "formats/onnx_file.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;

TEST(OnnxFunctions, ResolveAttributesAndOmittedInputs) {
  const Graph graph =
      OnnxFile("3",
               {{"n = Neg x"}, {"l = local.Outer n", {{"k", 2.0F}}}, {"y = local.Inner l low"}})
          .AddFloats("low", {}, {-0.05F})
          .Function("Outer", {{{"c = local.Inner a b", {{"slope", "@k"}}}}, "c"})
          .Function("Inner", {{{"r = LeakyRelu a", {{"alpha", "@slope"}}}, {"c = Clip r b"}}, "c"})
          .Import();
  EXPECT_THAT(RunGraph(graph, MakeIota({3})), ElementsAre(-0.02F, -0.04F, -0.05F));
  EXPECT_THAT(ToString(graph), ::testing::HasSubstr("# l/c/r"));
}

TEST(OnnxFunctions, CannotRecurse) {
  OnnxFile file("3", {{"y = local.F x"}});
  file.Function("F", {{{"c = local.F a"}}, "c"});
  EXPECT_THAT(file.DeferImport(), FailsWith<ModelError>("nest past the limit"));
}

TEST(OnnxFunctions, CannotExpandWithoutBound) {
  OnnxFile file("3", {{"y = local.F40 x"}});
  BodySpec leaf{std::vector<NodeSpec>(1000, {"= Identity a"}), "a"};
  file.Function("F0", leaf);
  for (int i = 1; i <= 40; ++i) {
    const std::string call = fmt::format(" = local.F{} ", i - 1);
    file.Function(fmt::format("F{}", i), {{{"c" + call + "a"}, {"d" + call + "c"}}, "d"});
  }
  EXPECT_THAT(file.DeferImport(), FailsWith<ModelError>("expand past the limit"));
}

TEST(OnnxIf, AKnownConditionLeavesOneBranch) {
  const BodySpec negate{{{"a = Neg x"}}, "a"};
  const BodySpec unsupported{{{"b = Det x"}}, "b"};
  OnnxFile file("w", {{"s = Size x"},
                      {"c = Less s limit"},
                      {"y = If c", {{"then_branch", &negate}, {"else_branch", &unsupported}}}});
  file.AddInts("limit", {}, {3});
  EXPECT_EQ(ListOperators(file.Import({.shapes = {{"x", {2}}}})), "binary");
  EXPECT_THAT(file.DeferImport(), FailsWith<ModelError>("unsupported operators: Det (1)"));
}

TEST(OnnxIf, BranchesSeeOuterValuesSizesAndConstants) {
  const BodySpec scale{{{"a = Mul x two"}}, "a"};
  const BodySpec repeat{{{"e = Expand top s"}, {"b = Concat e x", {{"axis", 0}}}}, "b"};
  const Graph graph =
      OnnxFile("w", {{"s = Shape x"},
                     {"top = ReduceMax x"},
                     {"c = Less two top"},
                     {"i = If c", {{"then_branch", &scale}, {"else_branch", &repeat}}},
                     {"y = Neg i"}})
          .AddFloats("two", {}, {2})
          .Import();
  EXPECT_THAT(RunGraph(graph, MakeIota({3})), ElementsAre(-2, -4, -6));
  EXPECT_THAT(RunGraph(graph, MakeIota({2})), ElementsAre(-2, -2, -1, -2));
}

TEST(OnnxOrder, NodesMayComeInAnyOrder) {
  EXPECT_THAT(RunGraph(OnnxFile("2", {{"y = Add a x"}, {"a = Mul x x"}}).Import(), MakeIota({2})),
              ElementsAre(2, 6));
}

TEST(OnnxOrder, DeepConstantExpressionFolds) {
  constexpr int kLength = 20'000;
  std::vector<NodeSpec> nodes = {{fmt::format("y = Reshape x c{}", kLength)}};
  for (int i = 0; i < kLength; ++i) nodes.push_back({fmt::format("c{} = Max c{} c0", i + 1, i)});
  EXPECT_EQ(GetOutputType(OnnxFile("2 3", nodes).AddInts("c0", {1}, {6}).Import()), "float32[6]");
}

TEST(OnnxOptions, ShapesBindDynamicAndOverrideStaticDimensions) {
  OnnxFile file("n 3", {{"y = Add x z"}});
  file.Input("z", "n 1");
  const Graph graph = file.Import({.shapes = {{"x", {2, 5}}}});
  EXPECT_EQ(GetOutputType(graph), "float32[2, 5]");
  EXPECT_TRUE(graph.GetSymbols().empty());
  EXPECT_THAT(file.DeferImport({.shapes = {{"q", {2, 5}}}}), FailsWith<InputError>("'q'", "x, z"));
  EXPECT_THAT(file.DeferImport({.shapes = {{"x", {2}}}}), FailsWith<InputError>("[n, 3]", "x, z"));
  EXPECT_THAT(file.DeferImport({.shapes = {{"x", {0, 3}}}}), FailsWith<InputError>("below 1"));
}

TEST(OnnxOptions, WeightsListedAsInputsAreConstants) {
  OnnxFile file("2", {{"y = Add x w"}});
  EXPECT_EQ(file.Input("w", "2").AddFloats("w", {2}, {1, 1}).Import().inputs().size(), 1);
}

TEST(OnnxOptions, OperatorsOutsideACutNeedNoSupport) {
  const OnnxFile file("n 2", {{"a = Det x"}, {"b = Neg a"}, {"y = TopK b"}});
  const Graph graph = file.Import({.shapes = {{"a", {2}}}, .inputs = {"a"}, .outputs = {"b"}});
  ASSERT_EQ(graph.inputs().size(), 1);
  EXPECT_EQ(graph.inputs()[0]->name(), "a");
  EXPECT_EQ(graph.outputs()[0]->name(), "b");
  EXPECT_THAT(RunGraph(graph, MakeIota({2})), ElementsAre(-1, -2));
  EXPECT_THAT(file.DeferImport({.inputs = {"a"}, .outputs = {"b"}}),
              FailsWith<InputError>("'a'", "CompileOptions::shapes"));
  EXPECT_THAT(file.DeferImport({.outputs = {"c"}}), FailsWith<InputError>("no tensor 'c'"));
}

TEST(OnnxOptions, CutInputTakesItsProducersType) {
  const OnnxFile file("n 2 w", {{"a = Concat x x", {{"axis", 2}}}, {"y = Relu a"}});
  EXPECT_EQ(GetOutputType(file.Import({.inputs = {"a"}})), "float32[n, 2, a_2]");
}

}  // namespace
}  // namespace catamount::testing
