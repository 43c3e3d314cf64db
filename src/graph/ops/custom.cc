#include "graph/ops/custom.h"

#include "base/check.h"
#include "graph/interpreter.h"

namespace catamount::op {
namespace {

size_t CountValues(const Custom::Attribute& attribute) {
  using enum Custom::Attribute::Kind;
  if (attribute.kind == kFloat) return attribute.floats.size();
  if (attribute.kind == kString) return attribute.strings.size();
  return attribute.kind == kTensor ? attribute.tensors.size() : attribute.integers.size();
}

}  // namespace

std::vector<TensorType> Custom::Infer(std::span<const TensorType> operands) const {
  Check(!results.empty(), "the operator '{}' has no outputs", type);
  for (const Attribute& attribute : attributes) {
    Check(attribute.is_list || CountValues(attribute) == 1,
          "the attribute '{}': expected 1 value, but got {}", attribute.name,
          CountValues(attribute));
    for (const Constant& tensor : attribute.tensors) tensor.Infer();
  }
  int previous = -1;
  for (const int position : omitted_inputs) {
    Check(position > previous && position < std::ssize(operands) + std::ssize(omitted_inputs),
          "input {} cannot be omitted", position);
    previous = position;
  }
  return results;
}

void Custom::Reference(std::span<const Tensor> operands, std::vector<Tensor>& values) const {
  Check(function != nullptr, "the custom operator '{}' has no implementation", type);
  values = (*function)(operands);
  Check(values.size() == results.size(),
        "the operator '{}' returned {} outputs, but the layer has {}", type, values.size(),
        results.size());
  Bindings defined;
  for (size_t i = 0; i < values.size(); ++i) {
    // NumPy often promotes float32 to float64, so any float type is accepted.
    if (IsFloat(values[i].dtype()) && IsFloat(results[i].dtype)) {
      values[i] = values[i].ConvertedTo(results[i].dtype);
    }
    if (!MatchType(results[i], values[i], defined)) {
      Fail("output {} of the operator '{}': expected {}, but got {}", i, type, ToString(results[i]),
           ToString(GetTensorType(values[i])));
    }
  }
}

}  // namespace catamount::op
