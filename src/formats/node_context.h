#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "formats/constant_folder.h"
#include "formats/symbols.h"

namespace catamount {

/// A node's inputs or outputs. An empty entry is an omitted input or an unsupported output.
using OptionalValues = std::vector<std::optional<Value>>;

/// The inputs and outputs of the source node that is being lowered. Each importer derives its
/// NodeContext from this class, and adds the node's attributes.
class NodeContextBase {
 public:
  /// `input_names` appear in error messages, and must outlive this object.
  NodeContextBase(std::span<const std::string> input_names, OptionalValues inputs,
                  size_t output_count, ConstantFolder& constant_folder, Symbols& symbols);

  ConstantFolder& constant_folder() const { return *constant_folder_; }
  Symbols& symbols() const { return *symbols_; }

  size_t input_count() const { return inputs_.size(); }
  bool HasInput(size_t i) const { return i < inputs_.size() && inputs_[i].has_value(); }
  Value GetInput(size_t i);
  std::optional<Value> GetOptionalInput(size_t i);
  /// Returns all inputs. Throws ModelError if there is none, or if one is omitted.
  std::vector<Value> GetInputs();
  /// Accepts an input that cannot change the result.
  void IgnoreInput(size_t i) { unread_inputs_.erase(i); }
  /// Replaces the inputs, so that another operator's lowering can continue with the same
  /// attributes. Inputs that have not been read keep their indices and values.
  void ReplaceInputs(OptionalValues inputs);
  void CheckAllInputsRead() const;

  // These evaluate input `i` at import time, and throw ModelError if it depends on the data.
  Dims GetInputDims(size_t i);
  Tensor GetInputTensor(size_t i);
  std::vector<double> GetInputNumbers(size_t i);
  double GetInputNumber(size_t i);
  int64_t GetInputInt(size_t i);

  /// Includes the outputs that the node leaves unnamed.
  size_t output_count() const { return outputs_.size(); }
  const OptionalValues& outputs() const { return outputs_; }
  /// Does nothing if the node has no output `i`.
  void SetOutput(size_t i, Value value);
  /// Sets all outputs, and returns the first for the lowering to return.
  Value SetOutputs(const std::vector<Value>& outputs);

 protected:
  std::string DescribeInput(size_t i) const;

 private:
  std::span<const std::string> input_names_;
  OptionalValues inputs_;
  OptionalValues outputs_;
  std::set<size_t> unread_inputs_;
  ConstantFolder* constant_folder_;
  Symbols* symbols_;
};

}  // namespace catamount
