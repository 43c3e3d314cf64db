// Selects Highway's targets. Must be included before any Highway header.
//
// A kernel file names itself in HWY_TARGET_INCLUDE and is then compiled once for each target, in a
// separate namespace. Only code between HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE may use the
// target's instructions. All other headers are included earlier, so that those instructions cannot
// leak into an inline function that other targets share.
#pragma once

// The baseline, plus AVX2 and AVX-512 on x86-64. Other targets would only lengthen the build.
#define HWY_DISABLED_TARGETS (~(HWY_SCALAR | HWY_EMU128 | HWY_AVX2 | HWY_AVX3 | HWY_BASELINE_NEON))

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a declarator.
/// Defines the Kernel `name` from the per-target `function`. Use at global scope, under HWY_ONCE.
#define CATAMOUNT_DEFINE_KERNEL(name, function)                                               \
  namespace catamount::cpu {                                                                  \
  extern const Kernel<std::remove_reference_t<decltype(HWY_STATIC_DISPATCH(function))>> name{ \
      {&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function),  \
       &HWY_STATIC_DISPATCH(function)}};                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// Follows the parameter list of every lambda that handles vectors.
#define CATAMOUNT_INLINE __attribute__((always_inline)) HWY_ATTR
