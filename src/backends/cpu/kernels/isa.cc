#include "backends/cpu/kernels/isa.h"

#include <sys/auxv.h>

#include <bit>

#include "backends/cpu/kernels/targets.h"
// Must follow targets.h.
#include <hwy/highway.h>

namespace catamount::cpu {
namespace {

CpuFeatures DetectFeatures() {
  using enum feature::Bit;
#if HWY_ARCH_X86
  CpuFeatures features = kPortable;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    features |= __builtin_cpu_supports("avxvnni") ? kAvx2 | kAvxVnni : kAvx2;
  }
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    features |= __builtin_cpu_supports("avx512vnni") ? kAvx512 | kAvx512Vnni : kAvx512;
  }
  return features;
#else
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? kNeon | kNeonDot : kNeon;
#endif
}

}  // namespace

std::string_view GetFeatureName(CpuFeatures features) {
  constexpr std::array kNames{"adders", "portable",   "avx2", "avxvnni",
                              "avx512", "avx512vnni", "neon", "neondot"};
  return kNames[std::bit_width(features) - 1];
}

bool IsAvailable(CpuFeatures features) {
  return (features & ~(DetectFeatures() | feature::kSeparateAdders)) == 0;
}

Isa GetIsa(CpuFeatures features) {
  if (features >= feature::kNeon) return Isa::kNeon;
  if (features >= feature::kAvx512) return Isa::kAvx512;
  return features >= feature::kAvx2 ? Isa::kAvx2 : Isa::kPortable;
}

VectorShape GetVectorShape(Isa isa) {
  constexpr std::array<VectorShape, 4> kShapes{
      {{HWY_LANES(float), 16}, {8, 16}, {16, 32}, {4, 32}}};
  return kShapes[static_cast<size_t>(isa)];
}

}  // namespace catamount::cpu
