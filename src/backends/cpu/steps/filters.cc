#include "backends/cpu/steps/filters.h"

#include <cstring>

#include "graph/interpreter.h"

namespace catamount::cpu {
namespace {

/// Returns the weights without the taps that WindowGeometry::DropPaddingTaps removed from `shape`.
Tensor SliceUsedTaps(Tensor weights, const ConvShape& shape) {
  for (int axis = 1; axis < weights.rank() - 1; ++axis) {
    const WindowGeometry& window = axis == 1 ? shape.y : shape.x;
    if (window.taps == weights.shape()[axis]) continue;
    weights = Evaluate(op::Slice{axis, window.first_tap, window.taps}, {weights})[0];
  }
  return weights;
}

/// Returns block-diagonal filters for `shape`, each of whose groups is `count` groups of `weights`.
Tensor MergeGroups(const Tensor& weights, const ConvShape& shape, int64_t count) {
  if (count == 1) return weights;
  Tensor merged =
      Tensor::Zeros(weights.dtype(), {weights.shape()[0], shape.taps(), shape.in_channels});
  const int64_t size = shape.in_channels / count * SizeOf(weights.dtype());
  for (int64_t row = 0; row < merged.size() / shape.in_channels; ++row) {
    const int64_t block = row / shape.taps() / (shape.out_channels / count) % count;
    std::memcpy(&merged.bytes()[(row * count + block) * size], &weights.bytes()[row * size], size);
  }
  return merged;
}

/// Packs one group of an int8 layer. Each segment of `depth` weights is zero-padded to KR.
void PackInt8Filters(const Tensor& filters, const Tensor& zero_points, int64_t depth,
                     const float* bias, const float* scales, const Gemm& gemm, float* packed) {
  const GemmPacking& packing = *gemm.microkernel().packing;
  const int64_t segment_words = packing.GetSourceWords(depth);
  std::vector<float> words(filters.size() / depth * segment_words);
  for (int64_t segment = 0; segment < filters.size() / depth; ++segment) {
    std::memcpy(&words[segment * segment_words], &filters.bytes()[segment * depth], depth);
  }
  const Tensor corrections =
      ComputeZeroPointCorrections(filters, zero_points, 1, packing.lhs_offset);
  gemm.rhs_layout().Pack({words.data(), 1, std::ssize(words) / filters.shape()[0]}, bias,
                         {scales, static_cast<const float*>(corrections.data())}, packed);
}

}  // namespace

PackedFilters::PackedFilters(const ConvShape& shape, int64_t merged_groups, int64_t depth,
                             const Gemm& gemm, const FusionRegion& region, Planner& planner)
    : groups_(shape.groups),
      rhs_size_(gemm.rhs_layout().size()),
      padding_size_(RoundUp(depth, gemm.microkernel().packing->kr)) {
  const auto pack = [&](float* packed) {
    const Tensor weights =
        MergeGroups(SliceUsedTaps(LoadParameter(region, kWeights), shape), shape, merged_groups);
    const Tensor biases = LoadParameter(region, kBias);
    for (int64_t group = 0; group < groups_; ++group) {
      const Range outputs{group * shape.out_channels, (group + 1) * shape.out_channels};
      const Tensor filters = weights.Rows(outputs.begin, outputs.end);
      const float* bias = &biases.values<float>()[outputs.begin];
      float* rhs = packed + group * rhs_size_;
      if (!shape.is_int8()) {
        const RhsMatrix source{filters.values<float>().data(), 1, shape.taps() * shape.in_channels};
        gemm.rhs_layout().Pack(source, bias, {}, rhs);
        continue;
      }
      auto* padding =
          reinterpret_cast<uint8_t*>(packed + groups_ * rhs_size_ + group * padding_size_);
      const Tensor zero_points =
          LoadParameter(region, kZeroPoint)
              .Rows(group * shape.in_channels, (group + 1) * shape.in_channels);
      for (int64_t k = 0; k < depth; ++k) {
        padding[k] = zero_points.values<uint8_t>()[k % shape.in_channels];
      }
      const Tensor scales = LoadParameter(region, kScale);
      PackInt8Filters(filters, zero_points, depth, bias, &scales.values<float>()[outputs.begin],
                      gemm, rhs);
    }
  };
  buffer_ = planner.Pack(
      fmt::format("direct {}/{} {}+{} {}+{} {}", groups_, merged_groups, shape.y.first_tap,
                  shape.y.taps, shape.x.first_tap, shape.x.taps, gemm.GetLayoutKey()),
      GetParameters(region), groups_ * (rhs_size_ + padding_size_), pack);
}

}  // namespace catamount::cpu
