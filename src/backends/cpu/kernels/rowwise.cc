#include "backends/cpu/kernels/rowwise.h"

#include <cmath>
#include <limits>

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/rowwise.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/math-inl.h"
#include "backends/cpu/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

/// One value for each row of a RowGroup.
using PerRow = std::array<float, kLanes>;
constexpr PerRow kZeros{};

HWY_INLINE PerRow ToPerRow(Vec lanes) {
  PerRow values;
  FullVector::Store(lanes, values.data());
  return values;
}

/// Up to kLanes rows, which stay in the cache between passes. A pass returns its result for each
/// row in that row's lane, so that the rows share the horizontal reduction and the square root or
/// division after it.
///
/// `terms(row)` returns a function of (index, lanes) that yields a vector of that row's terms.
class RowGroup {
 public:
  template <class Body>
  static HWY_INLINE void ForEach(const RowwiseArgs& args, const Body& body) {
    constexpr int64_t kL1Floats = 6144;
    const int64_t max_rows = std::clamp<int64_t>(kL1Floats / args.length, 1, kLanes);
    for (int64_t first = 0; first < args.rows; first += max_rows) {
      body(RowGroup(args, first, std::min(max_rows, args.rows - first)));
    }
  }

  int64_t first() const { return first_; }

  /// Returns the terms function(x - origins[row]), for each input x.
  template <class Function>
  HWY_INLINE auto MakeTerms(const PerRow& origins, const Function& function) const {
    return [this, &origins, function](int64_t row) CATAMOUNT_INLINE {
      return [function, in = args_.in + (first_ + row) * args_.in_stride,
              origin = Splat(origins[row])](int64_t index, auto lanes)
                 CATAMOUNT_INLINE { return function(lanes.Load(in + index) - origin); };
    };
  }
  HWY_INLINE auto MakeTerms(const PerRow& origins) const {
    return MakeTerms(origins, [](Vec x) CATAMOUNT_INLINE { return x; });
  }

  /// Returns the sum of each row's terms.
  template <class Terms>
  HWY_INLINE Vec SumTerms(const Terms& terms) const {
    return ReduceTerms(0, terms, [](Vec a, Vec b) CATAMOUNT_INLINE { return a + b; });
  }

  /// Ignores NaN.
  HWY_INLINE Vec FindMaxima() const {
    return ReduceTerms(-std::numeric_limits<float>::infinity(), MakeTerms(kZeros),
                       [](Vec max, Vec x) CATAMOUNT_INLINE { return ClampMin(max, x); });
  }

  /// Sets each output row to its terms * factor + shift.
  template <class Terms>
  HWY_INLINE void Store(const Terms& terms, const PerRow& factors,
                        const PerRow& shifts = {}) const {
    for (int64_t row = 0; row < count_; ++row) {
      float* const out = GetOutputRow(row);
      const auto term = terms(row);
      const Vec factor = Splat(factors[row]);
      const Vec shift = Splat(shifts[row]);
      ForEachVector(0, args_.length, [&](int64_t index, auto lanes) CATAMOUNT_INLINE {
        lanes.Store(hn::MulAdd(term(index, lanes), factor, shift), out + index);
      });
    }
  }

  /// Returns `terms`, with the side effect of storing each in the output.
  template <class Terms>
  HWY_INLINE auto MakeStoringTerms(const Terms& terms) const {
    return [this, terms](int64_t row) CATAMOUNT_INLINE {
      return [term = terms(row), out = GetOutputRow(row)](int64_t index, auto lanes)
                 CATAMOUNT_INLINE {
                   const Vec value = term(index, lanes);
                   lanes.Store(value, out + index);
                   return value;
                 };
    };
  }

  HWY_INLINE auto MakeOutputTerms() const {
    return [this](int64_t row) CATAMOUNT_INLINE {
      return [out = GetOutputRow(row)](int64_t index, auto lanes)
                 CATAMOUNT_INLINE { return lanes.Load(out + index); };
    };
  }

 private:
  RowGroup(const RowwiseArgs& args, int64_t first, int64_t count)
      : args_(args), first_(first), count_(count) {}

  float* GetOutputRow(int64_t row) const { return args_.out + (first_ + row) * args_.out_stride; }

  template <class Terms, class Combine>
  HWY_INLINE Vec ReduceTerms(float identity, const Terms& terms, const Combine& combine) const {
    constexpr int64_t kBlock = int64_t{256} * kLanes;  // Long sums are more accurate in blocks.
    const Vec initial = Splat(identity);
    VectorSquare totals;
    Unroll<kLanes>([&](auto row) CATAMOUNT_INLINE { totals[row] = initial; });
    for (int64_t row = 0; row < count_; ++row) {
      const auto term = terms(row);
      for (int64_t begin = 0; begin < args_.length; begin += kBlock) {
        Vec total = initial;
        ForEachVector(begin, std::min(begin + kBlock, args_.length),
                      [&](int64_t index, auto lanes) CATAMOUNT_INLINE {
                        total = combine(total, lanes.Blend(term(index, lanes), initial));
                      });
        totals[row] = combine(totals[row], total);
      }
    }
    return ReduceEach(totals, combine);
  }

