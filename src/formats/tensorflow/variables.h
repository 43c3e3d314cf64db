#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "formats/tensorflow/bundle.h"
#include "formats/tensorflow/inlining.h"

namespace catamount::tensorflow {

/// The values of a SavedModel's variables.
///
/// Only the graph's restore operations record which checkpoint key belongs to which variable, so
/// the constructor traces them. Their structure is the same from TensorFlow 1 to Keras 3.
class Variables {
 public:
  /// For a frozen graph, which has no variables.
  Variables() = default;
  /// `path_tensor` is the tensor through which the model's saver receives the checkpoint `prefix`.
  Variables(const FlatGraph& flat_graph, const std::string& path_tensor,
            std::filesystem::path prefix);

  /// Returns the value of the variable whose node is `name`.
  Tensor Load(const std::string& name);

 private:
  std::filesystem::path prefix_;
  std::map<std::string, std::string> keys_;
  std::optional<Bundle> bundle_;  ///< Opened on first use.
};

}  // namespace catamount::tensorflow
