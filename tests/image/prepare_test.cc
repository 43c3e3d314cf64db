#include "image/prepare.h"

#include <gmock/gmock.h>

#include <thread>

#include "support/errors.h"
#include "support/files.h"
#include "test_images.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::FieldsAre;

constexpr int64_t kDynamic = ImageInput::kDynamic;

Preprocessing MakeConfig(const std::string& preset, PreprocessOptions options = {}) {
  options["preset"] = preset;
  return Preprocessing::FromOptions(options);
}

PreparedImage Prepare(const Samples& samples, const Preprocessing& config, const Shape& shape) {
  return PrepareImage(AsBytes(EncodePng(samples)), config, {.shape = shape});
}

std::vector<float> ToVector(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

auto MakeResolver(const Preprocessing& config, const Shape& shape, DType dtype = DType::kFloat32) {
  return [=] { ResolvePreprocessing(config, {dtype, shape}); };
}

TEST(Prepare, PresetsNormalise) {
  const auto values = [](const char* preset) {
    const Preprocessing config = MakeConfig(preset, {{"layout", "nchw"}});
    return ToVector(Prepare(MakeSolid(5, 4, {10, 100, 250}), config, {1, 3, 1, 1}).tensor);
  };
  EXPECT_THAT(values("raw"), ElementsAre(10, 100, 250));
  EXPECT_THAT(values("caffe"), ElementsAre(250 - 104, 100 - 117, 10 - 123));
  EXPECT_THAT(values("keras"), ElementsAre(250 - 103.939F, 100 - 116.779F, 10 - 123.68F));
  EXPECT_THAT(values("torchvision"),
              ElementsAre((10 / 255.0F - 0.485F) / 0.229F, (100 / 255.0F - 0.456F) / 0.224F,
                          (250 / 255.0F - 0.406F) / 0.225F));
}

TEST(Prepare, LayoutFollowsTheInput) {
  const Samples samples =
      Generate(2, 2, 3, [](int x, int y, int c) { return 100 * c + 10 * y + x; });
  const auto planes = ElementsAre(0, 1, 10, 11, 100, 101, 110, 111, 200, 201, 210, 211);
  EXPECT_THAT(ToVector(Prepare(samples, MakeConfig("raw"), {1, 3, 2, 2}).tensor), planes);
  EXPECT_THAT(ToVector(Prepare(samples, MakeConfig("raw"), {3, 2, 2}).tensor), planes);
  EXPECT_THAT(ToVector(Prepare(samples, MakeConfig("raw"), {1, 2, 2, 3}).tensor),
              ElementsAreArray(samples.values));
}

TEST(Prepare, DynamicSidesFollowTheImage) {
  const auto shape = [](const Preprocessing& config, const Shape& input) {
    return Prepare(MakeNoise(50, 30), config, input).tensor.shape();
  };
  EXPECT_THAT(shape(MakeConfig("torchvision"), {kDynamic, 3, kDynamic, kDynamic}),
              ElementsAre(1, 3, 30, 50));
  EXPECT_THAT(shape(MakeConfig("raw", {{"resize", "16"}}), {kDynamic, kDynamic, 3}),
              ElementsAre(16, 26, 3));
  EXPECT_THAT(shape(MakeConfig("raw"), {8, 3, 12, kDynamic}), ElementsAre(1, 3, 12, 20));
  EXPECT_THAT(shape(MakeConfig("raw"), {1, 3, kDynamic, 100}), ElementsAre(1, 3, 60, 100));
  EXPECT_THAT([&] { shape(MakeConfig("raw", {{"resize", "60000"}}), {3, kDynamic, kDynamic}); },
              FailsWith<InputError>("resized image", "100000x60000"));
}

TEST(Prepare, CropTruncatesTheLongSideAndRoundsHalvesToEven) {
  const auto placement = [](int width) {
    return Prepare(MakeSolid(width, 100, {0}), MakeConfig("torchvision"), {1, 3, 224, 224})
        .placement;
  };
  EXPECT_THAT(placement(101), FieldsAre(258.0 / 101, 2.56, -17, -16));
  EXPECT_THAT(placement(102), FieldsAre(261.0 / 102, 2.56, -18, -16));
  EXPECT_THAT(placement(103), FieldsAre(263.0 / 103, 2.56, -20, -16));
}

TEST(Prepare, TransformOfEachFitInAWideInput) {
  const auto placement = [](const PreprocessOptions& options) {
    return Prepare(MakeNoise(20, 20), MakeConfig("raw", options), {1, 3, 10, 40}).placement;
  };
  EXPECT_THAT(placement({}), FieldsAre(2, 0.5, 0, 0));
  EXPECT_THAT(placement({{"resize", "20"}}), FieldsAre(4, 1, -20, -5));
  EXPECT_THAT(placement({{"fit", "crop"}}), FieldsAre(2, 2, 0, -15));
  EXPECT_THAT(placement({{"fit", "crop"}, {"resize", "20"}}), FieldsAre(4, 4, -20, -35));
  EXPECT_THAT(placement({{"fit", "letterbox"}}), FieldsAre(0.5, 0.5, 15, 0));
}

TEST(Prepare, LetterboxPaddingIsNormalisedLikePixels) {
  const Preprocessing config = MakeConfig(
      "raw", {{"fit", "letterbox"}, {"fill", "20"}, {"channels", "grey"}, {"scale", "1/2"}});
  EXPECT_THAT(ToVector(Prepare(MakeSolid(90, 1, {200}), config, {1, 1, 4, 2}).tensor),
              ElementsAre(10, 10, 100, 100, 10, 10, 10, 10));
}

TEST(Prepare, ThreadsFillTheRowsOfABatch) {
  const Preprocessing config = MakeConfig("torchvision");
  Tensor batch(DType::kFloat32, {4, 3, 20, 20});
  const auto image = [](int row) { return MakeNoise(40 + row, 33); };
  {
    std::vector<std::jthread> threads(4);
    for (int row = 0; row < 4; ++row) {
      threads[row] = std::jthread(
          [&, row] { PrepareImageInto(AsBytes(EncodePng(image(row))), config, batch, row); });
    }
  }
  for (int row = 0; row < 4; ++row) {
    EXPECT_EQ(ToVector(batch.Rows(row, row + 1)),
              ToVector(Prepare(image(row), config, batch.shape()).tensor));
  }
  EXPECT_THAT([&] { PrepareImageInto(AsBytes(EncodePng(image(0))), config, batch, 4); },
              FailsWith<InputError>("image 4", "4x3x20x20"));
}

TEST(Prepare, FormatIsDetectedByContentAndErrorsNameTheFile) {
  const TemporaryDirectory directory;
  const auto prepare = [](const std::filesystem::path& path) {
    return ToVector(
        PrepareImage(path, MakeConfig("raw"), {.shape = {kDynamic, kDynamic, 3}}).tensor);
  };
  EXPECT_THAT(prepare(directory.Write("png.JPEG", EncodePng(MakeSolid(1, 1, {1, 2, 3})))),
              ElementsAre(1, 2, 3));
  EXPECT_THAT([&] { prepare(directory.Write("text.png", "text")); },
              FailsWith<InputError>("text.png: not a JPEG"));
  EXPECT_THAT([&] { prepare(directory / "absent.png"); }, FailsWith<FileError>("absent.png"));
}

TEST(Resolve, MakesTheLayoutAndTheLengthExplicit) {
  const auto resolve = [](const Preprocessing& config, const Shape& shape) {
    PreprocessOptions options = ResolvePreprocessing(config, {.shape = shape}).ToOptions();
    return options["layout"] + " " + options["resize"];
  };
  EXPECT_EQ(resolve(MakeConfig("torchvision"), {1, 3, 224, 224}), "nchw 256");
  EXPECT_EQ(resolve(MakeConfig("torchvision"), {kDynamic, 299, 299, 3}), "nhwc 341");
  EXPECT_EQ(resolve(MakeConfig("torchvision"), {1, 3, kDynamic, kDynamic}), "nchw none");
  EXPECT_EQ(resolve(MakeConfig("torchvision", {{"resize", "1/0.95"}}), {3, 224, 224}), "nchw 235");
}

TEST(Resolve, ErrorsNameTheMismatch) {
  const Preprocessing raw = MakeConfig("raw");
  EXPECT_THAT(MakeResolver(raw, {kDynamic, 784}), FailsWith<InputError>("rank 3 or 4", "[?, 784]"));
  EXPECT_THAT(MakeResolver(raw, {1, 3, 8, 3}), FailsWith<InputError>("set layout"));
  EXPECT_THAT(MakeResolver(raw, {1, 4, 8, 8}), FailsWith<InputError>("1 or 3 channels"));
  EXPECT_THAT(MakeResolver(raw, {1, 1, 28, 28}), FailsWith<InputError>("set channels to grey"));
  EXPECT_THAT(MakeResolver(raw, {1, 3, 0, 8}), FailsWith<InputError>("sides from 1"));
  EXPECT_THAT(MakeResolver(raw, {1, 3, 8, 8}, DType::kInt64), FailsWith<InputError>("not int64"));
  EXPECT_THAT(MakeResolver(MakeConfig("caffe"), {1, 3, 8, 8}, DType::kUint8),
              FailsWith<InputError>("uint8", "preset raw"));
  EXPECT_THAT(MakeResolver(MakeConfig("raw", {{"layout", "nhwc"}}), {1, 3, 8, 8}),
              FailsWith<InputError>("8 channels as nhwc"));

  const Preprocessing resized = MakeConfig("raw", {{"resize", "6"}});
  EXPECT_THAT(MakeResolver(resized, {1, 3, 8, 8}), FailsWith<InputError>("resize is 6", "from 8"));
  EXPECT_THAT(MakeResolver(resized, {1, 3, 8, kDynamic}), FailsWith<InputError>("resize to none"));
  EXPECT_THAT(
      MakeResolver(MakeConfig("raw", {{"fit", "letterbox"}, {"resize", "9"}}), {1, 3, 8, 8}),
      FailsWith<InputError>("letterbox", "resize to none"));
}

TEST(Prepare, CostComesFromTheHeader) {
  // The frame header claims 8000x6000 pixels, which the data does not hold.
  const auto estimate = [](bool progressive, std::optional<int64_t> max_pixels = {}) {
    std::string file =
        EncodeJpeg(MakeNoise(8, 8), {.progressive = progressive, .exif = MakeExif(6)});
    file.replace(file.find(progressive ? "\xff\xc2" : "\xff\xc0") + 5, 4, "\x17\x70\x1f\x40");
    return EstimatePrepareCost(AsBytes(file), MakeConfig("raw"),
                               {.shape = {1, 3, kDynamic, kDynamic}}, max_pixels);
  };
  constexpr double kPixels = 8000 * 6000;
  EXPECT_EQ(estimate(false).shape, (Shape{1, 3, 8000, 6000}));
  EXPECT_NEAR(estimate(false).scratch_bytes / kPixels, 4.2, 0.2);
  EXPECT_NEAR(estimate(true).scratch_bytes / kPixels, 10.2,
              0.2);  // Three 16-bit coefficients more.
  EXPECT_THAT([&] { estimate(false, 1000); }, FailsWith<InputError>("8000x6000"));
}

}  // namespace
}  // namespace catamount::testing
