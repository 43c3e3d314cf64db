// Combines the preprocessing options with the preprocessing that the model file specifies.
#pragma once

#include <filesystem>
#include <optional>

#include "catamount/image.h"
#include "runtime/artifact.h"

namespace catamount {

class PreprocessingSelector {
 public:
  /// Validates each of the `given` options, and reads the mean image if they name one.
  explicit PreprocessingSelector(PreprocessOptions given);

  const std::optional<std::filesystem::path>& mean_file() const { return mean_file_; }

  /// Stores the result in `artifact`. A given preset replaces the `implied` options, and other
  /// given options override them. A mean image that only the model names may be missing, which
  /// rejects images but not arrays.
  void Store(const PreprocessOptions& implied, Artifact& artifact) const;

 private:
  PreprocessOptions given_;
  std::optional<std::filesystem::path> mean_file_;
  std::optional<Tensor> mean_image_;
};

}  // namespace catamount
