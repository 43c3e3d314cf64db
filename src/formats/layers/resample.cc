#include "formats/layers/resample.h"

#include <algorithm>
#include <functional>

#include "base/dtype.h"
#include "formats/fraction.h"

namespace catamount::layers {

Dim ScaleLength(const Dim& length, float scale) {
  const std::optional<Fraction> exact = Fraction::FromDouble(scale);
  if (exact) return FloorDiv(length * exact->numerator, exact->denominator);
  return ConvertElement<int64_t>(static_cast<float>(length.number()) * scale);
}

Value Resample(Builder& b, Value x, std::vector<op::Resize> steps) {
  std::ranges::sort(steps, std::greater(), &op::Resize::axis);
  for (const op::Resize& step : steps) {
    if (step.length == x.dims()[step.axis] && (step.scale == 0 || step.scale == 1)) continue;
    // Integers are rejected: rounding after each axis differs from rounding once.
    if (step.filter >= op::Resize::Filter::kLinear) CheckFloat(x.type());
    x = b.Add(step, {x});
  }
  return x;
}

}  // namespace catamount::layers
