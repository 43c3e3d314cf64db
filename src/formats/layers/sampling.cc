#include "formats/layers/sampling.h"

#include <span>

#include "base/check.h"
#include "formats/lowering.h"

namespace catamount::layers {
namespace {

using enum op::Binary::Kind;

struct SampleTap {
  Value index;
  std::optional<Value> weight;  ///< Defaults to 1.
};

Value ClampToRange(Builder& b, Value x, double low, const Dim& high) {
  return b.Binary(kMin, b.Binary(kMax, x, low), MakeScalar(b, high, x.dtype()));
}

/// Maps the integer-valued `coordinate` to a valid int64 index. For kZeros, the index is into an
/// axis that is padded with one zero at each end.
Value ResolveTapIndex(Builder& b, Sampler::Padding padding, Value coordinate, const Dim& length) {
  using enum Sampler::Padding;
  if (padding == kZeros) {
    return b.Cast(ClampToRange(b, b.Binary(kAdd, coordinate, 1), 0, length + 1), DType::kInt64);
  }
  if (padding != kEdge) {
    const Dim cycle = padding == kMirror ? length * 2 : Max(length * 2 - 2, 1);
    const Value period = MakeScalar(b, cycle, DType::kFloat32);
    const Value periods = b.Unary(op::Unary::Kind::kFloor, b.Binary(kDiv, coordinate, period));
    const Value forward = b.Binary(kSub, coordinate, b.Binary(kMul, periods, period));
    const Value backward = b.Binary(kSub, period, forward);
    coordinate =
        b.Binary(kMin, forward, padding == kMirror ? b.Binary(kSub, backward, 1) : backward);
  }
  return b.Cast(ClampToRange(b, coordinate, 0, length - 1), DType::kInt64);
}

/// Returns the interpolation weights, in tap order, for a coordinate's fractional part.
std::vector<Value> ComputeFilterWeights(Builder& b, const Sampler& sampler, Value fraction) {
  const Value complement = b.Binary(kSub, b.Scalar(1), fraction);
  if (sampler.filter == Sampler::Filter::kLinear) return {complement, fraction};
  const double a = sampler.cubic_a;
  const auto square = [&](Value x) { return b.Binary(kMul, x, x); };
  const auto near = [&](Value x) {
    return b.Binary(kAdd, b.Binary(kMul, b.Binary(kSub, ScaleBy(b, x, a + 2), a + 3), square(x)),
                    1);
  };
  const auto far = [&](Value x, Value rest) {
    return b.Binary(kMul, ScaleBy(b, x, a), square(rest));
  };
  return {far(fraction, complement), near(fraction), near(complement), far(complement, fraction)};
}

std::vector<SampleTap> ComputeTaps(Builder& b, const Sampler& sampler, Value coordinate,
                                   const Dim& length) {
  // Clamping changes no result, and keeps an infinite coordinate from giving NaN weights.
  if (sampler.padding <= Sampler::Padding::kEdge)
    coordinate = ClampToRange(b, coordinate, -2, length + 1);
  if (sampler.filter == Sampler::Filter::kNearest) {
    return {{ResolveTapIndex(b, sampler.padding, b.Unary(op::Unary::Kind::kRound, coordinate),
                             length)}};
  }
  const Value base = b.Unary(op::Unary::Kind::kFloor, coordinate);
  std::vector<SampleTap> taps;
  double step = sampler.filter == Sampler::Filter::kCubic ? -1 : 0;
  for (const Value weight : ComputeFilterWeights(b, sampler, b.Binary(kSub, coordinate, base))) {
    taps.push_back(
        {ResolveTapIndex(b, sampler.padding, b.Binary(kAdd, base, step++), length), weight});
  }
  return taps;
}

/// Returns the Cartesian product of the `outer` taps and those of the next axis, of `length`.
std::vector<SampleTap> CombineTaps(Builder& b, const std::vector<SampleTap>& outer,
                                   const std::vector<SampleTap>& along, const Dim& length) {
  std::vector<SampleTap> taps;
  for (const SampleTap& first : outer) {
    const Value start = b.Binary(kMul, first.index, MakeScalar(b, length));
    for (const auto& [index, weight] : along) {
      taps.push_back({b.Binary(kAdd, start, index),
                      first.weight && weight ? b.Binary(kMul, *first.weight, *weight) : weight});
    }
  }
  return taps;
}

}  // namespace

Value Sample(Builder& b, const Sampler& sampler, Value x, const std::vector<Value>& coordinates) {
  constexpr size_t kMaxAxes = 4;
  CheckFloat(x.type(), 3);
  CheckRank(x.type(), coordinates.size() + 2);
  Check(coordinates.size() <= kMaxAxes, "it samples along {} axes; the limit is {}",
        coordinates.size(), kMaxAxes);
  const Dims lengths = x.dims();
  if (sampler.padding == Sampler::Padding::kZeros) {
    Dims border(x.rank(), 1);
    border.front() = border.back() = 0;
    x = b.Add(op::Pad{border, border}, {x});
  }
  std::vector<SampleTap> taps = {{IotaAlong(b, lengths[0], 0, 2)}};
  for (size_t axis = 1; axis <= coordinates.size(); ++axis) {
    taps = CombineTaps(b, taps, ComputeTaps(b, sampler, coordinates[axis - 1], lengths[axis]),
                       x.dims()[axis]);
  }

  const Value pixels =
      b.Reshape(x, {ComputeProduct(std::span(x.dims()).first(x.rank() - 1)), lengths.back()});
  Value sum;
  for (const SampleTap& tap : taps) {
    Value term = b.Add(op::Gather{0}, {pixels, tap.index});
    if (tap.weight) term = b.Binary(kMul, term, InsertAxis(b, *tap.weight, 2));
    sum = &tap == taps.data() ? term : b.Binary(kAdd, sum, term);
  }
  return sum;
}

Value ComputeTapCoordinates(Builder& b, const op::Window& window, const Dims& positions, int axis) {
  const int count = static_cast<int>(window.size());
  const auto times = [&](const Dim& length, int at, int64_t step) {
    return ScaleBy(b, IotaAlong(b, length, at, 2 * count), static_cast<double>(step));
  };
  const op::WindowAxis& along = window[axis];
  const Value starts = times(positions[axis], count + axis, along.stride);
  const Value taps = times(along.size, axis, along.dilation);
  return b.Binary(kAdd, starts, b.Binary(kSub, taps, MakeScalar(b, along.before)));
}

Value ComputeTapOffsets(Builder& b, const op::Window& window, const Dims& positions,
                        const Dims& lengths) {
  const Value past_end = MakeScalar(b, ComputeProduct(lengths));
  Value offsets = b.Scalar(0, DType::kInt64);
  for (int axis = 0; axis < std::ssize(window); ++axis) {
    const Value coordinates = ComputeTapCoordinates(b, window, positions, axis);
    const Value terms = b.Binary(
        kMul, coordinates, MakeScalar(b, ComputeProduct(std::span(lengths).subspan(axis + 1))));
    const Value inside = IsInRange(b, coordinates, MakeScalar(b, lengths[axis]));
    offsets = b.Binary(kAdd, offsets, b.Select(inside, terms, past_end));
  }
  return b.Reshape(b.Binary(kMin, offsets, past_end),
                   {ComputeProduct(ToDims(GetKernelShape(window))), ComputeProduct(positions)});
}

}  // namespace catamount::layers
