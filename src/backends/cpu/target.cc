#include "backends/cpu/target.h"

#include <algorithm>

#include "cores/groups/topology.h"

namespace catamount::cpu {

std::span<const Target> GetTargets() {
  using enum feature::Bit;
  static constexpr auto kTargets = std::to_array<Target>({
      // Instruction sets, fastest first: GetHostTarget takes the first one available.
      {"avx512-vnni", kAvx512 | kAvx512Vnni},
      {"avx512", kAvx512},
      {"avx2-vnni", kAvx2 | kAvxVnni},
      {"avx2", kAvx2},
      {"neon-dot", kNeon | kNeonDot},
      {"neon", kNeon},
      {"x86-64", kPortable},
      // Intel.
      {"nehalem", kPortable},
      {"sandybridge", kPortable},
      {"haswell", kAvx2},
      {"broadwell", kAvx2},
      {"skylake", kAvx2},
      {"alderlake", kAvx2 | kAvxVnni},
      {"skylake-avx512", kAvx512},
      {"cascadelake", kAvx512 | kAvx512Vnni},
      {"icelake-server", kAvx512 | kAvx512Vnni},
      {"sapphirerapids", kAvx512 | kAvx512Vnni},
      // AMD.
      {"znver2", kAvx2},
      {"znver3", kAvx2},
      {"znver4", kAvx512 | kAvx512Vnni | kSeparateAdders},
      {"znver5", kAvx512 | kAvx512Vnni | kSeparateAdders},
      // Arm.
      {"cortex-a72", kNeon},
      {"cortex-a76", kNeon | kNeonDot},
      {"neoverse-n1", kNeon | kNeonDot},
      {"neoverse-v1", kNeon | kNeonDot},
      {"neoverse-v2", kNeon | kNeonDot},
  });
  return kTargets;
}

const Target& GetHostTarget() {
  std::string_view name = std::ranges::find_if(GetTargets(), IsAvailable, &Target::features)->name;
#ifdef __x86_64__
  if (name == "avx512-vnni" && __builtin_cpu_is("amd")) {
    name = IsAvailable(feature::kAvxVnni) ? "znver5" : "znver4";
  }
#endif
  return *std::ranges::find(GetTargets(), name, &Target::name);
}

Isa GetHostIsa() {
  static const Isa isa = GetIsa(GetHostTarget().features);
  return isa;
}

int64_t GetCacheBytes() {
  // The reported size is 0 if unknown, and may be that of a cache that several cores share.
  static const int64_t bytes = GetL2CacheBytes();
  return bytes > 0 ? std::clamp<int64_t>(bytes, 256 << 10, 2 << 20) : 1 << 20;
}

}  // namespace catamount::cpu
