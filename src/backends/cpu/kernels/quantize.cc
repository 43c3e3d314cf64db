#include "backends/cpu/kernels/quantize.h"

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/quantize.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/storage-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

/// For each vector of columns, `prepare(column, lanes)` returns a function that is called with the
/// input and output indices of several rows. That amortizes loading the columns' parameters.
template <class Prepare>
HWY_INLINE void ConvertColumns(const ConvertArgs& shared_args, const Prepare& prepare) {
  constexpr int64_t kRows = 8;
  const ConvertArgs args = shared_args;  // Stores cannot alias a copy.
  for (int64_t first = 0; first < args.rows; first += kRows) {
    const int64_t end = std::min(first + kRows, args.rows);
    ForEachVector(0, args.columns, [&](int64_t column, auto lanes) CATAMOUNT_INLINE {
      const auto convert = prepare(column, lanes);
#pragma GCC unroll 8
      for (int64_t row = first; row < end; ++row) {
        convert(row * args.in_stride + column, row * args.out_stride + column, lanes);
      }
    });
  }
}

template <class Lanes>
HWY_INLINE Vec LoadPerColumn(PerColumn values, int64_t column, Lanes lanes) {
  return values.is_splat ? Splat(*values.data) : lanes.Load(values.data + column);
}

/// Stores f32 inputs as `Output`. `get_quantizer(column, lanes)` returns a Quantizer.
template <class Output, class GetQuantizer>
HWY_INLINE void StoreAs(const ConvertArgs& args, const GetQuantizer& get_quantizer) {
  const auto* in = static_cast<const float*>(args.in);
  auto* out = Output::Cast(args.out);
  ConvertColumns(args, [=](int64_t column, auto column_lanes) CATAMOUNT_INLINE {
    // An init-capture stays in registers; GCC 12 copies a captured const local through the stack.
    return
        [=, quantizer = get_quantizer(column, column_lanes)](int64_t from, int64_t to, auto lanes)
            CATAMOUNT_INLINE { Output::Store(lanes.Load(in + from), out + to, lanes, quantizer); };
  });
}

using Uint8 = Storage<StorageType::kUint8>;

void Quantize(const ConvertArgs& args, PerColumn scales, PerColumn zero_points, float max_value) {
  StoreAs<Uint8>(args, [=](int64_t column, auto lanes) CATAMOUNT_INLINE {
    const Vec zero_point = LoadPerColumn(zero_points, column, lanes);
    return Quantizer{Splat(1) / LoadPerColumn(scales, column, lanes), hn::Neg(zero_point),
                     Splat(max_value) - zero_point, zero_point};
  });
}

void StoreFloats(const ConvertArgs& args, StorageType type, Quantization params) {
  DispatchStorage<StorageType::kUint8, StorageType::kFloat16>(
      type, [&](auto storage) CATAMOUNT_INLINE {
        using Output = decltype(storage);
        StoreAs<Output>(args, [=](int64_t column, auto /*lanes*/) CATAMOUNT_INLINE {
          return Output::LoadQuantizer(params, column);
        });
      });
}

void Dequantize(const ConvertArgs& args, PerColumn scales, PerColumn zero_points,
                float /*max_value*/) {
  const uint8_t* in = Uint8::Cast(args.in);
  auto* out = static_cast<float*>(args.out);
  ConvertColumns(args, [=](int64_t column, auto column_lanes) CATAMOUNT_INLINE {
    const Vec scale = LoadPerColumn(scales, column, column_lanes);
    const Vec zero_point = LoadPerColumn(zero_points, column, column_lanes);
    return [=](int64_t from, int64_t to, auto lanes) CATAMOUNT_INLINE {
      lanes.Store((Uint8::Load(in + from, lanes) - zero_point) * scale, out + to);
    };
  });
}

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kQuantize, Quantize)
CATAMOUNT_DEFINE_KERNEL(kStoreFloats, StoreFloats)
CATAMOUNT_DEFINE_KERNEL(kDequantize, Dequantize)
#endif
