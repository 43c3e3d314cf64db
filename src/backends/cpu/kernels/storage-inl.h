// Loads and stores of f32 vectors, as templates over the storage type.

// Highway includes this once for each target.
#if defined(CATAMOUNT_STORAGE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CATAMOUNT_STORAGE_INL_H_
#undef CATAMOUNT_STORAGE_INL_H_
#else
#define CATAMOUNT_STORAGE_INL_H_
#endif

#include <cstring>

#include "backends/cpu/kernels/quantize.h"
#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {

/// Loads `count` elements, and promotes them to the lanes of `wide`.
template <class Wide, class T>
HWY_INLINE hn::Vec<Wide> LoadPromoted(Wide wide, const T* from, int64_t count) {
  const hn::Rebind<T, Wide> tag;
  constexpr int64_t kCount = hn::MaxLanes(Wide());
  if (count == kCount) return hn::PromoteTo(wide, hn::LoadU(tag, from));
  if constexpr (kIsAvx512 && sizeof(T) == 1) {
    return hn::PromoteTo(wide, hn::MaskedLoad(hn::FirstN(tag, count), tag, from));
  }
  std::array<T, kCount> copy{};
  std::memcpy(copy.data(), from, count * sizeof(T));
  return hn::PromoteTo(wide, hn::LoadU(tag, copy.data()));
}

/// Stores the first `count` lanes of a vector of kLanes small elements.
template <class T>
HWY_INLINE void StoreDemoted(hn::Vec<hn::Rebind<T, Floats>> values, T* to, int64_t count) {
  std::array<T, kLanes> copy;
  hn::StoreU(values, hn::Rebind<T, Floats>(), copy.data());
  std::memcpy(to, copy.data(), count * sizeof(T));
}

/// op::Quantize for one vector of channels.
struct Quantizer {
  Vec inverse_scale;
  Vec low;
  Vec high;
  Vec zero_point;

  /// The result is in the lowest byte of each lane.
  HWY_INLINE Vec operator()(Vec x) const {
    // The order of the operands maps NaN to `low`.
    const Vec scaled = x * inverse_scale;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    const Vec clamped = hn::Min(hn::Max(scaled, low), high);
#else
    const Vec clamped = ClampMax(hn::IfThenElse(scaled > low, scaled, low), high);
#endif
    return AddInts(clamped + Splat(kRoundingBias), zero_point + Splat(kRoundingBias));
  }
};

/// Converts between vectors and memory of `kType`: kFloat32, kFloat16 or kUint8. `lanes` is a
/// FullVector or a PartialVector. Only a quantized type uses the quantization parameters.
template <StorageType kType>
struct Storage {
  static constexpr bool kIsQuantized = kType == StorageType::kUint8;
  using Float = std::conditional_t<kType == StorageType::kFloat16, hwy::float16_t, float>;
  using Element = std::conditional_t<kIsQuantized, uint8_t, Float>;

  static HWY_INLINE Element* Cast(void* data) { return static_cast<Element*>(data); }
  static HWY_INLINE const Element* Cast(const void* data) {
    return static_cast<const Element*>(data);
  }

  /// Loads without dequantizing.
  template <class Lanes>
  static HWY_INLINE Vec Load(const Element* from, Lanes lanes) {
    if constexpr (kIsQuantized) {
      return hn::ConvertTo(Floats(), LoadPromoted(Ints(), from, lanes.count));
    } else if constexpr (kType == StorageType::kFloat16) {
      return LoadPromoted(Floats(), from, lanes.count);
    } else {
      return lanes.Load(from);
    }
  }

  /// Loads and dequantizes the vector of channels that starts at `channel`.
  template <class Lanes>
  static HWY_INLINE Vec Load(const Element* from, Lanes lanes, Dequantization params,
                             int64_t channel) {
    if constexpr (!kIsQuantized) return Load(from, lanes);
    return (Load(from, lanes) - FullVector::Load(params.zero_points + channel)) *
           FullVector::Load(params.scales + channel);
  }

  static HWY_INLINE Quantizer LoadQuantizer(Quantization params, int64_t channel) {
    const auto load = [&](const float* values) CATAMOUNT_INLINE {
      return kIsQuantized ? FullVector::Load(values + channel) : Splat(0);
    };
    return {load(params.inverse_scales), load(params.lows), load(params.highs),
            load(params.zero_points)};
  }

  template <class Lanes>
  static HWY_INLINE void Store(Vec x, Element* to, Lanes lanes,
                               [[maybe_unused]] const Quantizer& quantize) {
    if constexpr (kType == StorageType::kFloat32) {
      lanes.Store(x, to);
    } else if constexpr (kType == StorageType::kFloat16) {
      StoreDemoted(hn::DemoteTo(hn::Rebind<Element, Floats>(), x), to, lanes.count);
    } else {
#if HWY_TARGET == HWY_AVX3
      const __m128i bytes = _mm512_cvtepi32_epi8(AsInts(quantize(x)).raw);
      if constexpr (std::is_same_v<Lanes, FullVector>) {
        _mm_storeu_si128(reinterpret_cast<__m128i*>(to), bytes);
      } else {
        _mm_mask_storeu_epi8(to, lanes.GetMask().raw, bytes);
      }
#else
      const hn::RebindToUnsigned<Floats> wide;
      StoreDemoted(hn::U8FromU32(hn::BitCast(wide, quantize(x)) & hn::Set(wide, 0xff)), to,
                   lanes.count);
#endif
    }
  }
};

/// Calls `body(Storage<type>())`, where `type` is kFloat32 or one of the template arguments. Each
/// of those instantiates `body` again, so a kernel lists only the types that plans give it.
template <StorageType kFirst = StorageType::kFloat32, StorageType... kOthers, class Body>
HWY_INLINE void DispatchStorage([[maybe_unused]] StorageType type, const Body& body) {
  if constexpr (kFirst != StorageType::kFloat32) {
    if (type != kFirst) return DispatchStorage<kOthers...>(type, body);
  }
  body(Storage<kFirst>());
}

}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
