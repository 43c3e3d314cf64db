#include "image/input_writer.h"

#include <algorithm>
#include <type_traits>

namespace catamount {
namespace {

float GetChannelStd(const Preprocessing& config, int channel) {
  return static_cast<float>(config.std[channel % config.std.size()]);
}

}  // namespace

InputWriter::InputWriter(const Preprocessing& config, ImageLayout layout, ImageSize size,
                         Tensor input)
    : config_(&config),
      input_(std::move(input)),
      size_(size),
      channels_(config.channel_count()),
      stride_channel_(layout == ImageLayout::kNchw ? size.width * size.height : 1),
      stride_x_(layout == ImageLayout::kNchw ? 1 : channels_) {
  for (int c = 0; c < channels_; ++c) {
    formulas_[c] = {.byte = config.channels == ChannelOrder::kBgr ? 2 - c : c,
                    .numerator = static_cast<float>(config.scale.numerator),
                    .denominator = static_cast<float>(config.scale.denominator.value_or(1)),
                    .mean = static_cast<float>(config.mean[c % config.mean.size()]),
                    .deviation = config.mean_image ? 1 : GetChannelStd(config, c)};
    for (int pixel_value = 0; pixel_value < 256; ++pixel_value) {
      values_[c][pixel_value] = formulas_[c](static_cast<float>(pixel_value));
    }
  }
}

template <class T, int kChannels>
void InputWriter::WriteAs(const Bitmap& tile, T* corner) const {
  int64_t vectorized_width = 0;
  if constexpr (std::is_same_v<T, float>) {
    if (stride_x_ == 1 && tile.stride_x() == 1)
      vectorized_width = tile.width() / kPlaneStep * kPlaneStep;
    for (int c = 0; c < kChannels && vectorized_width > 0; ++c) {
      NormalizePlane(tile.Crop({0, 0, vectorized_width, tile.height()}), formulas_[c],
                     corner + c * stride_channel_, size_.width);
    }
  }
  for (int64_t y = 0; y < tile.height(); ++y) {
    for (int64_t x = vectorized_width; x < tile.width(); ++x) {
      const uint8_t* pixel = GetBytes(tile.At(x, y));
      T* element = corner + (y * size_.width + x) * stride_x_;
#pragma GCC unroll 3
      for (int c = 0; c < kChannels; ++c) {
        if constexpr (std::is_same_v<T, float>) {
          element[c * stride_channel_] = values_[c][pixel[formulas_[c].byte]];
        } else {
          element[c * stride_channel_] = pixel[formulas_[c].byte];
        }
      }
    }
  }
}

void InputWriter::Write(const Bitmap& tile, int64_t x, int64_t y) {
  const auto write = [&]<class T>(std::span<T> elements) {
    T* corner = &elements[(y * size_.width + x) * stride_x_];
    channels_ == 1 ? WriteAs<T, 1>(tile, corner) : WriteAs<T, 3>(tile, corner);
  };
  input_.dtype() == DType::kUint8 ? write(input_.values<uint8_t>()) : write(input_.values<float>());
}

void InputWriter::Write(const Bitmap16& tile, int64_t x, int64_t y) {
  const std::span<float> elements = input_.values<float>();
  for (int64_t row = 0; row < tile.height(); ++row) {
    for (int64_t column = 0; column < tile.width(); ++column) {
      const Pixel16& pixel = *tile.At(column, row);
      float* element = &elements[((y + row) * size_.width + x + column) * stride_x_];
      for (int c = 0; c < channels_; ++c) {
        element[c * stride_channel_] =
            formulas_[c](static_cast<float>(pixel[formulas_[c].byte]) / 257);
      }
    }
  }
}

void InputWriter::Fill(uint8_t pixel_value) {
  const Bitmap row({size_.width, 1});
  std::fill_n(GetBytes(row.At(0, 0)), size_.width * sizeof(Pixel), pixel_value);
  for (int64_t y = 0; y < size_.height; ++y) Write(row, 0, y);
}

void InputWriter::Finish() {
  if (!config_->mean_image) return;
  const Shape& shape = config_->mean_image->shape();
  const std::span<const float> means = config_->mean_image->values<float>();
  const std::span<float> elements = input_.values<float>();
  // Caffe's centre crop rounds down.
  const int64_t top = (shape[1] - size_.height) / 2;
  const int64_t left = (shape[2] - size_.width) / 2;
  for (int c = 0; c < channels_; ++c) {
    const float deviation = GetChannelStd(*config_, c);
    for (int64_t y = 0; y < size_.height; ++y) {
      const float* mean = &means[(c * shape[1] + top + y) * shape[2] + left];
      float* row = &elements[c * stride_channel_ + y * size_.width * stride_x_];
      for (int64_t x = 0; x < size_.width; ++x) {
        row[x * stride_x_] = (row[x * stride_x_] - mean[x]) / deviation;
      }
    }
  }
}

}  // namespace catamount
