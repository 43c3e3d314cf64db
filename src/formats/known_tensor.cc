#include "formats/known_tensor.h"

#include <algorithm>
#include <numeric>

#include "base/dtype.h"
#include "formats/map_to_vector.h"

namespace catamount {
namespace {

using Operands = std::vector<const KnownTensor*>;

std::optional<Fraction> GetElement(const KnownTensor& x, int64_t offset) {
  if (const auto found = x.symbolic.find(offset); found != x.symbolic.end()) return found->second;
  return VisitType(x.numbers.dtype(), [&]<class T>() -> std::optional<Fraction> {
    const T element = x.numbers.values<T>()[offset];
    if constexpr (std::is_floating_point_v<T>) return Fraction::FromDouble(element);
    return Fraction{ConvertElement<int64_t>(element)};
  });
}

/// Whether op(operands) still equals `result` after `bindings` are substituted into both.
bool HoldsUnder(const Bindings& bindings, const Op& op, std::vector<Fraction> operands,
                const Fraction& result, DType dtype) {
  try {
    for (Fraction& x : operands) x.numerator = x.numerator.Substitute(bindings);
    const std::optional<Fraction> expected = EvaluateFraction(op, operands, dtype);
    return expected && expected->numerator * result.denominator ==
                           result.numerator.Substitute(bindings) * expected->denominator;
  } catch (const ModelError&) {
    return false;  // Such as a division by zero.
  }
}

/// Computes one element of `y`, and records the symbols that it assumes are not 0.
std::optional<Fraction> ComputeElement(const Op& op, const std::vector<Fraction>& operands,
                                       KnownTensor& y) {
  const DType dtype = y.numbers.dtype();
  std::optional<Fraction> result = EvaluateFraction(op, operands, dtype);
  if (!result) return result;
  std::set<std::string> symbols;
  for (const Fraction& x : operands) x.numerator.CollectSymbols(symbols);
  Bindings zeros;
  for (const std::string& symbol : symbols) {
    zeros[symbol] = 0;
    if (!HoldsUnder({{symbol, 0}}, op, operands, *result, dtype)) y.nonzero_symbols.insert(symbol);
  }
  if (symbols.size() > 1 && !HoldsUnder(zeros, op, operands, *result, dtype)) {
    y.nonzero_symbols.merge(symbols);
  }
  return result;
}

void SetElement(KnownTensor& y, int64_t offset, const Fraction& value) {
  VisitType(y.numbers.dtype(), [&]<class T> {
    T& element = y.numbers.values<T>()[offset];
    if (value.numerator.is_number()) {
      element = ConvertElement<T>(value.numerator.number());
      if constexpr (std::is_floating_point_v<T>) element /= static_cast<T>(value.denominator);
    } else {
      element = 1;  // A placeholder that is safe to divide by.
      y.symbolic[offset] = value;
    }
  });
}

/// Returns first, first + 1, ... in `shape`. Running a data movement operator on it gives the
/// source offset of each output element.
Tensor MakeOffsets(const Shape& shape, int64_t first = 0) {
  Tensor offsets(DType::kInt64, shape);
  const auto values = offsets.values<int64_t>();
  std::iota(values.begin(), values.end(), first);
  return offsets;
}

std::vector<int64_t> BroadcastOffsets(const Shape& from, const Shape& to) {
  const Tensor offsets = Evaluate(op::Broadcast{ToDims(to)}, {MakeOffsets(from)})[0];
  return {offsets.values<int64_t>().begin(), offsets.values<int64_t>().end()};
}

// The Propagate functions set the symbolic elements of `y`, or return false if they cannot.

bool PropagateMovement(const Op& op, const Operands& operands, KnownTensor& y) {
  constexpr int64_t kSpacing = KnownTensor::kMaxSymbolic;
  std::vector<Tensor> offsets;
  for (const KnownTensor* x : operands) {
    offsets.push_back(MakeOffsets(x->numbers.shape(), std::ssize(offsets) * kSpacing));
  }
  if (HoldsAny<op::Gather>(op)) offsets[1] = operands[1]->numbers;
  const Tensor moved = Evaluate(op, offsets)[0];
  for (int64_t i = 0; i < moved.size(); ++i) {
    const int64_t source = moved.values<int64_t>()[i];
    const auto& symbolic = operands[source / kSpacing]->symbolic;
    const auto found = symbolic.find(source % kSpacing);
    if (found != symbolic.end()) y.symbolic[i] = found->second;
  }
  return true;
}

bool PropagateElementwise(const Op& op, const Operands& operands, KnownTensor& y) {
  const auto sources = MapToVector(operands, [&](const KnownTensor* x) {
    return BroadcastOffsets(x->numbers.shape(), y.numbers.shape());
  });
  for (int64_t i = 0; i < y.numbers.size(); ++i) {
    bool symbolic = false;
    std::vector<Fraction> elements;
    for (size_t n = 0; n < operands.size(); ++n) {
      symbolic = symbolic || operands[n]->symbolic.contains(sources[n][i]);
      if (const auto element = GetElement(*operands[n], sources[n][i]))
        elements.push_back(*element);
    }
    if (!symbolic) continue;
    if (elements.size() < operands.size()) return false;
    const std::optional<Fraction> result = ComputeElement(op, elements, y);
    if (!result) return false;
    SetElement(y, i, *result);
  }
  return true;
}

bool PropagateReduction(const op::Reduce& reduce, const KnownTensor& x, KnownTensor& y) {
  using Kind = op::Reduce::Kind;
  using enum op::Binary::Kind;
  const std::map<Kind, op::Binary::Kind> combiners = {
      {Kind::kSum, kAdd}, {Kind::kProduct, kMul}, {Kind::kMin, kMin}, {Kind::kMax, kMax}};
  if (!combiners.contains(reduce.kind)) return false;
  const op::Binary combiner{combiners.at(reduce.kind)};
  const std::vector<int64_t> targets = BroadcastOffsets(y.numbers.shape(), x.numbers.shape());
  std::map<int64_t, Fraction> totals;
  for (int64_t i = 0; i < x.numbers.size(); ++i) {
    std::optional<Fraction> total = GetElement(x, i);
    if (total && totals.contains(targets[i])) {
      total = ComputeElement(combiner, {totals[targets[i]], *total}, y);
    }
    if (!total) return false;
    totals[targets[i]] = *total;
  }
  for (const auto& [offset, total] : totals) SetElement(y, offset, total);
  return true;
}

bool PropagateSymbols(const Op& op, const Operands& operands, KnownTensor& y) {
  if (HoldsAny<op::Reshape, op::Transpose, op::Broadcast, op::Slice, op::Concat, op::Gather>(op)) {
    return PropagateMovement(op, operands, y);
  }
  if (HoldsAny<op::Unary, op::Clamp, op::Binary, op::Select, op::Cast, op::RoundFloat>(op)) {
    return PropagateElementwise(op, operands, y);
  }
  const auto* reduce = std::get_if<op::Reduce>(&op);
  return reduce != nullptr && PropagateReduction(*reduce, *operands[0], y);
}

}  // namespace

std::optional<Dims> KnownTensor::ToDims() const {
  Dims dims;
  for (int64_t i = 0; i < numbers.size(); ++i) {
    const std::optional<Fraction> element = GetElement(*this, i);
    if (!element || element->denominator != 1) return std::nullopt;
    dims.push_back(element->numerator);
  }
  return dims;
}

std::optional<KnownTensor> EvaluateKnown(const Op& op, const Operands& operands) {
  if (const auto* constant = std::get_if<op::Constant>(&op)) return KnownTensor{constant->Load()};
  if (const auto* sizes = std::get_if<op::Sizes>(&op)) {
    KnownTensor y{Tensor(DType::kInt64, {std::ssize(sizes->values)})};
    for (int64_t i = 0; i < y.numbers.size(); ++i) SetElement(y, i, {sizes->values[i]});
    return y;
  }
  // Only graph outputs are float16, and no size depends on them.
  if (HoldsAny<op::Cast>(op) && std::get<op::Cast>(op).to == DType::kFloat16) return std::nullopt;
  std::set<std::string> symbols;
  CollectSymbols(op, symbols);
  if (!symbols.empty()) return std::nullopt;
  if (HoldsAny<op::Gather>(op) && !operands[1]->symbolic.empty()) return std::nullopt;

  std::vector<Tensor> numbers = MapToVector(operands, &KnownTensor::numbers);
  KnownTensor y{Evaluate(op, numbers)[0]};
  if (std::ranges::all_of(operands, [](const auto* x) { return x->symbolic.empty(); })) return y;

  numbers.push_back(y.numbers);
  if (std::ranges::max(numbers, {}, &Tensor::size).size() > KnownTensor::kMaxSymbolic) {
    return std::nullopt;
  }
  // The result may alias an operand, so it is copied before it is modified.
  y.numbers = Tensor::Copy(y.numbers.dtype(), y.numbers.shape(), y.numbers.bytes());
  try {
    return PropagateSymbols(op, operands, y) ? std::optional(y) : std::nullopt;
  } catch (const ModelError&) {
    return std::nullopt;  // The expression exceeds Dim's limits, so it runs as nodes.
  }
}

}  // namespace catamount
