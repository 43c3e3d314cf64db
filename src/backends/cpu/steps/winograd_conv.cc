// Winograd convolution.

#include <cstring>

#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/gemm.h"
#include "backends/cpu/steps/space_to_depth.h"
#include "base/shape.h"

namespace catamount::cpu {
namespace {

/// Applies row `point` of the filter transform to `from`, which is [kTaps, count].
template <int kTaps, class Sum, class From, class To>
void TransformTaps(WinogradTile tile, int point, const From* from, int64_t count, To* to) {
  std::array<Sum, kTaps> factors;
  for (int tap = 0; tap < kTaps; ++tap) {
    factors[tap] =
        static_cast<Sum>(GetWinogradFilterFactor(tile, point, tap, std::is_integral_v<Sum>));
  }
  for (int64_t i = 0; i < count; ++i) {
    Sum sum = 0;
#pragma GCC unroll 5
    for (int tap = 0; tap < kTaps; ++tap) sum += factors[tap] * from[tap * count + i];
    to[i] = static_cast<To>(sum);
  }
}

/// Transforms a filter of [kTaps, kTaps, channels] into [points, channels].
template <int kTaps, class Weight, class Point>
void TransformFilter(WinogradTile tile, const Weight* filter, int64_t channels, Point* points) {
  using Sum = std::conditional_t<std::is_integral_v<Weight>, int16_t, double>;
  std::vector<Sum> row(kTaps * channels);
  for (int y = 0; y < tile.side(); ++y) {
    TransformTaps<kTaps, Sum>(tile, y, filter, kTaps * channels, row.data());
    for (int x = 0; x < tile.side(); ++x, points += channels) {
      TransformTaps<kTaps, Sum>(tile, x, row.data(), channels, points);
    }
  }
}

/// Iteration space: tiles by the panels of each group.
///
/// A block of tiles is transformed once. Each panel then takes one GEMM per tile point, and the
/// sums are transformed back, all within the cache.
class WinogradConvStep final : public Step {
 public:
  WinogradConvStep(const ConvShape& shape, WinogradTile tile, bool uses_space_to_depth,
                   const FusionRegion& region, Planner& planner)
      : isa_(planner.isa()),
        shape_(shape),
        tile_(tile),
        tiles_y_(CeilDiv(shape.y.out_size, tile.size)),
        tiles_x_(CeilDiv(shape.x.out_size, tile.size)),
        in_(uses_space_to_depth ? EmitSpaceToDepth(region, planner)
                                : planner.GetMatrix(region.producer->input(0))),
        gemm_(GetWinogradGemm(shape, tile), planner.microkernels()),
        layout_(gemm_.rhs_layout()),
        batch_panels_(std::min(kWinogradChannels / layout_.panel_width(), layout_.panel_count())),
        bias_(planner.GetView(GetParameters(region)[kBias]).buffer),
        epilogue_(region, 0, planner, info) {  // Its output is never fp16, so no block is staged.
    const auto pack = [&](float* packed) {
      const Tensor filters = uses_space_to_depth ? MakeSpaceToDepthWeights(region, shape)
                                                 : LoadParameter(region, kWeights);
      if (shape.is_int8()) return PackFilters<3, int8_t, int16_t>(filters, packed);
      if (tile.taps == 3) return PackFilters<3, float, float>(filters, packed);
      tile.taps == 4 ? PackFilters<4, float, float>(filters, packed)
                     : PackFilters<5, float, float>(filters, packed);
    };
    // Space-to-depth weights depend on whether the padding is odd.
    const std::string window = uses_space_to_depth ? FormatAttributes(region.producer->op()) : "";
    weights_ =
        planner.Pack(fmt::format("winograd {} {}{}", shape.groups, gemm_.GetLayoutKey(), window),
                     GetParameters(region), shape.groups * layout_.size(), pack);
    if (shape.is_int8()) {
      scales_ = planner.GetView(GetParameters(region)[kScale]).buffer;
      padding_ = planner.GetView(GetParameters(region)[kZeroPoint]).buffer;
      // The input transform subtracts kWinogradInt8Offset instead of the zero points.
      const auto pack_corrections = [&](float* packed) {
        const Tensor corrections = ComputeZeroPointCorrections(LoadParameter(region, kWeights),
                                                               LoadParameter(region, kZeroPoint),
                                                               shape.groups, kWinogradInt8Offset);
        std::memcpy(packed, corrections.data(), corrections.size_bytes());
      };
      corrections_ =
          planner.Pack(fmt::format("winograd corrections {}", shape.groups), GetParameters(region),
                       shape.groups * shape.out_channels, pack_corrections);
    } else {
      padding_ = planner.AddZeros(shape.groups * shape.in_channels);
    }
    info.rows = shape.batch * tiles_y_ * tiles_x_;
    // A block should fit in half the cache, but be large enough to amortize streaming the weights.
    const int64_t tile_bytes =
        4 * tile.points() * (layout_.max_depth() + batch_panels_ * layout_.panel_width());
    block_tiles_ =
        std::min(info.rows, std::clamp<int64_t>(GetCacheBytes() / 2 / tile_bytes, 25, 48));
    gemm_.Reserve(block_tiles_, shape.groups, info);
    sums_offset_ = info.scratch.Allocate(block_tiles_ * GetWinogradTileStride(tile));

    info.kernel.insert(
        0, fmt::format("{0}winograd {1}x{1}", gemm_.microkernel().GetLabel(), tile.size));
    info.multiply_adds = shape.pixels() * CountElements(GetShape(GetParameters(region)[kWeights]));
    info.min_rows = 24;
    info.preferred_rows = block_tiles_;
    info.reads.emplace_back(in_, shape.dependency());
    const WindowGeometry tile_lines({tile.size, tile.size}, shape.y.out_size, tiles_y_);
    info.writes = {epilogue_.output(), {tiles_x_, shape.x.out_size, tile_lines}};
  }

