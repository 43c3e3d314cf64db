#include "cuda/translate.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "backends/gpu/dialect.h"

namespace catamount::testing {
namespace {

/// What NVRTC predefines. It includes no header, which would triple the compile time.
constexpr std::string_view kIntrinsics = R"cuda(
extern "C" { void (*ptx_hook)(const char*, void* const*); }
template <class... T> void ptx(const char* text, const T&... operands) {
  void* const pointers[] = {(void*)&operands..., nullptr};
  ptx_hook(text, pointers);
}
template <class R, class... T> R evaluate(const char* text, T... operands) {
  R result;
  ptx(text, result, operands...);
  return result;
}
template <class... T> struct Call {
  Call(void (*kernel)(T*...), T*... arguments) { kernel(arguments...); }
};
template <class... T> void enter(void (*kernel)(T*...), void* const* arguments) {
  Call<T...>{kernel, (T*)*arguments++...};  // Braces order the increments.
}
struct Index { unsigned x; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define threadIdx evaluate<Index>("mov.tid %0;")
#define blockIdx evaluate<Index>("mov.ctaid %0;")
#define __syncthreads() ptx("bar.sync;")
#define __shfl_xor_sync(members, x, mask) evaluate<float>("shfl.sync.bfly.b32 %0, %1, %2;", x, mask)
#define __cvta_generic_to_shared(p) evaluate<unsigned>("cvta.to.shared %0, %1;", p)
#define __cluster_map_shared_rank(p, rank) evaluate<char*>("mapa %0, %1, %2;", p, rank)
#define __int_as_float(bits) __builtin_bit_cast(float, bits)
#define __float_as_int(x) __builtin_bit_cast(int, x)
#define MATH(name) template <class... T> float name(T... x) { return __builtin_##name##f(x...); }
MATH(ceil) MATH(cos) MATH(erf) MATH(erfc) MATH(exp) MATH(fabs) MATH(floor) MATH(fma) MATH(fmax) MATH(fmin)
MATH(fmod) MATH(log) MATH(log1p) MATH(pow) MATH(rint) MATH(sin) MATH(sqrt) MATH(tanh) MATH(trunc)
inline float rsqrt(float x) { return 1 / sqrt(x); }
inline bool isinf(float x) { return __builtin_isinf(x); }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }
)cuda";

/// Consumes the parenthesized part of an asm statement from the start of `rest`, and returns a call
/// of `ptx`. Each operand is the parenthesized expression after its constraint.
std::string TranslateAssembly(std::string_view& rest) {
  std::vector<std::string> arguments(1);
  bool is_in_string = false;
  bool is_in_template = true;
  int depth = 0;
  do {
    const char c = rest.front();
    rest.remove_prefix(1);
    if (c == '"') is_in_string = !is_in_string;
    if (!is_in_string && c == ':') is_in_template = false;
    if (!is_in_string && c == ')') --depth;
    if (depth > 1 || (depth == 1 && is_in_template)) arguments.back() += c;
    if (!is_in_string && c == '(' && ++depth == 2) arguments.emplace_back();
  } while (depth > 0);
  return fmt::format("ptx({})", fmt::join(arguments, ", "));
}

}  // namespace

std::string TranslateToHost(std::span<const gpu::Kernel* const> kernels,
                            const gpu::DeviceProperties& properties) {
  constexpr std::string_view kDynamicShared = "extern __shared__ __align__(1024) char memory[];";
  const std::string source = gpu::GenerateProgramSource(kernels, properties);
  std::string host = fmt::format("#define __CUDA_ARCH__ {}0{}", properties.capability, kIntrinsics);
  for (std::string_view rest = source; !rest.empty();) {
    if (rest.starts_with("asm(") || rest.starts_with("asm volatile(")) {
      rest.remove_prefix(rest.find('('));
      host += TranslateAssembly(rest);
    } else if (rest.starts_with(kDynamicShared)) {
      rest.remove_prefix(kDynamicShared.size());
      host += R"(char* const memory = evaluate<char*>("cvta.shared %0, 0;");)";
    } else {
      host += rest.front();
      rest.remove_prefix(1);
    }
  }
  for (const gpu::Kernel* kernel : kernels) {
    host += fmt::format("extern \"C\" void enter_{0}(void* const* p) {{ enter({0}, p); }}\n",
                        kernel->name);
  }
  return host;
}

}  // namespace catamount::testing
