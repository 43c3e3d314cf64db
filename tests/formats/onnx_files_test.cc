// Stored tensors, external data, and files that are malformed or unsupported.
#include <cmath>
#include <random>

#include "formats/onnx_file.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;
namespace fs = std::filesystem;

/// y = x * w, where the two floats of w lie at `offset` in `location`.
class ExternalData : public ::testing::Test {
 protected:
  void SetLocation(const std::string& location, const std::string& offset = "0") {
    schema::Tensor& tensor = file_.initializer(0);
    tensor.set_is_external(true);
    tensor.clear_external();
    for (const auto& [key, value] : {std::pair{"location", location}, {"offset", offset}}) {
      auto& entry = *tensor.add_external();
      entry.set_key(key);
      entry.set_value(value);
    }
  }
  void SetUp() override { file_.AddFloats("w", {2}, {}); }

  OnnxFile file_{"2", {{"y = Mul x w"}}};
  const TemporaryDirectory other_directory_;
  const std::string weights_{"\0\0\x40\x40\0\0\x80\x40", 8};  // 3 and 4
};

TEST_F(ExternalData, LoadsAtAnyOffset) {
  fs::create_directory(file_.directory() / "sub");
  for (const int offset : {0, 1, 4}) {
    file_.directory().Write("sub/w.bin", std::string(offset, 'x') + weights_);
    SetLocation("sub/w.bin", std::to_string(offset));
    EXPECT_THAT(RunGraph(file_.Import(), MakeIota({2})), ElementsAre(3, 8));
  }
}

TEST_F(ExternalData, RejectsPathsOutsideModelDirectory) {
  const fs::path outside = other_directory_.Write("w.bin", weights_);
  fs::create_symlink(outside, file_.directory() / "link.bin");
  fs::create_directory_symlink(other_directory_.path(), file_.directory() / "linked");
  for (const fs::path& location : {outside, fs::relative(outside, file_.directory().path()),
                                   fs::path("link.bin"), fs::path("linked/w.bin")}) {
    SetLocation(location);
    EXPECT_THAT(file_.DeferImport(), FailsWith<ModelError>("tensor 'w'", "the model's directory"));
  }
}

TEST_F(ExternalData, LoadsThroughHuggingFaceCacheSymlinks) {
  SetLocation("model.onnx_data");
  const fs::path snapshot = other_directory_ / "snapshots/main";
  fs::create_directories(snapshot);
  fs::create_directory(other_directory_ / "blobs");
  fs::copy(file_.Save(), other_directory_ / "blobs/aa");
  other_directory_.Write("blobs/bb", weights_);
  fs::create_symlink("../../blobs/aa", snapshot / "model.onnx");
  fs::create_symlink("../../blobs/bb", snapshot / "model.onnx_data");
  EXPECT_THAT(RunGraph(Import(snapshot / "model.onnx").graph, MakeIota({2})), ElementsAre(3, 8));
}

TEST_F(ExternalData, ErrorNamesMissingOrTruncatedFile) {
  SetLocation("w.bin");
  EXPECT_THAT(file_.DeferImport(), FailsWith<FileError>("w.bin"));
  file_.directory().Write("w.bin", weights_);
  for (const char* offset : {"4", "18446744073709551615"}) {
    SetLocation("w.bin", offset);
    EXPECT_THAT(file_.DeferImport(), FailsWith<ModelError>("w.bin", "truncated"));
  }
  SetLocation("w.bin", "-4");
  EXPECT_THAT(file_.DeferImport(), FailsWith<ModelError>("offset is '-4'"));
}

TEST(OnnxTensors, Float16KeepsItsSpecialValues) {
  OnnxFile file("1", {{"y = Mul x w"}});
  schema::Tensor& tensor = file.AddFloats("w", {5}, {}).initializer(0);
  tensor.set_element(10);
  for (const int bits : {0x3c00, 0x0001, 0xfbff, 0x7c00, 0x7e00}) tensor.add_int32s(bits);
  EXPECT_THAT(RunGraph(file.Import(), MakeIota({1})),
              ElementsAre(1, 0x1p-24F, -65504, INFINITY, ::testing::IsNan()));
}

TEST(OnnxTensors, AShapeMustMatchItsData) {
  const auto import = [](const Shape& shape) {
    return [shape] { OnnxFile("1", {{"y = Mul x w"}}).AddFloats("w", shape, {1}).Import(); };
  };
  EXPECT_THAT(import({1 << 30}), FailsWith<ModelError>("tensor 'w'", "there are 4"));
  EXPECT_THAT(import({1 << 30, 1 << 30}), FailsWith<ModelError>("limit"));
  EXPECT_THAT(import({-1}), FailsWith<ModelError>("negative"));
}

