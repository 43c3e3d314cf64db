#include "backends/cpu/kernels/elementwise.h"

#include <cmath>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/elementwise.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

/// Applies `function` to one operand for each of `kSplat`, which says whether that one is
/// broadcast.
template <bool... kSplat, class Function>
HWY_INLINE void MapVectors(const ElementwiseArgs& shared_args, const Function& function) {
  const ElementwiseArgs args = shared_args;  // Stores cannot alias a copy.
  constexpr std::array kSplats{kSplat...};
  for (int64_t row = 0; row < args.rows; ++row) {
    ForEachVector(0, args.columns, [&](int64_t column, auto lanes) CATAMOUNT_INLINE {
      std::array<Vec, kSplats.size()> x;
      Unroll<kSplats.size()>([&](auto i) CATAMOUNT_INLINE {
        const float* from = args.operands[i].data + row * args.operands[i].stride;
        x[i] = kSplats[i] ? Splat(*from) : lanes.Load(from + column);
      });
      lanes.Store(function(x), args.out + row * args.out_stride + column);
    });
  }
}

/// Calls the MapVectors that matches the `is_splat` flags of the first `kCount` operands.
template <size_t kCount, bool... kSplat, class Function>
void DispatchSplats(const ElementwiseArgs& args, const Function& function) {
  if constexpr (sizeof...(kSplat) == kCount) {
    MapVectors<kSplat...>(args, function);
  } else if (args.operands[sizeof...(kSplat)].is_splat) {
    DispatchSplats<kCount, kSplat..., true>(args, function);
  } else {
    DispatchSplats<kCount, kSplat..., false>(args, function);
  }
}

template <Vec (*kFunction)(Vec)>
void MapUnary(const ElementwiseArgs& args) {
  DispatchSplats<1>(args, [](const auto& x) CATAMOUNT_INLINE { return kFunction(x[0]); });
}

template <Vec (*kFunction)(Vec, Vec)>
void MapBinary(const ElementwiseArgs& args) {
  DispatchSplats<2>(args, [](const auto& x) CATAMOUNT_INLINE { return kFunction(x[0], x[1]); });
}

/// Applies a libm function, for operators that are too rare in models to vectorize.
template <class... Floats>
void MapScalar(float (*function)(Floats...), const ElementwiseArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    for (int64_t column = 0; column < args.columns; ++column) {
      std::array<float, sizeof...(Floats)> x{};
      for (size_t i = 0; i < x.size(); ++i) {
        const ElementwiseOperand& operand = args.operands[i];
        x[i] = operand.data[row * operand.stride + (operand.is_splat ? 0 : column)];
      }
      args.out[row * args.out_stride + column] = std::apply(function, x);
    }
  }
}

HWY_INLINE Vec Abs(Vec x) { return hn::Abs(x); }
HWY_INLINE Vec Sqrt(Vec x) { return hn::Sqrt(x); }
HWY_INLINE Vec Add(Vec a, Vec b) { return a + b; }
HWY_INLINE Vec Sub(Vec a, Vec b) { return a - b; }
HWY_INLINE Vec Mul(Vec a, Vec b) { return a * b; }
HWY_INLINE Vec Div(Vec a, Vec b) { return a / b; }
HWY_INLINE Vec Min(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, ClampMax(a, b)); }
HWY_INLINE Vec Max(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, ClampMin(a, b)); }
HWY_INLINE Vec PRelu(Vec a, Vec b) { return hn::IfThenElse(a < Splat(0), a * b, a); }

void Apply(op::Unary unary, const ElementwiseArgs& args) {
  using enum op::Unary::Kind;
  switch (unary.kind) {
    case kAbs:
      return MapUnary<Abs>(args);
    case kSqrt:
      return MapUnary<Sqrt>(args);
    case kExp:
      return MapUnary<Exp>(args);
    case kTanh:
      return MapUnary<Tanh>(args);
    case kSigmoid:
      return MapUnary<Sigmoid>(args);
    case kSoftplus:
      return MapUnary<Softplus>(args);
    case kSilu:
      return MapUnary<Silu>(args);
    case kHardSwish:
      return MapUnary<HardSwish>(args);
    case kGelu:
      return MapUnary<Gelu>(args);
    case kGeluTanh:
      return MapUnary<GeluTanh>(args);
    case kFloor:
      return MapScalar(floorf, args);
    case kCeil:
      return MapScalar(ceilf, args);
    case kRound:
      return MapScalar(nearbyintf, args);
    case kLog:
      return MapScalar(logf, args);
    case kSin:
      return MapScalar(sinf, args);
    case kCos:
      return MapScalar(cosf, args);
    case kErf:
      return MapScalar(erff, args);
    case kErfc:
      return MapScalar(erfcf, args);
  }
}

void Apply(op::Binary binary, const ElementwiseArgs& args) {
  using enum op::Binary::Kind;
  switch (binary.kind) {
    case kAdd:
      return MapBinary<Add>(args);
    case kSub:
      return MapBinary<Sub>(args);
    case kMul:
      return MapBinary<Mul>(args);
    case kDiv:
      return MapBinary<Div>(args);
    case kMin:
      return MapBinary<Min>(args);
    case kMax:
      return MapBinary<Max>(args);
    case kPRelu:
      return MapBinary<PRelu>(args);
    case kMod:
      return MapScalar(fmodf, args);
    case kPow:
      return MapScalar(powf, args);
    case kEqual:
    case kLess:
    case kLessEqual:
      std::abort();
  }
}

void Apply(op::Clamp clamp, const ElementwiseArgs& args) {
  DispatchSplats<1>(args, [clamp](const auto& x) CATAMOUNT_INLINE {
    return Clamp(x[0], Splat(clamp.low), Splat(clamp.high));
  });
}

void Apply(op::RoundFloat rounding, const ElementwiseArgs& args) {
  MapScalar(rounding.format == op::RoundFloat::Format::kFloat16 ? RoundToFloat16 : RoundToBfloat16,
            args);
}

void Apply(MulAdd /*function*/, const ElementwiseArgs& args) {
  DispatchSplats<3>(args,
                    [](const auto& x) CATAMOUNT_INLINE { return hn::MulAdd(x[0], x[1], x[2]); });
}

void ApplyElementwise(const ElementwiseFunction& function, const ElementwiseArgs& shared_args) {
  // Contiguous rows are merged into one, which wastes no lanes.
  ElementwiseArgs args = shared_args;
  const auto is_contiguous = [&](const ElementwiseOperand& operand) {
    return operand.data == nullptr || operand.stride == (operand.is_splat ? 0 : args.columns);
  };
  if (args.out_stride == args.columns && std::ranges::all_of(args.operands, is_contiguous)) {
    args.columns *= std::exchange(args.rows, 1);
  }
  std::visit([&](auto op_or_mul_add) HWY_ATTR { Apply(op_or_mul_add, args); }, function);
}

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kElementwise, ApplyElementwise)
#endif