  void Compute(Range rows, Range columns, const Frame& frame) const override {
    columns.ForEachLine(layout_.panel_count(), [&](int64_t group, Range panels) {
      rows.ForEachChunk(block_tiles_, [&](Range tiles) {
        FillRowPointers(gemm_.GetRowPointers(frame, 0), gemm_.GetBatchedLhs(frame),
                        gemm_.lhs_row_stride(), tiles.size());
        TransformInputs(tiles, group, frame);
        for (int64_t first = panels.begin; first < panels.end; first += batch_panels_) {
          const Range batch{first, std::min(first + batch_panels_, panels.end)};
          for (int64_t panel = batch.begin; panel < batch.end; ++panel) {
            MultiplyPanel(tiles, group, panel, panel - first, panel == panels.begin, frame);
          }
          TransformSums(tiles, group, batch, frame);
        }
      });
    });
  }

 private:
  template <int kTaps, class Weight, class Point>
  void PackFilters(const Tensor& filters, float* packed) const {
    const int64_t depth = tile_.points() * layout_.max_depth();
    std::vector<float> transformed(shape_.out_channels * depth);
    const Weight* filter = filters.values<Weight>().data();
    for (int64_t group = 0; group < shape_.groups; ++group) {
      for (int64_t output = 0; output < shape_.out_channels; ++output) {
        TransformFilter<kTaps>(tile_, filter, shape_.in_channels,
                               reinterpret_cast<Point*>(&transformed[output * depth]));
        filter += shape_.taps() * shape_.in_channels;
      }
      layout_.Pack({transformed.data(), 1, depth}, nullptr, {}, packed + group * layout_.size());
    }
  }

  void TransformInputs(Range tiles, int64_t group, const Frame& frame) const {
    const WindowGeometry& y = shape_.y;
    const WindowGeometry& x = shape_.x;
    const int64_t channel = group * shape_.in_channels;
    const int64_t pixel_bytes = in_.stride_bytes();
    const auto* padding = frame.GetPointer<std::byte>(padding_, channel * in_.element_size());
    WinogradInputArgs args{.tile = tile_,
                           .is_int8 = shape_.is_int8(),
                           .pixel_step = tile_.size * pixel_bytes,
                           .channels = shape_.in_channels,
                           .points = gemm_.GetBatchedLhs(frame),
                           .point_stride = gemm_.lhs_segment_stride(),
                           .tile_stride = gemm_.lhs_row_stride()};
    const int64_t side = tile_.side();
    const int64_t interior_end = (x.in_size + x.padding - (tile_.taps - 1)) / tile_.size;
    tiles.ForEachLine(tiles_x_, [&](int64_t line, Range line_tiles) {
      const auto* image =
          frame.GetPointer<std::byte>(in_, line / tiles_y_ * y.in_size * x.in_size, channel);
      const int64_t top = y.GetInputIndex(line % tiles_y_ * tile_.size);
      for (int64_t tile = line_tiles.begin; tile < line_tiles.end; tile += args.tiles) {
        const int64_t left = x.GetInputIndex(tile * tile_.size);
        const Range inside = Range{-left, x.in_size - left}.Intersect({0, side});
        for (int64_t row = 0; row < side; ++row) {
          const std::byte** pixels = &args.pixels[row * side];
          std::fill_n(pixels, side, padding);
          if (top + row < 0 || top + row >= y.in_size) continue;
          for (int64_t column = inside.begin; column < inside.end; ++column) {
            pixels[column] = image + ((top + row) * x.in_size + left + column) * pixel_bytes;
          }
        }
        const bool is_interior = inside.size() == side && top >= 0 && top + side <= y.in_size;
        args.tiles = is_interior ? std::min(interior_end, line_tiles.end) - tile : 1;
        kWinogradInput[isa_](args);
        args.points += args.tiles * args.tile_stride;
      }
    });
  }

