// The checks that need no source model. tests/python compiles real ones.
#include "catamount/compile.h"

#include "support/errors.h"
#include "support/fake_backend.h"
#include "support/files.h"

namespace catamount::testing {
namespace {

TEST(Compile, ChecksItsOptionsBeforeItReadsTheModel) {
  const TemporaryDirectory directory;
  const auto compile = [&](const CompileOptions& options) {
    return [&directory, options] { Compile(directory / "missing.onnx", options); };
  };
  EXPECT_THAT(compile({}), FailsWith<FileError>("missing.onnx"));
  EXPECT_THAT(compile({.targets = {}}), FailsWith<InputError>("targets is empty"));
  EXPECT_THAT(compile({.targets = {"cpu", "abacus"}}), FailsWith<InputError>("abacus"));
  EXPECT_THAT(compile({.preprocess = {{"preset", "sepia"}}}), FailsWith<InputError>("sepia"));
  EXPECT_THAT(compile({.labels = directory / "labels.txt"}), FailsWith<FileError>("labels.txt"));
  EXPECT_THAT(compile({.activation = "tanh"}), FailsWith<InputError>("tanh", "softmax"));
  EXPECT_THAT(compile({.cores = 0}), FailsWith<InputError>("cores"));
}

TEST(Compile, RejectsAnArtifactAndSuggestsLoad) {
  const TemporaryDirectory directory;
  MakeModel(MakeArtifact(Graph())).Save(directory / "model.catm");
  EXPECT_THAT([&] { Compile(directory / "model.catm"); },
              FailsWith<ModelError>("model.catm", "compiled already", "load"));
}

}  // namespace
}  // namespace catamount::testing
