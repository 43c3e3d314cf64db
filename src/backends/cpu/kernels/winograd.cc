#include "backends/cpu/kernels/winograd.h"

#include <bit>

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/winograd.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/math-inl.h"
#include "backends/cpu/kernels/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

template <class V, size_t kCount>
using Line = std::array<V, kCount>;

template <class V>
constexpr bool kIsFloat = std::is_same_v<V, Vec>;

/// y + kFactor * x, for a power of two or its negative.
template <int kFactor, class V>
HWY_INLINE V AddTimes(V x, V y) {
  if constexpr (kIsFloat<V>) {
    return hn::MulAdd(Splat(kFactor), x, y);
  } else {
    const V multiple = hn::ShiftLeft<std::countr_zero(static_cast<unsigned>(kFactor))>(x);
    return kFactor > 0 ? y + multiple : y - multiple;
  }
}

struct InputTransform {
  template <class V>
  static HWY_INLINE Line<V, 4> Apply(const Line<V, 4>& x) {
    return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]};
  }

  static HWY_INLINE Line<Vec, 5> Apply(const Line<Vec, 5>& x) {
    const Vec odd = x[3] - x[1];
    const Vec upper = x[3] - x[2];
    return {AddTimes<2>(x[0] - x[2], odd), AddTimes<-2>(x[1], upper),
            AddTimes<2>(x[1] - x[2], upper), odd, AddTimes<-2>(odd, x[4] - x[2])};
  }

  template <class V>
  static HWY_INLINE Line<V, 6> Apply(const Line<V, 6>& x) {
    const V even_one = AddTimes<-4>(x[2], x[4]);
    const V odd_one = AddTimes<-4>(x[1], x[3]);
    const V even_two = x[4] - x[2];
    const V odd_two = x[3] - x[1];
    return {AddTimes<4>(x[0] - x[2], even_two),
            even_one + odd_one,
            even_one - odd_one,
            AddTimes<2>(odd_two, even_two),
            AddTimes<-2>(odd_two, even_two),
            AddTimes<-4>(odd_two, x[5] - x[3])};
  }
};

template <int kSize>
struct OutputTransform {
  template <class V>
  static HWY_INLINE Line<V, 2> Apply(const Line<V, 4>& p) {
    return {p[0] + p[1] + p[2], p[1] - p[2] - p[3]};
  }

  static HWY_INLINE Line<Vec, 3> Apply(const Line<Vec, 5>& p) {
    const Vec even = p[1] + p[2];
    return {p[0] + even + p[3], AddTimes<2>(p[3], p[1] - p[2]), AddTimes<4>(p[3], even + p[4])};
  }

  template <class V>
  static HWY_INLINE Line<V, kSize> Apply(const Line<V, 6>& p) {
    const std::array<V, 2> ones{p[1] + p[2], p[1] - p[2]};
    const std::array<V, 2> twos{p[3] + p[4], p[3] - p[4]};
    Line<V, kSize> y;
    y[0] = p[0] + ones[0] + twos[0];
    Unroll<kSize - 1>([&](auto before) CATAMOUNT_INLINE {
      constexpr int kIndex = decltype(before)::value + 1;
      V one = ones[kIndex % 2];
      V two = twos[kIndex % 2];
      if constexpr (kIndex == kSize - 1) (kIsFloat<V> ? one : two) += p[5];
      y[kIndex] = AddTimes<1 << kIndex>(two, one);
    });
    return y;
  }
};

/// Applies `Transform` to the columns and then the rows of the square that `load(y, x)` returns,
/// and calls `store(y, x, value)` for each result.
template <class Transform, int kFrom, int kTo, class Load, class Store>
HWY_INLINE void ApplySeparable(const Load& load, const Store& store) {
  using V = decltype(load(0, 0));
  std::array<Line<V, kFrom>, kTo> rows;
  Unroll<kFrom>([&](auto x) CATAMOUNT_INLINE {
    Line<V, kFrom> column;
    Unroll<kFrom>([&](auto y) CATAMOUNT_INLINE { column[y] = load(y, x); });
    const Line<V, kTo> result = Transform::Apply(column);
    Unroll<kTo>([&](auto y) CATAMOUNT_INLINE { rows[y][x] = result[y]; });
  });
  Unroll<kTo>([&](auto y) CATAMOUNT_INLINE {
    const Line<V, kTo> result = Transform::Apply(rows[y]);
    Unroll<kTo>([&](auto x) CATAMOUNT_INLINE { store(y, x, result[x]); });
  });
}