  RowwiseArgs args_;  ///< Stores cannot alias a copy.
  int64_t first_;
  int64_t count_;
};

/// Returns the function e^(scale * x), for x <= 0.
HWY_INLINE auto MakeScaledExp(float scale) {
  return [factor = Splat(scale * kLog2E)](Vec x)
             CATAMOUNT_INLINE { return Exp2OfNegative(x * factor); };
}

HWY_INLINE void LogSoftmax(const RowGroup& rows, const PerRow& maxima, float scale) {
  // Adding a maximum's exponential, which is 1, would round away the small terms that log1p needs.
  const Vec max_count = rows.SumTerms(rows.MakeTerms(
      maxima, [](Vec x) CATAMOUNT_INLINE { return hn::IfThenElseZero(x == Splat(0), Splat(1)); }));
  const Vec other_sum = rows.SumTerms(rows.MakeTerms(maxima, [&](Vec x) CATAMOUNT_INLINE {
    return hn::IfThenZeroElse(x == Splat(0), MakeScaledExp(scale)(x));
  }));
  PerRow shifts = ToPerRow(max_count - Splat(1) + other_sum);
  for (float& shift : shifts) shift = -std::log1p(shift);
  rows.Store(rows.MakeTerms(maxima), ToPerRow(Splat(scale)), shifts);
}

void Softmax(const RowwiseArgs& args, float scale, bool log) {
  RowGroup::ForEach(args, [&](const RowGroup& rows) CATAMOUNT_INLINE {
    const PerRow maxima = ToPerRow(rows.FindMaxima());
    if (log) return LogSoftmax(rows, maxima, scale);
    const auto exponentials = rows.MakeTerms(maxima, MakeScaledExp(scale));
    // A load that overlaps the previous row's store stalls for longer than recomputing takes.
    if (args.length < kLanes)
      return rows.Store(exponentials, ToPerRow(Splat(1) / rows.SumTerms(exponentials)));
    rows.Store(rows.MakeOutputTerms(),
               ToPerRow(Splat(1) / rows.SumTerms(rows.MakeStoringTerms(exponentials))));
  });
}

void UnscaledSoftmax(const RowwiseArgs& args, float scale, float* factors) {
  RowGroup::ForEach(args, [&](const RowGroup& rows) CATAMOUNT_INLINE {
    const PerRow maxima = ToPerRow(rows.FindMaxima());
    FullVector::Store(Splat(1) / rows.SumTerms(rows.MakeStoringTerms(
                                     rows.MakeTerms(maxima, MakeScaledExp(scale)))),
                      factors + rows.first());
  });
}

void Normalize(const RowwiseArgs& args, float epsilon) {
  const Vec inverse_length = Splat(1 / static_cast<float>(args.length));
  RowGroup::ForEach(args, [&](const RowGroup& rows) CATAMOUNT_INLINE {
    const PerRow means = ToPerRow(inverse_length * rows.SumTerms(rows.MakeTerms(kZeros)));
    const Vec variances =
        inverse_length *
        rows.SumTerms(rows.MakeTerms(means, [](Vec x) CATAMOUNT_INLINE { return x * x; }));
    rows.Store(rows.MakeTerms(means), ToPerRow(Splat(1) / hn::Sqrt(variances + Splat(epsilon))));
  });
}

void Lrn(const RowwiseArgs& args, const op::Lrn& lrn, float* scratch) {
  const int64_t length = args.length;
  const Vec factor = Splat(lrn.alpha / static_cast<float>(lrn.size));
  float* squares = scratch + (lrn.size - 1) / 2;
  std::fill_n(scratch, length + lrn.size, 0.0F);
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* in = args.in + row * args.in_stride;
    float* out = args.out + row * args.out_stride;
    ForEachVector(0, length, [&](int64_t index, auto lanes) CATAMOUNT_INLINE {
      lanes.Store(lanes.Load(in + index) * lanes.Load(in + index), squares + index);
    });
    ForEachVector(0, length, [&](int64_t index, auto lanes) CATAMOUNT_INLINE {
      Vec sum = Splat(0);
      for (int64_t i = 0; i < lrn.size; ++i) sum += lanes.Load(scratch + index + i);
      const Vec base = hn::MulAdd(sum, factor, Splat(lrn.bias));
      // Nearly every model has beta = 3/4, which takes two square roots.
      const Vec root = hn::Sqrt(base);
      lanes.Store(lrn.beta == 0.75F ? lanes.Load(in + index) / (root * hn::Sqrt(root)) : base,
                  out + index);
    });
    for (int64_t i = 0; i < length && lrn.beta != 0.75F; ++i) {
      out[i] = in[i] / std::pow(out[i], lrn.beta);
    }
  }
}

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kSoftmax, Softmax)
CATAMOUNT_DEFINE_KERNEL(kUnscaledSoftmax, UnscaledSoftmax)
CATAMOUNT_DEFINE_KERNEL(kNormalize, Normalize)
CATAMOUNT_DEFINE_KERNEL(kLrn, Lrn)
#endif
