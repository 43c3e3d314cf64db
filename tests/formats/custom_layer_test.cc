// Custom operators implemented in C++. tests/python covers each format.

#include "graph/custom_operators.h"
#include "onnx_file.h"

namespace catamount::testing {
namespace {

std::vector<Tensor> Scale(const std::vector<Tensor>& inputs, const CustomLayer& layer) {
  const auto factor = static_cast<float>(std::get<double>(layer.attributes.at("factor")));
  Tensor y = Tensor::Copy(inputs[0].dtype(), inputs[0].shape(), inputs[0].bytes());
  for (float& element : y.values<float>()) element *= factor;
  return {y};
}

TEST(CustomLayers, RunWithTheirAttributesAtAnyBatchSize) {
  const OnnxFile file("batch 2", {{"y = my.Scale x", {{"factor", 3.0F}}}});
  const Graph graph = file.Import({.operators = {{"my.Scale", {Scale}}}});
  EXPECT_EQ(GetOutputType(graph), "float32[batch, 2]");
  EXPECT_THAT(RunGraph(graph, MakeIota({2, 2})), ::testing::ElementsAre(3, 6, 9, 12));
  EXPECT_THAT([&] { BindCustomOperators(graph, {}); },
              FailsWith<ModelError>("not in the artifact: my.Scale"));
}

TEST(CustomLayers, CannotProduceResizeScales) {
  OnnxFile file("2", {{"a = my.Scale k", {{"factor", 2.0F}}}, {"y = Resize x _ a"}});
  file.AddFloats("k", {1}, {1});
  EXPECT_THAT(file.DeferImport({.operators = {{"my.Scale", {Scale}}}}),
              FailsWith<ModelError>("depends on the data"));
}

TEST(CustomLayers, NeedAFunctionAndEnoughOutputs) {
  const OnnxFile file("2", {{"y = my.Scale x"}});
  EXPECT_THAT(file.DeferImport({.operators = {{"my.Scale", {}}}}),
              FailsWith<InputError>("'my.Scale' has no function"));
  const Operator returns_nothing = {[](const auto&, const auto&) { return std::vector<Tensor>(); }};
  EXPECT_THAT(file.DeferImport({.operators = {{kAnyOnnxOperator, returns_nothing}}}),
              FailsWith<ModelError>("returns 0 outputs, but the layer has 1"));
}

}  // namespace
}  // namespace catamount::testing
