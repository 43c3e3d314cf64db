// Architecture-specific primitives for worker threads.
#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace catamount {

/// The spin-wait hint.
inline void PauseCpu() {
#ifdef __x86_64__
  _mm_pause();
#else
  asm volatile("yield");
#endif
}

/// While in scope, this thread rounds to nearest, masks floating-point exceptions, and flushes
/// denormals, which are about ten times slower, to zero.
class FlushDenormals {
 public:
  FlushDenormals() { Write(kFlushing); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { Write(saved_); }

 private:
#ifdef __x86_64__
  // MXCSR: all masked, flush-to-zero, denormals-are-zero.
  static constexpr uint64_t kFlushing = 0x9fc0;
  static uint64_t Read() { return _mm_getcsr(); }
  static void Write(uint64_t state) { _mm_setcsr(static_cast<unsigned>(state)); }
#else
  static constexpr uint64_t kFlushing = uint64_t{1} << 24;  // FPCR: flush-to-zero.
  static uint64_t Read() {
    uint64_t state = 0;
    asm volatile("mrs %0, fpcr" : "=r"(state));
    return state;
  }
  static void Write(uint64_t state) { asm volatile("msr fpcr, %0" : : "r"(state)); }
#endif

  uint64_t saved_ = Read();
};

}  // namespace catamount
