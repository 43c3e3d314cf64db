#pragma once

#include <cstddef>
#include <map>
#include <set>

#include "formats/onnx/model.h"

namespace catamount::onnx {

/// Counts the nodes and bytes produced by inlining functions and branches and by unrolling loops.
/// Each method throws ModelError when a limit is exceeded.
class ExpansionCounter {
 public:
  explicit ExpansionCounter(const Model& model) : model_(&model) {}

  /// Counts one more copy of `body`, whose node names start with `prefix`. Called functions are
  /// counted up front, so that exponential expansion is rejected before it starts.
  void AddCopy(const Body& body, int depth, std::string_view prefix);

  /// Counts the nodes of an If or Loop subgraph.
  void AddNodes(size_t count);

 private:
  /// Includes the functions that `body` calls.
  size_t CountOperations(const Body& body, int depth);

  const Model* model_;
  std::map<const Body*, size_t> operation_counts_;
  std::set<const Body*> copied_;
  size_t nodes_ = 0;
  size_t bytes_ = 0;
};

}  // namespace catamount::onnx
