#include <gmock/gmock.h>

#include <map>

#include "base/atomic_file.h"
#include "base/file.h"
#include "support/errors.h"
#include "support/files.h"

namespace catamount::testing {
namespace {

namespace fs = std::filesystem;
using std::string_literals::operator""s;

std::string MakeZipHeader(const std::string& member) {
  return "PK\3\4" + std::string(22, '\0') + static_cast<char>(member.size()) + "\0\0\0"s + member;
}

TEST(CheckOutputPath, AcceptsOnlyAnExistingFileOfTheSameFormat) {
  const std::map<std::string, std::optional<OutputFormat>> formats_by_contents = {
      {std::string(kArtifactMagic) + "rest", OutputFormat::kArtifact},
      {MakeZipHeader("nhwc.catm"), OutputFormat::kArtifact},
      {"\x08\x08\x12\x02pt\x28\x00\x3a\x05graph"s, OutputFormat::kOnnx},
      {MakeZipHeader("x.npy"), OutputFormat::kNpz},
      {"\xef\xbb\xbf\n<!DOCTYPE html>", OutputFormat::kHtml},
      {MakeZipHeader("archive/data.pkl"), std::nullopt},  // A PyTorch checkpoint.
      {"\x08\x01\x12\x04meta", std::nullopt},             // A SavedModel.
      {"\x08\x01\x10\x03\x18\x20", std::nullopt},         // A Caffe mean image.
      {"\xff\xd8\xff\xe0", std::nullopt},
      {"PK\3\4", std::nullopt},
      {"tench\ngoldfish\n", std::nullopt}};
  const TemporaryDirectory directory;
  for (const auto& [contents, actual_format] : formats_by_contents) {
    const fs::path path = directory.Write("file", contents);
    for (const OutputFormat format :
         {OutputFormat::kArtifact, OutputFormat::kOnnx, OutputFormat::kNpz, OutputFormat::kHtml}) {
      SCOPED_TRACE(EscapeControlCharacters(contents));
      const auto check = [&] { CheckOutputPath(path, format); };
      if (format == actual_format) {
        EXPECT_NO_THROW(check());
      } else {
        EXPECT_THAT(check, FailsWith<OverwriteError>("will not overwrite", path.string()));
      }
    }
  }
}

TEST(CheckOutputPath, AcceptsAMissingOrEmptyFile) {
  const TemporaryDirectory directory;
  EXPECT_NO_THROW(CheckOutputPath(directory / "none", OutputFormat::kOnnx));
  EXPECT_NO_THROW(CheckOutputPath(directory.Write("empty", ""), OutputFormat::kOnnx));
}

TEST(CheckOutputPath, RejectsAnInputThroughAnyLink) {
  const TemporaryDirectory directory;
  const std::array input_paths = {directory.Write("input", "<html>")};
  fs::create_symlink("input", directory / "symbolic");
  fs::create_hard_link(input_paths[0], directory / "hard");
  fs::create_directory_symlink(".", directory / "alias");
  for (const char* name : {"input", "symbolic", "hard", "alias/input"}) {
    EXPECT_THAT([&] { CheckOutputPath(directory / name, OutputFormat::kHtml, input_paths); },
                FailsWith<OverwriteError>("would overwrite the input"));
  }
}

TEST(CheckOutputPath, AcceptsExternalDataOnlyIfTheReplacedModelNamesIt) {
  const TemporaryDirectory directory;
  const fs::path path = directory.Write("m.onnx.data", "weights");
  const auto check = [&] { CheckOutputPath(path, OutputFormat::kOnnxData); };
  EXPECT_THAT(check, FailsWith<OverwriteError>("external data"));
  directory.Write("m.onnx", "location other.data");
  EXPECT_THAT(check, FailsWith<OverwriteError>("external data"));
  directory.Write("m.onnx", "location m.onnx.data");
  EXPECT_NO_THROW(check());
}

TEST(AtomicFile, LeavesNoFileUnlessCommitted) {
  const TemporaryDirectory directory;
  const fs::path path = directory.Write("file", "<html>old");
  AtomicFile(path, OutputFormat::kHtml).Write(0, std::as_bytes(std::span("new")));
  EXPECT_EQ(ReadFile(path), "<html>old");
  EXPECT_EQ(std::distance(fs::directory_iterator(directory.path()), {}), 1);
}

TEST(AtomicFile, PreservesOpenReadersAndPermissions) {
  const TemporaryDirectory directory;
  const fs::path path = directory.Write("file", "<html>old");
  const fs::perms private_file = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, private_file);
  const InputFile reader(path);
  AtomicFile file(path, OutputFormat::kHtml);
  file.Write(0, std::as_bytes(std::span(std::string_view("newer"))));
  file.Commit();
  EXPECT_EQ(reader.ReadPrefix(100), "<html>old");
  EXPECT_EQ(ReadFile(path), "newer");
  EXPECT_EQ(fs::status(path).permissions(), private_file);
}

}  // namespace
}  // namespace catamount::testing
