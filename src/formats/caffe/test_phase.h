// Extracts the inference network from a prototxt that may describe training.
#pragma once

#include <vector>

#include "formats/caffe/prototxt.h"
#include "formats/topological_sort.h"

namespace catamount::caffe {

struct TestNet {
  /// Excludes losses, metrics and other layers that only consume blobs.
  std::vector<Layer> layers;
  /// Blob names.
  TensorNames outputs;
};

/// Keeps the layers of the TEST phase. The main loss, which has the largest weight, is replaced by
/// the activation that it includes. Blobs that only feed other losses are not outputs.
TestNet ExtractTestNet(const Prototxt& prototxt);

}  // namespace catamount::caffe
