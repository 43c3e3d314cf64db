// Exposure-normalized copies of calibration images. Dark, bright or flat images cover little of the
// input's range, so ranges and errors measured on them alone do not hold for ordinary images.
#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/quantize/calibration_data.h"
#include "image/input_writer.h"

namespace catamount::quantize {
namespace {

constexpr float kMaxPixelValue = 255;
// The mean and standard deviation of a well-exposed photo's pixel values.
constexpr double kNormalMean = 120;
constexpr double kNormalDeviation = 64;
// An image within these bounds counts as ordinary.
constexpr double kMaxMeanDistance = 50;
constexpr double kMinDeviation = 45;

/// A sample of a model with one image input, as 0-255 pixel values.
class CalibrationImage {
 public:
  CalibrationImage(const Tensor& input, const Preprocessing& config)
      : dtype_(input.dtype()),
        black_(PreprocessUniformImage(input.shape(), config, 0)),
        white_(PreprocessUniformImage(input.shape(), config, 255)),
        pixels_(DType::kFloat32, input.shape()) {
    if (config.fit == Fit::kLetterbox) padding_ = config.fill;
    const Tensor floats = input.ConvertedTo(DType::kFloat32);
    const std::span<const float> values = floats.values<float>();
    double sum = 0;
    double square_sum = 0;
    double count = 0;
    for (size_t i = 0; float& pixel : pixels_.values<float>()) {
      const auto [black, white] = GetRange(i);
      pixel = (values[i++] - black) / (white - black) * kMaxPixelValue;
      if (IsPadding(pixel)) continue;
      sum += pixel;
      square_sum += pixel * pixel;
      ++count;
    }
    if (count == 0) return;
    mean_ = sum / count;
    deviation_ = std::sqrt(std::max(square_sum / count - mean_ * mean_, 0.0));
  }

  bool IsOrdinary() const {
    return std::abs(mean_ - kNormalMean) <= kMaxMeanDistance && deviation_ >= kMinDeviation;
  }

  /// Returns the model's input for the image with the normal mean and standard deviation.
  Tensor Normalize() const {
    const double gain = kNormalDeviation / std::max(deviation_, 1.0);
    Tensor input(DType::kFloat32, pixels_.shape());
    const std::span<float> values = input.values<float>();
    for (size_t i = 0; const float pixel : pixels_.values<float>()) {
      const auto rescaled = static_cast<float>((pixel - mean_) * gain + kNormalMean);
      const float normalized =
          IsPadding(pixel) ? pixel : std::clamp(rescaled, 0.0F, kMaxPixelValue);
      const auto [black, white] = GetRange(i);
      values[i++] = black + (white - black) * normalized / kMaxPixelValue;
    }
    return input.ConvertedTo(dtype_);
  }

 private:
  /// Returns one image of a batch of `shape`, with every pixel at `value`.
  static Tensor PreprocessUniformImage(const Shape& shape, const Preprocessing& config,
                                       uint8_t value) {
    const Shape image_shape(shape.end() - 3, shape.end());
    const size_t height_axis = config.layout == ImageLayout::kNchw ? 1 : 0;
    Tensor image(DType::kFloat32, image_shape);
    InputWriter writer(config, *config.layout,
                       {image_shape[height_axis + 1], image_shape[height_axis]}, image);
    writer.Fill(value);
    writer.Finish();
    return image;
  }

  /// Returns the input values of a black and a white pixel at element `index`.
  std::pair<float, float> GetRange(size_t index) const {
    index %= black_values_.size();
    return {black_values_[index], white_values_[index]};
  }

  bool IsPadding(float pixel) const { return padding_ && std::abs(pixel - *padding_) < 0.5F; }

  DType dtype_;
  Tensor black_;
  Tensor white_;
  std::span<const float> black_values_ = black_.values<float>();
  std::span<const float> white_values_ = white_.values<float>();
  Tensor pixels_;
  std::optional<float> padding_;  ///< The pixel value of letterbox padding.
  double mean_ = kNormalMean;
  double deviation_ = 0;
};

}  // namespace

void AddNormalizedCopies(const ModelSignature& signature, Samples& samples) {
  if (!signature.preprocessing()) return;
  const Preprocessing& config = *signature.preprocessing();
  if (!config.mean_file.empty() && !config.mean_image) return;
  // An array for a dynamic input need not have the preprocessing's channel count.
  const auto is_image = [&](const Sample& sample) {
    const Shape& shape = sample[0].shape();
    const size_t channel_axis = shape.size() - (config.layout == ImageLayout::kNchw ? 3 : 1);
    return sample[0].size() > 0 && shape[channel_axis] == config.channel_count();
  };
  const auto is_ordinary = [&](const Sample& sample) {
    return !is_image(sample) || CalibrationImage(sample[0], config).IsOrdinary();
  };
  if (2 * std::ranges::count_if(samples.calibration, is_ordinary) >=
      std::ssize(samples.calibration)) {
    return;
  }
  const auto normalize = [&](const Sample& sample) {
    return is_image(sample) ? Sample{CalibrationImage(sample[0], config).Normalize()} : sample;
  };
  for (const Sample& sample : samples.GetChecked()) {
    samples.normalized_checked.push_back(normalize(sample));
  }
  // Interleaved, so that a measurement on the first few samples sees both kinds.
  for (Sample& sample : std::exchange(samples.calibration, {})) {
    samples.calibration.push_back(normalize(sample));
    samples.calibration.push_back(std::move(sample));
    ++samples.copy_count;
  }
}

}  // namespace catamount::quantize
