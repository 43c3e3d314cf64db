// The expected values are those of Pillow 13 and OpenCV 5. tests/python/test_preprocess.py
// compares with the libraries themselves, at full size.
#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <array>
#include <cmath>

#include "test_images.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;

constexpr std::array kInterpolations = {"nearest", "bilinear", "bicubic", "opencv-linear"};

std::vector<uint8_t> ResizeGrey(const Samples& grey, ImageSize size, const char* interpolation) {
  return Preprocess(EncodePng(grey), {{"channels", "grey"}, {"interpolation", interpolation}}, size)
      .values;
}

// Runs each test on every instruction set that this machine has.
class Resize : public ::testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(Targets, Resize, ::testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(Resize, CheckerboardShrunkFourAndAHalfTimes) {
  const Samples board = Generate(18, 9, 1, [](int x, int y, int) { return (x + y) % 2 * 255; });
  EXPECT_THAT(ResizeGrey(board, {4, 2}, "nearest"), ElementsAre(0, 0, 255, 255, 0, 0, 255, 255));
  EXPECT_THAT(ResizeGrey(board, {4, 2}, "bilinear"),
              ElementsAre(127, 127, 128, 128, 127, 127, 128, 128));
  EXPECT_THAT(ResizeGrey(board, {4, 2}, "bicubic"),
              ElementsAre(127, 128, 127, 128, 127, 128, 127, 128));
  EXPECT_THAT(ResizeGrey(board, {4, 2}, "opencv-linear"),
              ElementsAre(96, 96, 159, 159, 96, 96, 159, 159));
}

TEST_P(Resize, Enlarges) {
  const Samples small = {3, 2, 1, {0, 255, 40, 200, 10, 90}};
  const auto linear = ElementsAre(0, 159, 174, 40, 100, 120, 107, 65, 200, 81, 40, 90);
  EXPECT_THAT(ResizeGrey(small, {4, 3}, "bilinear"), linear);
  EXPECT_THAT(ResizeGrey(small, {4, 3}, "opencv-linear"), linear);
  EXPECT_THAT(ResizeGrey(small, {4, 3}, "bicubic"),
              ElementsAre(0, 182, 204, 25, 105, 125, 110, 62, 224, 68, 16, 98));
}

TEST_P(Resize, ShrinksATallImageVerticallyFirst) {
  const Samples tall =
      Generate(3, 11, 1, [](int x, int y, int) { return x * x * 91 + y * y * 37 + x * y * 53; });
  EXPECT_THAT(ResizeGrey(tall, {4, 2}, "bilinear"),
              ElementsAre(81, 99, 129, 161, 91, 134, 146, 124));
  EXPECT_THAT(ResizeGrey(tall, {4, 2}, "bicubic"),
              ElementsAre(77, 90, 128, 166, 90, 140, 151, 117));
}

TEST_P(Resize, CropMatchesTheWholeResizedImage) {
  const std::string file = EncodeJpeg(MakeNoise(150, 61), {.sampling_x = 2, .sampling_y = 2});
  for (const char* interpolation : kInterpolations) {
    for (const int resize : {33, 47, 61, 91}) {
      const PreprocessOptions options = {
          {"fit", "crop"}, {"interpolation", interpolation}, {"resize", std::to_string(resize)}};
      const Samples whole = Preprocess(file, options);
      for (const int side : {1, 15, 17, 33}) {
        const Region centre = {std::lrint((whole.width - side) / 2.0), (resize - side) / 2, side,
                               side};
        EXPECT_EQ(Preprocess(file, options, {side, side}), Crop(whole, centre))
            << interpolation << " to " << resize << ", cropped to " << side;
      }
    }
  }
}

TEST_P(Resize, RotatedFileMatchesAnUprightOne) {
  const Samples upright = MakeNoise(53, 37);
  const Samples rotated =
      Generate(37, 53, 3, [&](int x, int y, int c) { return upright.at(52 - y, x, c); });
  for (const char* interpolation : kInterpolations) {
    const PreprocessOptions options = {{"fit", "crop"}, {"interpolation", interpolation}};
    EXPECT_EQ(Preprocess(EncodePng(rotated, {.exif = MakeExif(6)}), options, {20, 18}),
              Preprocess(EncodePng(upright), options, {20, 18}));
  }
}

TEST_P(Resize, KeepsAFlatColourAtExtremeShapes) {
  for (const char* interpolation : kInterpolations) {
    for (const auto& [width, height] : {std::pair{1, 1}, {3000, 1}, {1, 3000}}) {
      for (const char* fit : {"stretch", "crop"}) {
        EXPECT_EQ(Preprocess(EncodePng(MakeSolid(width, height, {0, 77, 255})),
                             {{"fit", fit}, {"interpolation", interpolation}}, {19, 17}),
                  MakeSolid(19, 17, {0, 77, 255}));
      }
    }
  }
}

}  // namespace
}  // namespace catamount::testing
