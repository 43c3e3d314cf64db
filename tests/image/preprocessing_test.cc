#include "image/preprocessing.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/errors.h"

namespace catamount::testing {
namespace {

auto MakeParser(PreprocessOptions options) {
  options.emplace("preset", "raw");
  return [options] { Preprocessing::FromOptions(options); };
}

TEST(Preprocessing, OptionsExpandThePreset) {
  const PreprocessOptions expected = {
      {"fit", "crop"},     {"resize", "256/224"},         {"interpolation", "bilinear"},
      {"channels", "rgb"}, {"mean", "0.485,0.456,0.406"}, {"std", "0.229,0.224,0.225"},
      {"scale", "1/255"}};
  EXPECT_EQ(Preprocessing::FromOptions({{"preset", "torchvision"}}).ToOptions(), expected);
}

TEST(Preprocessing, RoundTripIsExact) {
  const std::vector<PreprocessOptions> changes = {
      {},
      {{"fit", "letterbox"}, {"fill", "0"}, {"layout", "nhwc"}},
      {{"resize", "1/0.95"}, {"interpolation", "bicubic"}},
      {{"resize", "none"}, {"scale", "0.00392156862745098"}},
      {{"channels", "grey"}, {"mean", "-0.30000000000000004"}, {"std", "1e-7"}},
      {{"resize", "300"}, {"mean", " 1, 2 ,3 "}, {"scale", "1 / 127.5"}}};
  for (const char* preset : {"torchvision", "caffe", "keras", "raw"}) {
    for (PreprocessOptions options : changes) {
      options["preset"] = preset;
      const Preprocessing config = Preprocessing::FromOptions(options);
      EXPECT_EQ(Preprocessing::FromOptions(config.ToOptions()), config);
    }
  }
}

TEST(Preprocessing, AnotherFitDropsThePresetsMargin) {
  EXPECT_FALSE(Preprocessing::FromOptions({{"preset", "torchvision"}, {"fit", "stretch"}}).resize);
}

TEST(Preprocessing, OptionsAreRequiredWithoutAPreset) {
  EXPECT_THAT([] { Preprocessing::FromOptions({{"mean", "0.5"}, {"std", "0.5"}}); },
              FailsWith<InputError>("lacks fit, interpolation, channels, scale;", "torchvision"));
  EXPECT_THAT([] { Preprocessing::FromOptions({}); }, FailsWith<InputError>("lacks"));
}

TEST(Preprocessing, UnknownNamesListTheChoices) {
  EXPECT_THAT(MakeParser({{"preset", "torch"}}),
              FailsWith<InputError>("'torch'", "caffe, ml-suite, keras, raw"));
  EXPECT_THAT(MakeParser({{"size", "3"}}), FailsWith<InputError>("'size'", "fit, resize"));
  EXPECT_THAT(MakeParser({{"fit", "pad"}}), FailsWith<InputError>("'pad'", "letterbox"));
  EXPECT_THAT(MakeParser({{"interpolation", "area"}}), FailsWith<InputError>("opencv-linear"));
  EXPECT_THAT(MakeParser({{"channels", "rgba"}}), FailsWith<InputError>("rgb, bgr, grey"));
  EXPECT_THAT(MakeParser({{"layout", "chw"}}), FailsWith<InputError>("nchw, nhwc"));
}

TEST(Preprocessing, BadNumbersAreQuoted) {
  const std::map<std::string, std::vector<std::string>> cases = {
      {"resize", {"", "0", "-1", "256.5", "256x0", "1e9", "1/0"}},
      {"scale", {"0", "1/0", "1/2/3", "nan", "inf", "1,5"}},
      {"mean", {"", "1,2", "1,2,3,", "1 2 3", "1,2,3,4", "1e99"}},
      {"std", {"0", "1,-1,1"}},
      {"fill", {"256", "1.5", "grey"}}};
  for (const auto& [option, values] : cases) {
    for (const std::string& value : values) {
      EXPECT_THAT(MakeParser({{option, value}}),
                  FailsWith<InputError>(fmt::format("{} is '{}'", option, value)));
    }
  }
}

TEST(Preprocessing, OptionsMustBeConsistent) {
  EXPECT_THAT(MakeParser({{"preset", "caffe"}, {"channels", "grey"}}),
              FailsWith<InputError>("one value for mean"));
  EXPECT_THAT(MakeParser({{"fill", "0"}}), FailsWith<InputError>("letterbox"));
}

}  // namespace
}  // namespace catamount::testing
