// Depthwise convolution: one channel per group.

#include "backends/cpu/kernels/depthwise.h"
#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/epilogue.h"

namespace catamount::cpu {
namespace {

/// Returns the layer's input. A uint8 input is converted to f32 first, minus its zero points.
Matrix GetFloatInput(const FusionRegion& region, Planner& planner) {
  const Value input = region.producer->input(0);
  const Matrix matrix = planner.GetMatrix(input);
  if (matrix.storage != StorageType::kUint8) return matrix;
  return EmitZeroPointSubtraction(input, GetParameters(region)[kZeroPoint], planner);
}

/// Iteration space: lines of output pixels by blocks of channels.
class DepthwiseConvStep final : public Step {
 public:
  DepthwiseConvStep(const ConvShape& shape, const FusionRegion& region, Planner& planner)
      : isa_(planner.isa()),
        shape_(shape),
        in_(GetFloatInput(region, planner)),
        max_lines_(GetMaxDepthwiseLines(shape.y.stride, GetVectorShape(isa_).registers)),
        epilogue_(region, max_lines_ * shape.x.out_size, planner, info) {
    const int64_t lanes = planner.lanes();
    const int64_t taps = shape.taps();
    const auto pack = [&](float* packed) {
      const Tensor filters = LoadParameter(region, kWeights).ConvertedTo(DType::kFloat32);
      const Tensor bias = LoadParameter(region, kBias);
      for (int64_t channel = 0; channel < shape.groups; ++channel) {
        float* filter = packed + channel / lanes * lanes * (taps + 1) + channel % lanes;
        filter[0] = bias.values<float>()[channel];
        for (int64_t tap = 0; tap < taps; ++tap) {
          filter[(tap + 1) * lanes] = filters.values<float>()[channel * taps + tap];
        }
      }
    };
    weights_ = planner.Pack("depthwise", GetParameters(region),
                            RoundUp(shape.groups, lanes) * (taps + 1), pack);
    if (shape.is_int8()) scales_ = planner.GetView(GetParameters(region)[kScale]).buffer;
    if (IsDepthwise3x3Layer(*region.producer) && in_.stride >= shape.groups) {
      zero_line_ = planner.AddZeros(shape.x.in_size * in_.stride);
    }
    info.kernel.insert(
        0, fmt::format("{}depthwise {}x{}", scales_ ? "int8 " : "", shape.y.taps, shape.x.taps));
    info.multiply_adds = shape.multiply_adds();
    // The peak is two vector multiply-adds per cycle, and the kernel reaches about half of it.
    const int64_t instructions = shape.multiply_adds() / lanes;
    info.multiply_cycles = static_cast<double>(instructions) / 2;
    info.cycles += 2 * info.multiply_cycles;
    info.rows = shape.batch * shape.y.out_size;
    info.columns = CeilDiv(shape.groups, kBlockChannels);
    // Few channels at a time keep the input lines under the window in the L1 cache.
    constexpr int64_t kL1Floats = 8192;
    max_blocks_ =
        std::max<int64_t>(kL1Floats / ((shape.y.taps + 1) * shape.x.in_size * kBlockChannels), 2);
    info.reads.emplace_back(in_, shape.dependency());
    info.writes = {epilogue_.output(), {.target_width = shape.x.out_size}};
  }

  void Compute(Range lines, Range blocks, const Frame& frame) const override {
    blocks.ForEachChunk(max_blocks_, [&](Range chunk) {
      ComputeChannels(lines, chunk.Scale(kBlockChannels, shape_.groups), frame);
    });
  }

 private:
  static constexpr int64_t kBlockChannels = 32;

  void ComputeChannels(Range lines, Range channels, const Frame& frame) const {
    const WindowGeometry& y = shape_.y;
    const WindowGeometry& x = shape_.x;
    DepthwiseArgs args{.in_stride = in_.stride,
                       .in_width = x.in_size,
                       .tap_row_stride = y.dilation * x.in_size * in_.stride,
                       .kernel_height = y.taps,
                       .kernel_width = x.taps,
                       .stride = x.stride,
                       .dilation = x.dilation,
                       .padding = x.padding,
                       .weights = frame.GetPointer(weights_, channels.begin * (shape_.taps() + 1)),
                       .scales = scales_ ? frame.GetPointer(*scales_, channels.begin) : nullptr,
                       .channels = channels.size(),
                       .out_width = x.out_size};
    if (zero_line_) return Compute3x3(args, lines, channels, frame);
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const Range taps = y.GetValidTaps(line % y.out_size);
      const int64_t in_line =
          line / y.out_size * y.in_size + y.GetInputIndex(line % y.out_size, taps.begin);
      args.in = frame.GetPointer(in_, in_line * x.in_size, channels.begin);
      args.first_tap_row = taps.begin;
      args.end_tap_row = taps.end;
      args.epilogue = epilogue_.GetParams(frame, line * x.out_size, channels.begin);
      kDepthwise[isa_](args);
      epilogue_.Finish({line * x.out_size, (line + 1) * x.out_size}, channels, frame);
    }
  }

  void Compute3x3(DepthwiseArgs& args, Range lines, Range channels, const Frame& frame) const {
    const WindowGeometry& y = shape_.y;
    const WindowGeometry& x = shape_.x;
    lines.ForEachLine(y.out_size, [&](int64_t sample, Range sample_lines) {
      sample_lines.ForEachChunk(max_lines_, [&](Range chunk) {
        std::array<const void*, kMaxDepthwiseInputLines> in_lines;
        const int64_t top = y.GetInputIndex(chunk.begin);
        for (int64_t line = top; line <= y.GetInputIndex(chunk.end - 1, 2); ++line) {
          const int64_t pixel = (sample * y.in_size + line) * x.in_size;
          in_lines[line - top] = line >= 0 && line < y.in_size
                                     ? frame.GetPointer<std::byte>(in_, pixel, channels.begin)
                                     : frame.GetPointer<std::byte>(*zero_line_);
        }
        const int64_t first = (sample * y.out_size + chunk.begin) * x.out_size;
        args.epilogue = epilogue_.GetParams(frame, first, channels.begin);
        kDepthwise3x3[isa_](args, in_lines.data(), in_.storage, chunk.size());
        epilogue_.Finish({first, first + chunk.size() * x.out_size}, channels, frame);
      });
    });
  }

  Isa isa_;
  ConvShape shape_;
  Matrix in_;
  int64_t max_lines_;
  Epilogue epilogue_;
  int64_t max_blocks_ = 0;
  BufferId weights_ = 0;
  std::optional<BufferId> scales_;
  std::optional<BufferId> zero_line_;  ///< The vertical padding; set only for kDepthwise3x3.
};

}  // namespace

std::unique_ptr<Step> MakeDepthwiseConv(const ConvShape& shape, const FusionRegion& region,
                                        Planner& planner) {
  return std::make_unique<DepthwiseConvStep>(shape, region, planner);
}

}  // namespace catamount::cpu
