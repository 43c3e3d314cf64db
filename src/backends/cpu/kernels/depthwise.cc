#include "backends/cpu/kernels/depthwise.h"

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/depthwise.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/math-inl.h"
#include "backends/cpu/kernels/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

/// Converts the sums of one vector of channels to outputs.
template <class Lanes>
class DepthwiseEpilogue {
 public:
  HWY_INLINE DepthwiseEpilogue(const DepthwiseArgs& args, int64_t channel, Vec bias, Lanes lanes)
      : args_(args), channel_(channel), bias_(bias), lanes_(lanes) {}

  /// The accumulators' initial value.
  HWY_INLINE Vec start() const { return args_.scales == nullptr ? bias_ : Splat(0); }

  /// Stores the first `count` sums, which are `step` pixels apart.
  template <size_t kCount>
  HWY_INLINE void Store(std::array<Vec, kCount>& sums, int64_t pixel, int64_t step,
                        int64_t count = kCount) const {
    const EpilogueParams& params = args_.epilogue;
    const auto for_each_sum = [&](const auto& body) CATAMOUNT_INLINE {
      Unroll<kCount>([&](auto i) CATAMOUNT_INLINE {
        if (i < count) body(sums[i], (pixel + i * step) * params.out.stride + channel_);
      });
    };
    if (args_.scales != nullptr) {
      const Vec scale = lanes_.Load(args_.scales + channel_);
      Unroll<kCount>([&](auto i) CATAMOUNT_INLINE { sums[i] = sums[i] * scale + bias_; });
    }
    ApplyActivation(params.activation, sums);
    DispatchStorage<StorageType::kUint8>(params.out.storage, [&](auto storage) CATAMOUNT_INLINE {
      const op::Clamp& clamp = params.clamp;
      const Quantizer quantizer = storage.LoadQuantizer(params.out.quantization, channel_);
      for_each_sum([&](Vec sum, int64_t index) CATAMOUNT_INLINE {
        if (!storage.kIsQuantized) sum = Clamp(sum, Splat(clamp.low), Splat(clamp.high));
        storage.Store(sum, storage.Cast(params.out.data) + index, lanes_, quantizer);
      });
    });
  }

 private:
  const DepthwiseArgs& args_;
  int64_t channel_;
  Vec bias_;
  Lanes lanes_;
};

/// Output pixels per tile. It divides the feature map widths of most classifiers.
constexpr int kPixels = 7;
using Sums = std::array<Vec, kPixels>;

/// Reads one vector of channels of an input line, from column `first` on.
template <bool kNearEdge, class Lanes>
struct RowReader {
  const float* row;
  int64_t stride;
  int64_t first;
  uint64_t width;
  Lanes lanes;

  /// Calls `use` with the input at column first + offset, unless that is padding.
  template <class Use>
  HWY_INLINE void Visit(int64_t offset, const Use& use) const {
    if (kNearEdge && static_cast<uint64_t>(first + offset) >= width) return;
    use(lanes.Load(row + (first + offset) * stride));
  }
};

/// A row of taps with a common width and stride. Each input is loaded once for all of its pixels.
template <int kWidth, int kStride>
struct FixedTaps {
  template <class Reader>
  static HWY_INLINE void Add(const DepthwiseArgs& /*args*/, const Reader& reader,
                             const float* weights, Sums& sums) {
    std::array<Vec, kWidth> taps;
    Unroll<kWidth>([&](auto tap)
                       CATAMOUNT_INLINE { taps[tap] = FullVector::Load(weights + tap * kLanes); });
    Unroll<(kPixels - 1) * kStride + kWidth>([&](auto column) CATAMOUNT_INLINE {
      reader.Visit(column, [&](Vec x) CATAMOUNT_INLINE {
#pragma GCC unroll kPixels
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int tap = column - pixel * kStride;
          if (tap >= 0 && tap < kWidth) sums[pixel] = hn::MulAdd(x, taps[tap], sums[pixel]);
        }
      });
    });
  }
};

struct AnyTaps {
  template <class Reader>
  static HWY_INLINE void Add(const DepthwiseArgs& args, const Reader& reader, const float* weights,
                             Sums& sums) {
    for (int64_t tap = 0; tap < args.kernel_width; ++tap) {
      const Vec weight = FullVector::Load(weights + tap * kLanes);
      Unroll<kPixels>([&](auto pixel) CATAMOUNT_INLINE {
        reader.Visit(pixel * args.stride + tap * args.dilation, [&](Vec x) CATAMOUNT_INLINE {
          sums[pixel] = hn::MulAdd(x, weight, sums[pixel]);
        });
      });
    }
  }
};

template <class Taps, bool kNearEdge>
HWY_NOINLINE void ComputeTile(const DepthwiseArgs& shared_args, int64_t first_pixel) {
  const DepthwiseArgs args = shared_args;  // Stores cannot alias a copy.
  const int64_t first_column = first_pixel * args.stride - args.padding;
  const int64_t filter_size = args.kernel_height * args.kernel_width + 1;
  ForEachVector(0, args.channels, [&](int64_t channel, auto lanes) CATAMOUNT_INLINE {
    const float* filter = args.weights + channel * filter_size;
    Sums sums;
    const DepthwiseEpilogue epilogue(args, channel, FullVector::Load(filter), lanes);
    Unroll<kPixels>([&](auto pixel) CATAMOUNT_INLINE { sums[pixel] = epilogue.start(); });
    for (int64_t tap_row = args.first_tap_row; tap_row < args.end_tap_row; ++tap_row) {
      const RowReader<kNearEdge, decltype(lanes)> reader{
          args.in + (tap_row - args.first_tap_row) * args.tap_row_stride + channel, args.in_stride,
          first_column, static_cast<uint64_t>(args.in_width), lanes};
      Taps::Add(args, reader, filter + (1 + tap_row * args.kernel_width) * kLanes, sums);
    }
    epilogue.Store(sums, first_pixel, 1, kNearEdge ? args.out_width - first_pixel : kPixels);
  });
}

