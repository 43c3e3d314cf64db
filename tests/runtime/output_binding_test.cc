// Model::Run with preallocated outputs, and with tensors that are not in host memory.

#include "graphs.h"

namespace catamount::testing::output_binding {
namespace {

class OutputBindingTest : public ::testing::Test {
 protected:
  /// Its outputs are computed by a plan, duplicated, interpreted, and passed through.
  OutputBindingTest() {
    Builder b(graph);
    const Value input = b.Input("x", MakeFloatType({Dim::Symbol("n"), 3}));
    const Value sum = b.Binary(op::Binary::Kind::kAdd, input, 1.0);
    b.Output("duplicate", sum);
    b.Output("sum", sum);
    b.set_name("square");
    b.Output("square", b.Binary(op::Binary::Kind::kMul, sum, sum));
    b.Output("identity", input);
    backend->unsupported = {"square"};
  }

  Model MakeTestModel() { return MakeModel(MakeArtifact(graph.Clone()), backend); }

  Graph graph;
  std::shared_ptr<FakeBackend> backend = std::make_shared<FakeBackend>();
  Tensor x = MakeNoise({2, 3});
};

TEST_F(OutputBindingTest, AnySubsetOfOutputsIsFilledAndReturned) {
  const Model model = MakeTestModel();
  for (unsigned subset = 0; subset < 16; ++subset) {
    NamedTensors preallocated;
    for (size_t i = 0; i < 4; ++i) {
      if ((subset >> i & 1) != 0) preallocated[model.outputs()[i].name] = MakeNoise({2, 3}, 9);
    }
    const std::vector<Tensor> results = model.Run(x, preallocated);
    ExpectSame(results, Interpret(graph, std::vector{x}));
    for (size_t i = 0; i < results.size(); ++i) {
      const auto given = preallocated.find(model.outputs()[i].name);
      if (given == preallocated.end()) continue;
      EXPECT_EQ(results[i].data(), given->second.data());
    }
  }
}

TEST_F(OutputBindingTest, APlanWritesAPreallocatedOutputWithoutACopy) {
  const Tensor sum(DType::kFloat32, {2, 3});
  const auto results = MakeTestModel().impl().plan_cache().Run({&x, 1}, nullptr, {{1, sum}});
  EXPECT_EQ(results[1].data(), sum.data());
}

TEST_F(OutputBindingTest, TheCpuWritesOnlyTheElementsOfAnUnalignedOutput) {
  const Model model = MakeModel(MakeArtifact(BuildConvNet(1, 8, 8, 5)), FindBackend("cpu"));
  const Tensor image = MakeNoise({1, 3, 8, 8});
  Tensor expected = MakeNoise({32}, 1);
  std::ranges::copy(model.Run(image)[0].bytes(), expected.Rows(1, 6).bytes().begin());
  const Tensor memory = MakeNoise({32}, 1);
  model.Run(image, {{"y", memory.Rows(1, 6).Reshaped({1, 5})}});
  ExpectSame({&memory, 1}, {&expected, 1});
}

TEST_F(OutputBindingTest, MicroBatchesFillAnOutputOfTheWholeBatch) {
  const Model model = MakeModel(MakeArtifact(BuildConvNet(2, 4, 4), {.any_batch = true}), backend);
  const Tensor images = MakeNoise({5, 3, 4, 4});
  const Tensor y(DType::kFloat32, {5, 4});
  model.Run(images, {{"y", y}});
  ExpectSame({&y, 1}, model.Run(images));
}

TEST_F(OutputBindingTest, RejectsAWrongNameTypeOrShapeAndOverlappingMemory) {
  const Model model = MakeTestModel();
  const auto run = [&](const NamedTensors& outputs) {
    return [=, this] { model.Run(x, outputs); };
  };
  const Tensor memory = MakeNoise({3, 3});
  EXPECT_THAT(run({{"total", memory}}), FailsWith<InputError>("no output 'total'", "'sum'"));
  EXPECT_THAT(run({{"sum", memory}}), FailsWith<InputError>("output 'sum'", "[2, 3]", "[3, 3]"));
  EXPECT_THAT(run({{"sum", x.ConvertedTo(DType::kFloat64)}}),
              FailsWith<InputError>("output 'sum'", "float32", "float64"));
  EXPECT_THAT(run({{"identity", x}}), FailsWith<InputError>("'identity' overlaps an input"));
  EXPECT_THAT(run({{"sum", memory.Rows(0, 2)}, {"square", memory.Rows(1, 3)}}),
              FailsWith<InputError>("'square' and 'sum' overlap"));
}

TEST(DeviceTensor, KeepsItsDeviceAndRejectsHostAccess) {
  const DeviceId device = {DeviceId::Type::kCuda, 1};
  const Tensor tensor = Tensor::Borrow(DType::kFloat32, {2, 3}, nullptr, nullptr, device);
  EXPECT_TRUE(MakeNoise({1}).device().is_host());
  EXPECT_EQ(tensor.Reshaped({6}).device(), device);
  EXPECT_EQ(TransferTensor(tensor, device).device(), device);
  const auto names_device = FailsWith<InputError>("host memory", "cuda:1");
  EXPECT_THAT([&] { tensor.bytes(); }, names_device);
  EXPECT_THAT([&] { tensor.values<float>(); }, names_device);
  EXPECT_THAT([&] { tensor.Rows(0, 1); }, names_device);
  EXPECT_THAT([&] { tensor.ConvertedTo(DType::kFloat16); }, names_device);
}

}  // namespace
}  // namespace catamount::testing::output_binding