/// Computes `words` words of each point of each tile. `load(pixel, word, lanes)` returns a vector.
template <int kSide, class Load>
HWY_INLINE void TransformTiles(const WinogradInputArgs& args, int64_t words, const Load& load) {
  const int64_t stride = args.point_stride;
  for (int64_t tile = 0; tile < args.tiles; ++tile) {
    const int64_t offset = tile * args.pixel_step;
    ForEachVector(0, words, [&](int64_t word, auto lanes) CATAMOUNT_INLINE {
      float* point = args.points + tile * args.tile_stride + word;
      ApplySeparable<InputTransform, kSide, kSide>(
          [&](int y, int x)
              CATAMOUNT_INLINE { return load(args.pixels[y * kSide + x] + offset, word, lanes); },
          [&](int /*y*/, int /*x*/, auto value) CATAMOUNT_INLINE {
            FullVector::Store(hn::BitCast(Floats(), value), point);
            point = HideFromOptimizer(point + stride);
          });
    });
  }
}

template <int kSide>
HWY_NOINLINE void TransformFloatInput(const WinogradInputArgs& args) {
  TransformTiles<kSide>(args, args.channels,
                        [](const std::byte* pixel, int64_t word, auto lanes) CATAMOUNT_INLINE {
                          return lanes.Load(reinterpret_cast<const float*>(pixel) + word);
                        });
}

template <int kSide>
void TransformInt8Input([[maybe_unused]] const WinogradInputArgs& args) {
#ifdef CATAMOUNT_X86_ASM
  // The channel count is even, so the points are whole words.
  TransformTiles<kSide>(args, args.channels / 2,
                        [](const std::byte* pixel, int64_t word, auto lanes) CATAMOUNT_INLINE {
                          return LoadPromoted(Int16s(),
                                              reinterpret_cast<const uint8_t*>(pixel) + 2 * word,
                                              2 * lanes.count) -
                                 hn::Set(Int16s(), kWinogradInt8Offset);
                        });
#endif
}

/// Divides out the scale of the integer filter transform.
template <int kSize>
HWY_INLINE IntVec Unscale(IntVec scaled) {
  constexpr int32_t kInverseOfNine = 0x38e38e39;
  static_assert(9 * static_cast<uint32_t>(kInverseOfNine) == 1);
  if constexpr (kSize == 2) return hn::ShiftRight<2>(scaled);
  return hn::ShiftRight<6>(scaled * hn::Set(Ints(), kInverseOfNine));
}

/// Transforms a vector of channels of one tile into `pixels`.
template <int kSize, int kSide, bool kIsInt8, class Lanes>
HWY_INLINE void TransformOutputTile(const WinogradOutputArgs& args, const float* points,
                                    int64_t channel, Lanes lanes,
                                    std::array<Vec, kSize * kSize>& pixels) {
  const Vec bias = lanes.Load(args.bias + channel);
  const Vec scale = kIsInt8 ? lanes.Load(args.scales + channel) : bias;
  const Vec correction = kIsInt8 ? lanes.Load(args.corrections + channel) : bias;
  ApplySeparable<OutputTransform<kSize>, kSide, kSize>(
      [&](int y, int x) CATAMOUNT_INLINE {
        return hn::BitCast(
            std::conditional_t<kIsInt8, Ints, Floats>(),
            FullVector::Load(points + (y * kSide + x) * kWinogradChannels + channel));
      },
      [&](int y, int x, auto sum) CATAMOUNT_INLINE {
        if constexpr (kIsInt8) {
          pixels[y * kSize + x] =
              hn::ConvertTo(Floats(), Unscale<kSize>(sum) + AsInts(correction)) * scale + bias;
        } else {
          pixels[y * kSize + x] = sum + bias;
        }
      });
}