  /// `batch_index` is the index of `panel` among those whose sums are transformed together.
  void MultiplyPanel(Range tiles, int64_t group, int64_t panel, int64_t batch_index, bool packs_lhs,
                     const Frame& frame) const {
    const float* rhs = frame.GetPointer(weights_, group * layout_.size());
    float* sums = frame.GetScratch(sums_offset_) + batch_index * layout_.panel_width();
    GemmArgs args{.rows = tiles.size(), .columns = layout_.GetPaddedWidth(panel)};
    args.epilogue.out.stride = GetWinogradTileStride(tile_);
    // One point's GEMM is too short to hide the memory latency, so prefetch two points ahead.
    const int64_t distance =
        2 * (layout_.GetSliceOffset(panel, 1) - layout_.GetSliceOffset(panel, 0));
    for (int64_t point = 0; point < tile_.points(); ++point) {
      if (packs_lhs) gemm_.PackLhs(rhs, point, tiles.size(), frame);
      args.epilogue.out.data = sums + point * kWinogradChannels;
      args.next_rhs = rhs + layout_.GetSliceOffset(panel, point) + distance;
      gemm_.Run(args, rhs, panel, point, frame);
    }
  }

  void TransformSums(Range tiles, int64_t group, Range panels, const Frame& frame) const {
    const int64_t height = shape_.y.out_size;
    const int64_t width = shape_.x.out_size;
    const Range columns = panels.Scale(layout_.panel_width(), shape_.out_channels);
    const int64_t channel = group * shape_.out_channels + columns.begin;
    WinogradOutputArgs args{.tile = tile_,
                            .points = frame.GetScratch(sums_offset_),
                            .channels = columns.size(),
                            .image_width = width,
                            .bias = frame.GetPointer(bias_, channel)};
    if (shape_.is_int8()) {
      args.scales = frame.GetPointer(scales_, channel);
      args.corrections = frame.GetPointer(corrections_, channel);
    }
    tiles.ForEachLine(tiles_x_, [&](int64_t line, Range line_tiles) {
      const int64_t top = line % tiles_y_ * tile_.size;
      const Range outputs = line_tiles.Scale(tile_.size, width);
      int64_t pixel = (line / tiles_y_ * height + top) * width + outputs.begin;
      args.height = std::min<int64_t>(tile_.size, height - top);
      args.width = outputs.size();
      args.epilogue = epilogue_.GetParams(frame, pixel, channel);
      kWinogradOutput[isa_](args);
      args.points += line_tiles.size() * GetWinogradTileStride(tile_);
      for (int64_t row = 0; row < args.height; ++row, pixel += width) {
        epilogue_.Finish({pixel, pixel + args.width}, {channel, channel + args.channels}, frame);
      }
    });
  }

  Isa isa_;
  ConvShape shape_;
  WinogradTile tile_;
  int64_t tiles_y_;
  int64_t tiles_x_;
  Matrix in_;
  Gemm gemm_;
  const PackedRhsLayout& layout_;
  int64_t batch_panels_;  ///< The panels whose sums are transformed together.
  BufferId bias_;
  Epilogue epilogue_;
  BufferId weights_ = 0;
  BufferId padding_ = 0;  ///< One pixel of zeros, or of zero points.
  // For int8.
  BufferId scales_ = 0;
  BufferId corrections_ = 0;
  int64_t block_tiles_ = 0;
  int64_t sums_offset_ = 0;
};

}  // namespace

GemmProblem GetWinogradGemm(const ConvShape& shape, WinogradTile tile) {
  return {.rows = shape.batch * CeilDiv(shape.y.out_size, tile.size) *
                  CeilDiv(shape.x.out_size, tile.size),
          .segments = tile.points(),
          .depth = shape.in_channels,
          .columns = shape.out_channels,
          .operands = shape.is_int8() ? OperandType::kExactInt16 : shape.operands,
          .is_batched = true};
}

std::unique_ptr<Step> MakeWinogradConv(const ConvShape& shape, WinogradTile tile,
                                       bool uses_space_to_depth, const FusionRegion& region,
                                       Planner& planner) {
  return std::make_unique<WinogradConvStep>(shape, tile, uses_space_to_depth, region, planner);
}

}  // namespace catamount::cpu