template <class Taps>
void ComputeLine(const DepthwiseArgs& args) {
  const int64_t extent = (kPixels - 1) * args.stride + (args.kernel_width - 1) * args.dilation;
  for (int64_t pixel = 0; pixel < args.out_width; pixel += kPixels) {
    const int64_t column = pixel * args.stride - args.padding;
    if (column >= 0 && column + extent < args.in_width) {
      ComputeTile<Taps, false>(args, pixel);
    } else {
      ComputeTile<Taps, true>(args, pixel);
    }
  }
}

void Depthwise(const DepthwiseArgs& args) {
  const auto has_window = [&](int width, int stride) {
    return args.kernel_width == width && args.stride == stride && args.dilation == 1;
  };
  if (has_window(5, 1)) return ComputeLine<FixedTaps<5, 1>>(args);
  if (has_window(5, 2)) return ComputeLine<FixedTaps<5, 2>>(args);
  if (has_window(7, 1)) return ComputeLine<FixedTaps<7, 1>>(args);
  return ComputeLine<AnyTaps>(args);
}

/// Moves a 3x3 window along kLines lines, with its weights in registers. Each input column is
/// loaded once, and accumulated into every output that reads it.
template <class Input, int kStride, int kLines>
HWY_NOINLINE void Compute3x3Lines(const DepthwiseArgs& shared_args, const void* const* in_lines) {
  constexpr int kRows = (kLines - 1) * kStride + 3;
  using Column = std::array<Vec, kLines>;
  const DepthwiseArgs args = shared_args;  // Stores cannot alias a copy.
  std::array<const typename Input::Element*, kRows> rows;
  Unroll<kRows>([&](auto row) CATAMOUNT_INLINE { rows[row] = Input::Cast(in_lines[row]); });
  ForEachVector(0, args.channels, [&](int64_t channel, auto lanes) CATAMOUNT_INLINE {
    const float* filter = args.weights + channel * 10;
    const DepthwiseEpilogue epilogue(args, channel, FullVector::Load(filter), lanes);
    std::array<Vec, 9> taps;
    Unroll<9>([&](auto tap)
                  CATAMOUNT_INLINE { taps[tap] = FullVector::Load(filter + (1 + tap) * kLanes); });
    Column start;
    Unroll<kLines>([&](auto line) CATAMOUNT_INLINE { start[line] = epilogue.start(); });

    // Adds input column `x`, unless it is padding, to the sums for which it is tap 0, 1 and 2.
    const auto add_column = [&](int64_t x, Column* first, Column* second,
                                Column* third) CATAMOUNT_INLINE {
      if (static_cast<uint64_t>(x) >= static_cast<uint64_t>(args.in_width)) return;
      const int64_t index = x * args.in_stride + channel;
      Unroll<kRows>([&](auto row) CATAMOUNT_INLINE {
        const Vec input = Input::Load(rows[row] + index, lanes);
        Unroll<kLines>([&](auto line) CATAMOUNT_INLINE {
          const int y = row - line * kStride;
          if (y < 0 || y >= 3) return;
          if (first != nullptr) (*first)[line] = hn::MulAdd(input, taps[3 * y], (*first)[line]);
          if (second != nullptr) {
            (*second)[line] = hn::MulAdd(input, taps[3 * y + 1], (*second)[line]);
          }
          if (third != nullptr) (*third)[line] = hn::MulAdd(input, taps[3 * y + 2], (*third)[line]);
        });
      });
    };
    Column current = start;
    Column next = start;
    add_column(-args.padding, &current, nullptr, nullptr);
    if constexpr (kStride == 1) add_column(1 - args.padding, &next, &current, nullptr);
    for (int64_t pixel = 0; pixel < args.out_width; ++pixel) {
      const int64_t last = pixel * kStride + 2 - args.padding;
      Column newest = start;
      if constexpr (kStride == 2) add_column(last - 1, nullptr, &current, nullptr);
      add_column(last, &newest, kStride == 1 ? &next : nullptr, &current);
      epilogue.Store(current, pixel, args.out_width);
      current = kStride == 1 ? next : newest;
      next = newest;
    }
  });
}

void Depthwise3x3(const DepthwiseArgs& args, const void* const* in_lines, StorageType in_storage,
                  int64_t line_count) {
  Unroll<2>([&](auto stride) CATAMOUNT_INLINE {
    Unroll<GetMaxDepthwiseLines(stride + 1, kRegisters)>([&](auto line) CATAMOUNT_INLINE {
      if (args.stride != stride + 1 || line_count != line + 1) return;
      DispatchStorage<StorageType::kFloat16>(in_storage, [&](auto storage) CATAMOUNT_INLINE {
        Compute3x3Lines<decltype(storage), decltype(stride)::value + 1, decltype(line)::value + 1>(
            args, in_lines);
      });
    });
  });
}

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kDepthwise, Depthwise)
CATAMOUNT_DEFINE_KERNEL(kDepthwise3x3, Depthwise3x3)
#endif
