#include "backends/gpu/dialect.h"

namespace catamount::gpu {
namespace {

// POINTER(T, p)      declares a parameter; OPEN(T, p) then defines p as a pointer to T
// READ(T, p, i)      loads element i as a float
// STORE(T, N, v, p)  stores the floats v into N aligned elements
// LOAD_IF(T, N, v, p, c)  loads them if c is true; otherwise zeroes v without reading p
// UNROLL_LOADS       unrolls a long loop enough to overlap the latency of its loads
// SHUFFLE(x, mask)   x of the thread THREAD ^ mask, for a mask below WARP
// LAUNCH_DEPENDENTS  lets the next kernel start early (programmatic dependent launch)
// WAIT_FOR_PREDECESSOR  waits for the results of the previous kernel

constexpr std::string_view kCudaSource = R"(
struct f16 { unsigned short bits; };
typedef float f32;
typedef unsigned char u8;
typedef signed char i8;
typedef int i32;
typedef long long i64;

template <class T> __device__ inline float to_float(T x) { return x; }
__device__ inline float to_float(f16 x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits));
  return y;
}
template <class T> __device__ inline void from_float(T& y, float x) { y = (T)x; }
__device__ inline void from_float(f16& y, float x) {
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
}
// One special function instruction each. Denormals are flushed, which saves their range checks.
__device__ inline float fast_exp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
}
__device__ inline float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
// Vector types for loads and stores of up to 16 bytes per instruction.
template <int kBytes> struct Word { uint4 words[kBytes / 16]; };
template <> struct Word<8> { uint2 word; };
template <> struct Word<4> { unsigned word; };
template <> struct Word<2> { unsigned short word; };
template <> struct Word<1> { u8 word; };
template <class T, int kCount> union Pack {
  Word<sizeof(T) * kCount> all;
  T each[kCount];
  unsigned pairs[(sizeof(T) * kCount + 3) / 4];
};
__device__ inline unsigned pack_halves(float low, float high) {
  unsigned pair;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
  f16 halves[2];
  from_float(halves[0], low);
  from_float(halves[1], high);
  pair = halves[0].bits | (unsigned)halves[1].bits << 16;
#endif
  return pair;
}
template <class T, int kCount> __device__ inline Word<sizeof(T) * kCount> pack_values(const float* values) {
  Pack<T, kCount> pack;
  _Pragma("unroll") for (int i = 0; i < kCount; ++i) {
    if constexpr (sizeof(T) != 2 || kCount == 1) from_float(pack.each[i], values[i]);
    else if (i % 2 == 0) pack.pairs[i / 2] = pack_halves(values[i], values[i + 1]);
  }
  return pack.all;
}

