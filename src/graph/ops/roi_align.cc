#include "graph/ops/roi_align.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "base/check.h"
#include "base/limits.h"
#include "catamount/interrupt.h"
#include "graph/ops/gather.h"

namespace catamount::op {
namespace {

constexpr int64_t kMaxBinCount = 1 << 12;

struct BinTap {
  int64_t pixel = 0;
  double weight = 0;
};
using BinTaps = std::vector<BinTap>;

/// Returns two bilinear taps per sample for each bin of [`low`, `high`] on an axis of `length`.
std::vector<BinTaps> ComputeBinTaps(float low, float high, int64_t bin_count,
                                    int64_t sampling_ratio, int64_t length) {
  const float size = (high - low) / static_cast<float>(bin_count);
  const float count = sampling_ratio > 0 ? static_cast<float>(sampling_ratio) : std::ceil(size);
  Check<InputError>(count * static_cast<float>(bin_count) <= kMaxImageSide,
                    "a box from {} to {} needs more than {} samples along a side", low, high,
                    kMaxImageSide);
  std::vector<BinTaps> taps(bin_count);
  const auto last = static_cast<float>(length - 1);
  for (int64_t bin = 0; bin < bin_count; ++bin) {
    for (int i = 0; static_cast<float>(i) < count; ++i) {
      const float position =
          low + static_cast<float>(bin) * size + (static_cast<float>(i) + 0.5F) * size / count;
      if (position >= -1 && position <= last + 1) {
        const double clamped = std::clamp(position, 0.0F, last);
        const int64_t below = std::min(static_cast<int64_t>(clamped), length - 1);
        const double fraction = clamped - static_cast<double>(below);
        taps[bin].insert(taps[bin].end(),
                         {{below, 1 - fraction}, {std::min(below + 1, length - 1), fraction}});
      } else {
        taps[bin].resize(taps[bin].size() + 2);
      }
    }
  }
  return taps;
}

/// Pools one bin of `image`, which is `columns` pixels wide, into one value per channel.
void PoolBin(bool uses_max, const float* image, int64_t columns, const BinTaps& row_taps,
             const BinTaps& column_taps, std::span<float> output) {
  const double count = static_cast<double>(row_taps.size() * column_taps.size()) / 4;
  const bool is_max = uses_max && count > 0;
  std::vector<double> pooled(output.size(), is_max ? -std::numeric_limits<double>::infinity() : 0);
  for (const BinTap& row : row_taps) {
    for (const BinTap& column : column_taps) {
      const float* pixel = image + (row.pixel * columns + column.pixel) * std::ssize(output);
      const double weight = row.weight * column.weight;
      for (size_t c = 0; c < output.size(); ++c) {
        pooled[c] = is_max ? std::max(pooled[c], weight * pixel[c]) : pooled[c] + weight * pixel[c];
      }
    }
  }
  const double divisor = is_max ? 1 : std::max(count, 1.0);
  std::ranges::transform(pooled, output.begin(),
                         [&](double value) { return static_cast<float>(value / divisor); });
}

}  // namespace

TensorType RoiAlign::Infer(const TensorType& x, const TensorType& boxes,
                           const TensorType& batch_indices) const {
  CheckType(x, DType::kFloat32, 4);
  CheckType(boxes, DType::kFloat32, 2);
  CheckType(batch_indices, DType::kInt64, 1);
  UnifyDims(boxes.dims[1], 4, "actual and expected box sizes");
  Check(x.dims[1] != 0 && x.dims[2] != 0, "the input's height and width must not be 0");
  Check(std::min(height, width) >= 1 && sampling_ratio >= 0 &&
            std::max({height, width, sampling_ratio}) <= kMaxBinCount,
        "the output size {}x{} and the sampling ratio {} are out of range; the maximum is {}",
        height, width, sampling_ratio, kMaxBinCount);
  const Dim count =
      UnifyDims(boxes.dims[0], batch_indices.dims[0], "counts of boxes and of batch indices");
  return {DType::kFloat32, {count, height, width, x.dims[3]}};
}

void RoiAlign::Reference(const Tensor& x, const Tensor& boxes, const Tensor& batch_indices,
                         Tensor& y) const {
  const Shape& shape = x.shape();
  std::span<float> remaining = y.values<float>();
  for (int64_t n = 0; n < batch_indices.size(); ++n) {
    const int64_t batch_index =
        Gather::NormalizeIndex(batch_indices.values<int64_t>()[n], shape[0]);
    const float* image = &x.values<float>()[batch_index * shape[1] * shape[2] * shape[3]];
    const float* box = &boxes.values<float>()[4 * n];
    const std::vector<BinTaps> columns =
        ComputeBinTaps(box[0], box[2], width, sampling_ratio, shape[2]);
    for (const BinTaps& row_taps :
         ComputeBinTaps(box[1], box[3], height, sampling_ratio, shape[1])) {
      for (const BinTaps& column_taps : columns) {
        CheckInterrupt();
        PoolBin(uses_max, image, shape[2], row_taps, column_taps, remaining.first(shape[3]));
        remaining = remaining.subspan(shape[3]);
      }
    }
  }
}

}  // namespace catamount::op
