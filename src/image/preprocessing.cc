#include "image/preprocessing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "base/check.h"
#include "base/limits.h"
#include "base/text.h"

namespace catamount {
namespace {

enum class Preset : uint8_t { kTorchvision, kCaffe, kMlSuite, kKeras, kRaw };
constexpr auto GetEnumNames(Preset) {
  return MakeNames("torchvision", "caffe", "ml-suite", "keras", "raw");
}

Preprocessing GetPresetConfig(Preset preset) {
  switch (preset) {
    case Preset::kTorchvision:
      return {.fit = Fit::kCrop,
              .resize = Ratio{256, 224},
              .scale = {1, 255},
              .mean = {0.485, 0.456, 0.406},
              .std = {0.229, 0.224, 0.225}};
    case Preset::kCaffe:
    case Preset::kMlSuite:
      return {.interpolation = Interpolation::kOpenCvLinear,
              .channels = ChannelOrder::kBgr,
              .mean = {104, 117, 123}};
    case Preset::kKeras:
      return {.interpolation = Interpolation::kNearest,
              .channels = ChannelOrder::kBgr,
              .mean = {103.939, 116.779, 123.68}};
    case Preset::kRaw:
      break;
  }
  return {};
}

// Parses numbers delimited by `separator`. Returns none if `text` contains anything else.
std::vector<double> SplitNumbers(std::string_view text, char separator) {
  constexpr double kMax = std::numeric_limits<float>::max();
  std::vector<double> numbers;
  for (size_t begin = 0, end = 0; begin <= text.size(); begin = end + 1) {
    end = std::min(text.find(separator, begin), text.size());
    const auto number = ParseNumber(Trim(text.substr(begin, end - begin), " "), -kMax, kMax);
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

std::optional<Ratio> ParsePositiveRatio(std::string_view text) {
  const std::vector<double> terms = SplitNumbers(text, '/');
  if (terms.empty() || terms.size() > 2 || std::ranges::min(terms) <= 0) return std::nullopt;
  return terms.size() == 1 ? Ratio{terms[0]} : Ratio{terms[0], terms[1]};
}

std::string ToString(const Ratio& fraction) {
  return fraction.denominator ? fmt::format("{}/{}", fraction.numerator, *fraction.denominator)
                              : fmt::format("{}", fraction.numerator);
}

bool IsWholeUpTo(double number, int64_t max) {
  return number >= 0 && number <= static_cast<double>(max) && number == std::floor(number);
}

std::optional<Ratio> ParseResize(std::string_view text) {
  if (text == "none") return std::nullopt;
  const std::optional<Ratio> resize = ParsePositiveRatio(text);
  Check<InputError>(
      resize && (resize->denominator || IsWholeUpTo(resize->numerator, kMaxImageSide)),
      "resize is '{}'; expected a length from 1 to {}, a multiple of the input's "
      "such as 256/224, HEIGHTxWIDTH, or none",
      text, kMaxImageSide);
  return resize;
}

void SetResize(Preprocessing& config, std::string_view text) {
  const size_t separator = std::min(text.find('x'), text.size());
  const auto height = ParseNumber<int64_t>(text.substr(0, separator), 1, kMaxImageSide);
  const auto width = ParseNumber<int64_t>(Trim(text.substr(separator), "x"), 1, kMaxImageSide);
  if (height && width) config.resize_box = {*width, *height};
  config.resize = config.resize_box ? std::nullopt : ParseResize(text);
}

uint8_t ParseFill(std::string_view text) {
  const std::vector<double> values = SplitNumbers(text, ',');
  Check<InputError>(values.size() == 1 && IsWholeUpTo(values[0], 255),
                    "fill is '{}'; expected a pixel value from 0 to 255", text);
  return static_cast<uint8_t>(values[0]);
}

Ratio ParseScale(std::string_view text) {
  if (const std::optional<Ratio> scale = ParsePositiveRatio(text)) return *scale;
  Fail<InputError>("scale is '{}'; expected a positive number, or a fraction such as 1/255", text);
}

std::vector<double> ParseValues(std::string_view text, std::string_view name) {
  std::vector<double> values = SplitNumbers(text, ',');
  Check<InputError>(values.size() == 1 || values.size() == 3,
                    "{} is '{}'; expected one number, or three with commas between them", name,
                    text);
  return values;
}

void SetMean(Preprocessing& config, std::string_view text) {
  const bool numeric = text.find_first_not_of("0123456789+-.eE, ") == std::string_view::npos;
  config.mean = numeric ? ParseValues(text, "mean") : std::vector<double>{0};
  config.mean_file = numeric ? "" : text;
}

void SetOption(Preprocessing& config, std::string_view name, std::string_view text) {
  constexpr auto kNames = MakeNames("preset", "fit", "resize", "rounding", "interpolation", "fill",
                                    "channels", "scale", "mean", "std", "layout");
  Check<InputError>(std::ranges::count(kNames, name) > 0,
                    "unknown preprocessing option '{}'; expected one of {}", name,
                    fmt::join(kNames, ", "));
  if (name == "fit") config.fit = ParseEnum<Fit>(text, name);
  if (name == "resize") SetResize(config, text);
  if (name == "rounding") config.rounding = ParseEnum<CropRounding>(text, name);
  if (name == "interpolation") config.interpolation = ParseEnum<Interpolation>(text, name);
  if (name == "fill") config.fill = ParseFill(text);
  if (name == "channels") config.channels = ParseEnum<ChannelOrder>(text, name);
  if (name == "scale") config.scale = ParseScale(text);
  if (name == "mean") SetMean(config, text);
  if (name == "std") config.std = ParseValues(text, name);
  if (name == "layout") config.layout = ParseEnum<ImageLayout>(text, name);
}

// A wrong default for any of these would lower accuracy without an error.
void CheckRequiredOptions(const PreprocessOptions& options) {
  std::vector<std::string_view> missing;
  for (const char* name : {"fit", "interpolation", "channels", "scale", "mean", "std"}) {
    if (!options.contains(name)) missing.emplace_back(name);
  }
  Check<InputError>(missing.empty(),
                    "the preprocessing lacks {}; give each, or a preset to start from: {}",
                    fmt::join(missing, ", "), fmt::join(GetEnumNames(Preset{}), ", "));
}

void CheckOptionsAreConsistent(const Preprocessing& config, const PreprocessOptions& options) {
  Check<InputError>(
      config.channel_count() == 3 || (config.mean.size() == 1 && config.std.size() == 1),
      "grey has one channel; give one value for mean and one for std");
  Check<InputError>(std::ranges::min(config.std) > 0, "std is '{}'; expected positive numbers",
                    fmt::join(config.std, ","));
  Check<InputError>(config.fit == Fit::kLetterbox || !options.contains("fill"),
                    "fill applies only where fit is letterbox, not {}", GetName(config.fit));
}

}  // namespace

Preprocessing Preprocessing::FromOptions(const PreprocessOptions& options) {
  const auto preset = options.find("preset");
  Preprocessing config;
  if (preset != options.end())
    config = GetPresetConfig(ParseEnum<Preset>(preset->second, "preset"));
  for (const auto& [name, text] : options) SetOption(config, name, text);
  // A preset's `resize` is the margin of its crop.
  if (config.fit != Fit::kCrop && !options.contains("resize")) config.resize.reset();

  if (preset == options.end()) CheckRequiredOptions(options);
  CheckOptionsAreConsistent(config, options);
  return config;
}

PreprocessOptions Preprocessing::ToOptions() const {
  PreprocessOptions options;
  options["fit"] = GetName(fit);
  options["resize"] = resize ? ToString(*resize) : "none";
  if (resize_box) options["resize"] = fmt::format("{}x{}", resize_box->height, resize_box->width);
  if (rounding != CropRounding::kTorchvision) options["rounding"] = GetName(rounding);
  options["interpolation"] = GetName(interpolation);
  if (fit == Fit::kLetterbox) options["fill"] = std::to_string(fill);
  options["channels"] = GetName(channels);
  options["scale"] = ToString(scale);
  options["mean"] = !mean_file.empty() ? mean_file : fmt::format("{}", fmt::join(mean, ","));
  options["std"] = fmt::format("{}", fmt::join(std, ","));
  if (layout) options["layout"] = GetName(*layout);
  return options;
}

}  // namespace catamount