// Tensor core primitives, from sm_80 on. An unsigned address is in shared memory.
// Copies 16 bytes asynchronously, or writes zeros unless `is_valid`.
__device__ inline void copy_async(unsigned to, const void* from, bool is_valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(to), "l"(from), "r"(is_valid ? 16 : 0));
}
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;"); }
template <int kPending> __device__ inline void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" :: "n"(kPending) : "memory");
}
#define FRAGMENT_LOADER(name, modifier) __device__ inline void name(unsigned* to, unsigned from) { \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(from)); }
FRAGMENT_LOADER(load_fragments, "")
FRAGMENT_LOADER(load_transposed_fragments, ".trans")
// d[16 x 8] += a[16 x 32 bytes] * b[32 bytes x 8]
#define FRAGMENT_MULTIPLIER(T, constraint, shape) \
  __device__ inline void multiply_fragments(T* d, const unsigned* a, const unsigned* b) { \
  asm("mma.sync.aligned." shape " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : constraint(d[0]), constraint(d[1]), constraint(d[2]), constraint(d[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); }
FRAGMENT_MULTIPLIER(float, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
FRAGMENT_MULTIPLIER(int, "+r", "m16n8k32.row.col.s32.u8.s8.s32")

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define POINTER(T, p) T* p
#define OPEN(T, p)
#define SHARED __shared__
#define THREAD threadIdx.x
#define BLOCK blockIdx.x
#define BARRIER __syncthreads()
#define UNROLL _Pragma("unroll")
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define FUNCTION __device__ inline
#define MASK_BITS(x, mask) __int_as_float(__float_as_int(x) & mask)
#define FAST_EXP fast_exp
#define FAST_RECIPROCAL fast_reciprocal
#define READ(T, p, i) to_float(p[i])
#define WRITE(T, p, i, x) from_float(p[i], x)
#define LOAD_IF(T, N, v, p, c) { Pack<T, N> k_ = {}; if (c) k_.all = *(const Word<sizeof(T) * N>*)(p); \
  UNROLL for (int e_ = 0; e_ < N; ++e_) v[e_] = to_float(k_.each[e_]); }
#define STORE(T, N, v, p) { *(Word<sizeof(T) * N>*)(p) = pack_values<T, N>(v); }
#define UNROLL_LOADS _Pragma("unroll 8")
#define WARP 32
#define SHUFFLE(x, mask) __shfl_xor_sync(~0u, x, mask)
#if __CUDA_ARCH__ >= 900
#define LAUNCH_DEPENDENTS asm volatile("griddepcontrol.launch_dependents;")
#define WAIT_FOR_PREDECESSOR asm volatile("griddepcontrol.wait;" ::: "memory")
#else
#define LAUNCH_DEPENDENTS
#define WAIT_FOR_PREDECESSOR
#endif
)";

// The host cannot add an offset to a cl_mem handle, so the offset is a separate parameter.
constexpr std::string_view kOpenClSource = R"(
#pragma OPENCL FP_CONTRACT OFF
typedef half f16;
typedef float f32;
typedef uchar u8;
typedef char i8;
typedef int i32;
typedef long i64;

#define KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define POINTER(T, p) __global uchar* p##_buffer, ulong p##_offset
#define OPEN(T, p) __global T* p = (__global T*)(p##_buffer + p##_offset);
#define SHARED __local
#define THREAD ((unsigned)get_local_id(0))
#define BLOCK ((unsigned)get_group_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLL _Pragma("unroll")
#define FUNCTION static inline
#define MASK_BITS(x, mask) as_float(as_int(x) & mask)
#define FAST_EXP exp
#define FAST_RECIPROCAL(x) (1.0f / (x))
#define READ(T, p, i) read_##T(p, i)
#define WRITE(T, p, i, x) write_##T(p, i, x)
#define ACCESS(T) FUNCTION float read_##T(__global T* p, int i) { return p[i]; } \
  FUNCTION void write_##T(__global T* p, int i, float x) { p[i] = (T)x; }
ACCESS(f32) ACCESS(u8) ACCESS(i8) ACCESS(i32) ACCESS(i64)
FUNCTION float read_f16(__global half* p, int i) { return vload_half(i, p); }
FUNCTION void write_f16(__global half* p, int i, float x) { vstore_half(x, i, p); }
#define LOAD_IF(T, N, v, p, c) { UNROLL for (int e_ = 0; e_ < N; ++e_) v[e_] = (c) ? READ(T, (p), e_) : 0; }
#define UNROLL_LOADS
#define WARP 1
#define SHUFFLE(x, mask) (x)
#define STORE(T, N, v, p) { UNROLL for (int e_ = 0; e_ < N; ++e_) WRITE(T, (p), e_, v[e_]); }
#define LAUNCH_DEPENDENTS
#define WAIT_FOR_PREDECESSOR
)";

constexpr std::string_view kCommonSource = R"(
#define NO_UNROLL _Pragma("unroll 1")
#define EACH UNROLL for (int e = 0; e < V; ++e)
FUNCTION float sigmoid(float x) { return FAST_RECIPROCAL(1.0f + FAST_EXP(-x)); }
// GELU to within 3e-5, as x * sigmoid of an odd polynomial, for results that are stored in fp16.
FUNCTION float approximate_gelu(float x) {
  const float square = fmin(x * x, 50.0f);
  return x * sigmoid(x * fma(fma(square, -7.03033577e-4f, 7.40112920e-2f), square, 1.59501577f));
}
// Rounds to a 16-bit format that has `steps` values per binade.
FUNCTION float round_mantissa(float x, float steps, float min_normal, float max_finite) {
  const float power = fmin(fmax(MASK_BITS(x, 0x7f800000), min_normal), 0x1p127f);
  const float rounded = rint(x / power * steps) / steps * power;
  return fabs(rounded) > max_finite ? rounded * INFINITY : rounded;
}
// Unlike the built-in clamp, it propagates NaN.
FUNCTION float clip(float x, float low, float high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}
)";

}  // namespace

std::string GenerateProgramSource(std::span<const Kernel* const> kernels,
                                  const DeviceProperties& properties) {
  std::string source(properties.is_cuda() ? kCudaSource : kOpenClSource);
  source += kCommonSource;
  for (const Kernel* kernel : kernels) source += kernel->source;
  return source;
}

}  // namespace catamount::gpu
