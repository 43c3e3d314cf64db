#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/tensorflow/operation.h"

namespace catamount::tensorflow {

/// A graph without function calls, as an unordered list of operations.
struct FlatGraph {
  std::vector<Operation> operations;
  /// The signature's inputs, which no operation produces, and its outputs.
  std::map<std::string, const schema::Declaration*> inputs;
  TensorNames outputs;
};

/// Inlines every function call, and rewrites `If` as `Switch` and `Merge`.
///
/// Inputs and outputs get their names from `signature`. Every node keeps its name, with a numeric
/// suffix if that is already in use. The result refers to both arguments.
FlatGraph InlineFunctions(const schema::MetaGraph& meta_graph, const schema::Signature& signature);

}  // namespace catamount::tensorflow
