#pragma once

#include <string>
#include <vector>

#include "formats/caffe/test_phase.h"
#include "formats/topological_sort.h"

namespace catamount::caffe {

/// A network in static single assignment form. A blob that is modified in place keeps its name for
/// its last version, or for its first if it is an input. Other versions are named "blob@layer".
struct SsaNet {
  struct Input {
    std::string name;
    const Layer* layer;
    int top;
  };

  std::vector<Input> inputs;
  std::vector<NodeConnections> nodes;
  std::vector<const Layer*> layers;  ///< One per node.
  TensorNames outputs;
};

/// The result refers to the layers of `net`.
SsaNet ConvertToSsa(const TestNet& net);

}  // namespace catamount::caffe