TEST(OnnxErrors, AllUnsupportedOperatorsAreListed) {
  OnnxFile file("2", {{"a = Det x"}, {"b = com.example.Warp a"}, {"c = local.F b"}, {"y = Det c"}});
  file.Function("F", {{{"c = Unique a"}}, "c"});
  EXPECT_THAT(file.DeferImport(),
              FailsWith<ModelError>("model.onnx: unsupported operators: Det (2), Unique (1), "
                                    "com.example.Warp (1)"));
}

TEST(OnnxErrors, NameTheNodeAndTheCause) {
  const std::vector<std::pair<std::vector<NodeSpec>, std::string>> cases = {
      {{{"y = Relu x", {{"leak", 1}}}}, "node 'y' (Relu): the attribute 'leak' is not supported"},
      {{{"y = Relu x x"}}, "input 1 ('x') is not supported"},
      {{{"y = Softmax x", {{"axis", 1.0F}}}}, "'axis' has the wrong type"},
      {{{"y = Softmax x", {{"axis", 3}}}}, "no axis 3"},
      {{{"y = Concat x"}}, "'axis' is missing"},
      {{{"y = Conv x"}}, "input 1 is missing"},
      {{{"y = Relu q"}}, "produces the tensor 'q'"},
      {{{"y = Relu a"}, {"a = Relu y"}}, "cycle"},
      {{{"y = Relu x"}, {"y = Neg x"}}, "the tensor 'y'"},
      {{{"y = Unsqueeze x x"}}, "depends on the data"},
      {{{"y = Cast x", {{"to", 8}}}}, "string is not supported"},
      {{{"y = Gelu x", {{"approximate", "fast"}}}}, "approximate 'fast' is not supported"},
      {{{"p y = Relu x"}}, "the output 'y' of node 'p' (Relu)"},
      {{{"y = MaxPool x", {{"kernel_shape", Shape{1}}, {"strides", Shape{0}}}}}, "stride"},
  };
  for (const auto& [nodes, cause] : cases) {
    EXPECT_THAT(OnnxFile("1 2 3", nodes).DeferImport(), FailsWith<ModelError>(cause));
  }
}

TEST(OnnxErrors, TheOpsetMustBeInRange) {
  for (const int opset : {6, 1000}) {
    EXPECT_THAT(OnnxFile("1", {{"y = Relu x"}}, opset).DeferImport(),
                FailsWith<ModelError>(fmt::format("opset {} is not supported", opset)));
  }
}

std::string SerializeSmallNetwork() {
  return OnnxFile("n 1 h 4", {{"c = Conv x w", {{"pads", Shape{1, 0, 1, 0}}}},
                              {"p = MaxPool c", {{"kernel_shape", Shape{2, 2}}}},
                              {"s = Shape p"},
                              {"n = Slice s zero one"},
                              {"t = Concat n rest", {{"axis", 0}}},
                              {"y = Reshape p t"}})
      .AddFloats("w", {2, 1, 1, 1}, {1, 2})
      .AddInts("zero", {1}, {0})
      .AddInts("one", {1}, {1})
      .AddInts("rest", {1}, {-1})
      .model()
      .SerializeAsString();
}

TEST(OnnxErrors, NameEmptyTruncatedOrNonOnnxFile) {
  const TemporaryDirectory directory;
  const auto import = [&](const std::string& contents) {
    const fs::path path = directory.Write(fmt::format("{}-bad.onnx", contents.size()), contents);
    return [path] { Import(path); };
  };
  EXPECT_THAT(import(""), FailsWith<ModelError>("bad.onnx", "empty"));
  EXPECT_THAT(import("<html>"), FailsWith<ModelError>("bad.onnx", "not a model"));
  const std::string original = SerializeSmallNetwork();
  for (size_t size = 1; size < original.size(); ++size) {
    EXPECT_THAT(import(original.substr(0, size)), FailsWith<ModelError>("bad.onnx", "truncated"));
  }
}

TEST(OnnxErrors, CorruptFileImportsOrThrows) {
  const TemporaryDirectory directory;
  const std::string original = SerializeSmallNetwork();
  std::mt19937 random(1);
  int rejected_count = 0;
  for (int iteration = 0; iteration < 2000; ++iteration) {
    std::string corrupt = original;
    corrupt[random() % corrupt.size()] = static_cast<char>(random() % 128);
    try {
      EXPECT_FALSE(
          Import(directory.Write(std::to_string(iteration), corrupt)).graph.outputs().empty());
    } catch (const Error&) {
      ++rejected_count;
    }
  }
  EXPECT_GT(rejected_count, 1000);
}

}  // namespace
}  // namespace catamount::testing
