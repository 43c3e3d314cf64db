// Writes normalized pixels into a model's input tensor.
#pragma once

#include <array>
#include <cstdint>

#include "catamount/tensor.h"
#include "image/bitmap.h"
#include "image/normalize.h"
#include "image/preprocessing.h"

namespace catamount {

class InputWriter {
 public:
  /// `input` is float32 or uint8, and holds one image of `size` with the configured channels.
  /// `config` must outlive this.
  InputWriter(const Preprocessing& config, ImageLayout layout, ImageSize size, Tensor input);

  /// Writes `tile` with its top-left corner at (x, y).
  void Write(const Bitmap& tile, int64_t x, int64_t y);
  /// The same for a float32 input. A 16-bit sample v has the pixel value v / 257, from 0 to 255.
  void Write(const Bitmap16& tile, int64_t x, int64_t y);

  /// Sets every channel of every pixel to `pixel_value`, normalized.
  void Fill(uint8_t pixel_value);

  /// Subtracts the mean image, if there is one. Call it after all writes.
  void Finish();

 private:
  template <class T, int kChannels>
  void WriteAs(const Bitmap& tile, T* corner) const;

  const Preprocessing* config_;
  Tensor input_;
  ImageSize size_;
  int channels_;
  // Strides in elements of the input.
  int64_t stride_channel_;
  int64_t stride_x_;
  std::array<ChannelFormula, 3> formulas_;
  // A lookup table from pixel value to normalized value, for the scalar path.
  std::array<std::array<float, 256>, 3> values_{};
};

}  // namespace catamount