template <WinogradTile kTile, bool kIsInt8>
void TransformOutputTiles(const WinogradOutputArgs& shared_args) {
  constexpr int kSize = kTile.size;
  const WinogradOutputArgs args = shared_args;  // Stores cannot alias a copy.
  const auto& addend = args.epilogue.addend;
  const auto& out = args.epilogue.out;
  const op::Clamp clamp = args.epilogue.clamp;
  constexpr StorageType kQuantized = kIsInt8 ? StorageType::kUint8 : StorageType::kFloat32;
  const float* points = args.points;
  for (int64_t left = 0; left < args.width; left += kSize, points += GetWinogradTileStride(kTile)) {
    const int64_t width = args.width - left;
    ForEachVector(0, args.channels, [&](int64_t channel, auto lanes) CATAMOUNT_INLINE {
      std::array<Vec, kSize * kSize> pixels;
      // Calls `body(result, address)` for each pixel inside the image. Pixels are `stride` apart.
      const auto for_each_pixel = [&](auto* image, int64_t stride, const auto& body)
                                      CATAMOUNT_INLINE {
                                        auto* line = image + left * stride + channel;
                                        Unroll<kSize>([&](auto y) CATAMOUNT_INLINE {
                                          if (y >= args.height) return;
                                          auto* pixel = line;
                                          Unroll<kSize>([&](auto x) CATAMOUNT_INLINE {
                                            if (x == 0 || x < width)
                                              body(pixels[y * kSize + x], pixel);
                                            pixel = HideFromOptimizer(pixel + stride);
                                          });
                                          line += args.image_width * stride;
                                        });
                                      };
      DispatchStorage<kQuantized>(out.storage, [&](auto storage) CATAMOUNT_INLINE {
        if (storage.kIsQuantized && channel > 0) return;  // All channels share a cache line.
        for_each_pixel(storage.Cast(out.data), out.stride,
                       [](Vec& /*result*/, void* pixel)
                           CATAMOUNT_INLINE { PrefetchForWrite(pixel); });
      });
      TransformOutputTile<kSize, kTile.side(), kIsInt8>(args, points, channel, lanes, pixels);
      DispatchStorage<kQuantized>(addend.storage, [&](auto storage) CATAMOUNT_INLINE {
        if (addend.data == nullptr) return;
        for_each_pixel(storage.Cast(addend.data), addend.stride,
                       [&](Vec& result, auto* pixel) CATAMOUNT_INLINE {
                         result += storage.Load(pixel, lanes, addend.dequantization, channel);
                       });
      });
      ApplyActivation(args.epilogue.activation, pixels);
      DispatchStorage<kQuantized>(out.storage, [&](auto storage) CATAMOUNT_INLINE {
        const Quantizer quantizer = storage.LoadQuantizer(out.quantization, channel);
        for_each_pixel(storage.Cast(out.data), out.stride,
                       [&](Vec result, auto* pixel) CATAMOUNT_INLINE {
                         if (!storage.kIsQuantized)
                           result = Clamp(result, Splat(clamp.low), Splat(clamp.high));
                         storage.Store(result, pixel, lanes, quantizer);
                       });
      });
    });
  }
}

/// Calls `body` with the index of `tile` in kWinogradTiles, as a constant.
template <class Body>
HWY_INLINE void DispatchTile(WinogradTile tile, const Body& body) {
  Unroll<kWinogradTiles.size()>([&](auto i) CATAMOUNT_INLINE {
    if (tile.size == kWinogradTiles[i].size && tile.taps == kWinogradTiles[i].taps) body(i);
  });
}

void TransformInput(const WinogradInputArgs& args) {
  DispatchTile(args.tile, [&](auto i) CATAMOUNT_INLINE {
    constexpr WinogradTile kTile = kWinogradTiles[decltype(i)::value];
    if constexpr (kHasInt16 && kTile.supports_int8) {
      if (args.is_int8) return TransformInt8Input<kTile.side()>(args);
    }
    TransformFloatInput<kTile.side()>(args);
  });
}

void TransformOutput(const WinogradOutputArgs& args) {
  DispatchTile(args.tile, [&](auto i) CATAMOUNT_INLINE {
    constexpr WinogradTile kTile = kWinogradTiles[decltype(i)::value];
    if constexpr (kHasInt16 && kTile.supports_int8) {
      if (args.scales != nullptr) return TransformOutputTiles<kTile, true>(args);
    }
    TransformOutputTiles<kTile, false>(args);
  });
}

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kWinogradInput, TransformInput)
CATAMOUNT_DEFINE_KERNEL(kWinogradOutput, TransformOutput)
#endif
