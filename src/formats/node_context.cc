#include "formats/node_context.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/dtype.h"

namespace catamount {

NodeContextBase::NodeContextBase(std::span<const std::string> input_names, OptionalValues inputs,
                                 size_t output_count, ConstantFolder& constant_folder,
                                 Symbols& symbols)
    : input_names_(input_names),
      inputs_(std::move(inputs)),
      outputs_(output_count),
      constant_folder_(&constant_folder),
      symbols_(&symbols) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (HasInput(i)) unread_inputs_.insert(i);
  }
}

Value NodeContextBase::GetInput(size_t i) {
  Check(HasInput(i), "input {} is missing", i);
  IgnoreInput(i);
  return *inputs_[i];
}

std::optional<Value> NodeContextBase::GetOptionalInput(size_t i) {
  return HasInput(i) ? std::optional(GetInput(i)) : std::nullopt;
}

std::vector<Value> NodeContextBase::GetInputs() {
  std::vector<Value> inputs = {GetInput(0)};
  for (size_t i = 1; i < inputs_.size(); ++i) inputs.push_back(GetInput(i));
  return inputs;
}

void NodeContextBase::ReplaceInputs(OptionalValues inputs) {
  for (const size_t i : unread_inputs_) {
    inputs.resize(std::max(inputs.size(), i + 1));
    inputs[i] = inputs_[i];
  }
  inputs_ = std::move(inputs);
}

void NodeContextBase::CheckAllInputsRead() const {
  if (!unread_inputs_.empty()) Fail("{} is not supported", DescribeInput(*unread_inputs_.begin()));
}

Dims NodeContextBase::GetInputDims(size_t i) {
  const Value input = GetInput(i);
  return WithErrorContext(DescribeInput(i), [&] { return constant_folder_->ToDims(input); });
}

Tensor NodeContextBase::GetInputTensor(size_t i) {
  const Value input = GetInput(i);
  return WithErrorContext(DescribeInput(i), [&] { return constant_folder_->ToTensor(input); });
}

std::vector<double> NodeContextBase::GetInputNumbers(size_t i) {
  const Tensor numbers = GetInputTensor(i).ConvertedTo(DType::kFloat64);
  return {numbers.values<double>().begin(), numbers.values<double>().end()};
}

double NodeContextBase::GetInputNumber(size_t i) {
  const std::vector<double> numbers = GetInputNumbers(i);
  Check(numbers.size() == 1, "{} must be one number, but has {}", DescribeInput(i), numbers.size());
  return numbers[0];
}

int64_t NodeContextBase::GetInputInt(size_t i) {
  return ConvertElement<int64_t>(GetInputNumber(i));
}

void NodeContextBase::SetOutput(size_t i, Value value) {
  if (i < outputs_.size()) outputs_[i] = value;
}

Value NodeContextBase::SetOutputs(const std::vector<Value>& outputs) {
  Check(!outputs.empty(), "expected at least one output, but the node has none");
  outputs_.assign(outputs.begin(), outputs.end());
  return outputs[0];
}

std::string NodeContextBase::DescribeInput(size_t i) const {
  return fmt::format("input {} ('{}')", i, i < input_names_.size() ? input_names_[i] : "");
}

}  // namespace catamount
