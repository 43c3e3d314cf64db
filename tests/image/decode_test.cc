#include <gmock/gmock.h>

#include <random>

#include "image/decoder.h"
#include "support/errors.h"
#include "test_images.h"

namespace catamount::testing {
namespace {

// The colour channels, with grey repeated and alpha dropped.
Samples ToRgb(const Samples& samples) {
  return Generate(samples.width, samples.height, 3, [&](int x, int y, int c) {
    return samples.at(x, y, samples.channels < 3 ? 0 : c);
  });
}

Samples DecodeRegion(const std::string& file, const Region& region) {
  const Bitmap bitmap = ImageDecoder(AsBytes(file)).Decode(region);
  return Generate(static_cast<int>(bitmap.width()), static_cast<int>(bitmap.height()), 3,
                  [&](int x, int y, int c) { return GetBytes(bitmap.At(x, y))[c]; });
}

std::vector<std::string> EncodeInEachFormat(const Samples& samples) {
  return {EncodeJpeg(samples), EncodeJpeg(samples, {.progressive = true}), EncodePng(samples),
          EncodeWebp(samples)};
}

// At quality 100 only the rounding of the colour conversion and of the transform remains.
constexpr int kJpegError = 4;

TEST(Decode, PngOfEveryColourTypeAndDepth) {
  for (const int channels : {1, 2, 3, 4}) {
    const Samples samples = MakeNoise(13, 9, channels);
    for (const int depth : {8, 16}) {
      for (const bool interlaced : {false, true}) {
        EXPECT_EQ(Preprocess(EncodePng(samples, {.depth = depth, .interlaced = interlaced})),
                  ToRgb(samples))
            << channels << " channels of " << depth << " bits";
      }
    }
  }
}

TEST(Decode, PngWithFewBits) {
  const Samples indices = {3, 1, 1, {0, 1, 2}};
  EXPECT_EQ(Preprocess(EncodePng(indices, {.depth = 2})), ToRgb({3, 1, 1, {0, 85, 170}}));
  const std::vector<uint8_t> palette = {9, 8, 7, 60, 50, 40, 1, 2, 255};
  EXPECT_EQ(Preprocess(EncodePng(indices, {.depth = 2, .palette = palette})).values, palette);
}

TEST(Decode, JpegInGreyAndColour) {
  for (const int channels : {1, 3}) {
    const Samples samples = MakeNoise(21, 13, channels);
    const Samples baseline = Preprocess(EncodeJpeg(samples));
    EXPECT_LE(GetMaxDifference(baseline, ToRgb(samples)), kJpegError);
    EXPECT_EQ(Preprocess(EncodeJpeg(samples, {.progressive = true})), baseline);
  }
}

TEST(Decode, CmykJpeg) {
  const Samples inverted_cmyk = MakeSolid(9, 9, {255, 100, 0, 204});
  EXPECT_EQ(Preprocess(EncodeJpeg(inverted_cmyk)), MakeSolid(9, 9, {204, 80, 0}));
  EXPECT_LE(GetMaxDifference(Preprocess(EncodeJpeg(inverted_cmyk, {.ycck = true})),
                             MakeSolid(9, 9, {204, 80, 0})),
            1);
}

TEST(Decode, WebpDropsAlpha) {
  const Samples samples = MakeSolid(5, 4, {200, 100, 50, 30});
  EXPECT_EQ(Preprocess(EncodeWebp(samples)), ToRgb(samples));
}

TEST(Decode, GreyIsLuma) {
  const Samples primaries = {3, 1, 3, {255, 0, 0, 0, 255, 0, 0, 0, 255}};
  EXPECT_THAT(Preprocess(EncodePng(primaries), {{"channels", "grey"}}).values,
              ::testing::ElementsAre(76, 150, 29));
}

TEST(Decode, AppliesEveryOrientation) {
  const Samples upright = {3, 2, 1, {10, 50, 90, 130, 170, 210}};
  const std::vector<Samples> stored = {upright,
                                       {3, 2, 1, {90, 50, 10, 210, 170, 130}},
                                       {3, 2, 1, {210, 170, 130, 90, 50, 10}},
                                       {3, 2, 1, {130, 170, 210, 10, 50, 90}},
                                       {2, 3, 1, {10, 130, 50, 170, 90, 210}},
                                       {2, 3, 1, {90, 210, 50, 170, 10, 130}},
                                       {2, 3, 1, {210, 90, 170, 50, 130, 10}},
                                       {2, 3, 1, {130, 10, 170, 50, 210, 90}}};
  for (int tag = 1; tag <= 8; ++tag) {
    const Samples samples = ToRgb(stored[tag - 1]);
    const std::string exif = MakeExif(tag);
    for (const std::string& file :
         {EncodeJpeg(samples, {.exif = exif}), EncodeJpeg(samples, {.exif = MakeExif(tag, true)}),
          EncodePng(samples, {.exif = exif}), EncodePng(samples, {.exif = exif, .exif_last = true}),
          EncodeWebp(samples, exif), EncodeWebp(samples, std::string(kExifSignature) + exif)}) {
      EXPECT_LE(GetMaxDifference(Preprocess(file), ToRgb(upright)), kJpegError)
          << "orientation " << tag;
    }
  }
}

TEST(Decode, IgnoresInvalidExif) {
  const Samples samples = MakeNoise(4, 3);
  for (const std::string& exif :
       {MakeExif(0), MakeExif(9), MakeExif(6).substr(0, 12), std::string("junk")}) {
    EXPECT_EQ(Preprocess(EncodeWebp(samples, exif)), samples);
  }
}

TEST(Decode, RegionMatchesAFullDecode) {
  std::mt19937 random(1);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  const Samples samples = MakeNoise(150, 70);
  for (int round = 0; round < 48; ++round) {
    const std::string file = EncodeJpeg(samples, {.progressive = round >= 24,
                                                  .sampling_x = 1 << round % 3,
                                                  .sampling_y = 1 + round / 3 % 2,
                                                  .exif = MakeExif(1 + round % 8)});
    const Samples whole = Preprocess(file);
    for (int i = 0; i < 8; ++i) {
      const int64_t left = below(whole.width);
      const int64_t top = below(whole.height);
      const Region region = {left, top, 1 + below(whole.width - left),
                             1 + below(whole.height - top)};
      ASSERT_EQ(DecodeRegion(file, region), Crop(whole, region)) << "round " << round;
    }
  }
}

TEST(Decode, TruncatedFileIsAnErrorEvenIfTheRegionIsComplete) {
  for (const std::string& file : EncodeInEachFormat(MakeNoise(8, 40))) {
    for (size_t size = 12; size < file.size() - (file.ends_with("\xff\xd9") ? 2 : 0); ++size) {
      ASSERT_THAT([&] { DecodeRegion(file.substr(0, size), {0, 0, 1, 1}); },
                  FailsWith<InputError>("truncated"))
          << size << " of " << file.size();
    }
  }
}

TEST(Decode, EndMarkerOfAThumbnailDoesNotHideTruncation) {
  const std::string file =
      EncodeJpeg(MakeNoise(8, 64), {.exif = MakeExif(1) + EncodeJpeg(MakeNoise(2, 2))});
  EXPECT_THAT([&] { DecodeRegion(file.substr(0, file.size() - 50), {0, 0, 1, 1}); },
              FailsWith<InputError>("truncated"));
}

TEST(Decode, CompleteJpegNeedsNoEndMarker) {
  for (int height = 1; height < 40; ++height) {
    for (const Samples& samples :
         {MakeNoise(24, height), MakeNoise(24, height, 1), MakeSolid(24, height, {9, 9, 9})}) {
      for (const bool progressive : {false, true}) {
        const std::string file = EncodeJpeg(samples, {.progressive = progressive});
        for (const size_t padding : {0, 1, 4096}) {
          ASSERT_EQ(Preprocess(file.substr(0, file.size() - 2) + std::string(padding, '\0')),
                    Preprocess(file))
              << height << " rows, " << padding << " bytes of padding";
        }
      }
    }
  }
}

// Zero bits are a valid end of a block, so truncation within the last blocks is undetectable.
TEST(Decode, ZeroPaddingReplacesAtMostTheLastJpegBlocks) {
  const Region before_last_block = {0, 0, 16, 16};
  for (const bool progressive : {false, true}) {
    const std::string file = EncodeJpeg(MakeNoise(16, 24), {.progressive = progressive});
    const Samples expected = DecodeRegion(file, before_last_block);
    const size_t last_block_bytes = progressive ? 12 : file.size() / 6;
    for (size_t size = 12; size < file.size(); ++size) {
      const std::string padded = file.substr(0, size) + std::string(file.size(), '\0');
      try {
        ASSERT_EQ(DecodeRegion(padded, before_last_block), expected) << size;
        ASSERT_GE(size, file.size() - last_block_bytes);
      } catch (const InputError& error) {
        ASSERT_THAT(error.what(), ::testing::HasSubstr("JPEG"));
      }
    }
  }
}

TEST(Decode, MissingJpegRowsAreAnError) {
  std::string file = EncodeJpeg(MakeNoise(32, 32));
  file.erase(file.size() - 500, 498);
  EXPECT_THAT([&] { Preprocess(file); }, FailsWith<InputError>("JPEG", "premature end"));
}

TEST(Decode, BytesAfterTheEndAreIgnored) {
  for (const std::string& file : EncodeInEachFormat(MakeNoise(9, 7))) {
    EXPECT_EQ(Preprocess(file + "a video, as phones append one"), Preprocess(file));
  }
}

TEST(Decode, CorruptFileDecodesOrFailsAndPrintsNothing) {
  std::mt19937 random(2);
  int errors = 0;
  ::testing::internal::CaptureStderr();
  for (const std::string& file : EncodeInEachFormat(MakeNoise(12, 10))) {
    for (int round = 0; round < 200; ++round) {
      std::string damaged = file;
      damaged[random() % file.size()] ^= static_cast<char>(1 << random() % 8);
      try {
        Preprocess(damaged, {{"fit", "crop"}}, {4, 4});
      } catch (const InputError&) {
        ++errors;
      }
    }
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_GT(errors, 0);
}

TEST(Decode, RejectsImagesBeyondTheLimits) {
  std::string jpeg = EncodeJpeg(MakeNoise(8, 8));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  EXPECT_THAT([&] { Preprocess(jpeg); }, FailsWith<InputError>("60000x60000", "134217728"));

  std::string webp = EncodeWebp(MakeNoise(8, 8));
  webp.replace(webp.find("VP8L") + 9, 4, "\xff\xff\xff\x0f");
  EXPECT_THAT([&] { Preprocess(webp); }, FailsWith<InputError>("16384x16384", "134217728"));

  const std::string png = EncodePng(MakeSolid(65536, 1, {0}));
  EXPECT_THAT([&] { Preprocess(png); }, FailsWith<InputError>("65536x1", "65535"));
}

TEST(Decode, RejectsTooManyScans) {
  std::string file = EncodeJpeg(MakeNoise(8, 8, 1), {.progressive = true});
  const size_t first = file.find("\xff\xda");
  const std::string scan = file.substr(first, file.find("\xff\xc4", first) - first);
  for (int i = 0; i < 500; ++i) file.insert(first, scan);
  EXPECT_THAT([&] { Preprocess(file); }, FailsWith<InputError>("more than 500 scans"));
}

TEST(Decode, RejectsOtherFiles) {
  EXPECT_THAT([] { Preprocess(""); }, FailsWith<InputError>("empty"));
  for (const char* file : {"GIF", "RIFF", "RIFF....WAVEfmt ", "BMW 320i, BMW 520i, BMW 740i"}) {
    EXPECT_THAT([&] { Preprocess(file); }, FailsWith<InputError>("not a JPEG, PNG, WebP"));
  }
}

}  // namespace
}  // namespace catamount::testing
