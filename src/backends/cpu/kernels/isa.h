// CPU features, and the instruction sets (ISAs) that kernels are compiled for.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace catamount::cpu {

inline constexpr int kCacheLineBytes = 64;

/// A set of feature::Bit.
using CpuFeatures = uint32_t;

namespace feature {
/// An extension has a higher bit than the instruction set that it extends.
enum Bit : CpuFeatures {
  /// A tuning flag that needs no instruction: vector adds do not occupy the multiply pipes.
  kSeparateAdders = 1 << 0,
  kPortable = 1 << 1,  ///< Highway's baseline on x86-64.
  kAvx2 = 1 << 2,      ///< With FMA and BMI2.
  kAvxVnni = 1 << 3,
  kAvx512 = 1 << 4,  ///< With VL, DQ and BW.
  kAvx512Vnni = 1 << 5,
  kNeon = 1 << 6,
  kNeonDot = 1 << 7,
};
}  // namespace feature

/// Returns the name of the highest bit of `features`, such as "avx512vnni".
std::string_view GetFeatureName(CpuFeatures features);

/// Whether this CPU can run code that requires `features`.
bool IsAvailable(CpuFeatures features);

enum class Isa : uint8_t { kPortable, kAvx2, kAvx512, kNeon };

/// Returns the instruction set that `features` belong to.
Isa GetIsa(CpuFeatures features);

/// The vector registers of an instruction set. Known on every machine, for cross-compilation.
struct VectorShape {
  int lanes;  ///< 32-bit lanes per vector.
  int registers;
};

VectorShape GetVectorShape(Isa isa);

/// A dispatch table: one function, compiled for each instruction set of this architecture.
template <class Function>
struct Kernel {
  std::array<Function*, 4> variants;  ///< Indexed by Isa.

  Function& operator[](Isa isa) const { return *variants[static_cast<size_t>(isa)]; }
};

}  // namespace catamount::cpu
