#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "catamount/model.h"
#include "image/prepare.h"
#include "runtime/artifact.h"

namespace catamount {

/// A model's inputs and outputs, and the conversion of a caller's arrays and images to its inputs.
/// It needs no back end, so the compiler also reads calibration data through it.
class ModelSignature {
 public:
  /// Throws an Error unless the task, the preprocessing and the labels of `artifact` fit its graph.
  explicit ModelSignature(const Artifact& artifact);

  const Graph& graph() const { return *graph_; }
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }

  /// The number of classes, if the graph has a classifier's input and output, whatever its task.
  std::optional<int64_t> class_count() const { return class_count_; }
  /// Throws InputError unless it has a class_count().
  void CheckClassifier() const;

  /// The preprocessing, resolved against the input, if the model was compiled with any.
  const std::optional<Preprocessing>& preprocessing() const { return preprocessing_; }
  /// Throws InputError if there is no preprocessing, or if its mean image is missing.
  const Preprocessing& GetPreprocessing() const;
  const ImageInput& image_input() const { return image_input_; }

  /// Throws an InputError that lists the input names unless `name` is one of them.
  void CheckInputName(const std::string& name) const;
  /// Throws an InputError that lists the input names unless there is exactly one.
  void CheckSingleInput() const;
  /// Converts `tensor` for the input at `index`: between float types, and between a scalar and a
  /// one-element vector. Throws InputError for a dimension of 0 that the graph does not support.
  Tensor ConvertInput(const Tensor& tensor, size_t index) const;
  /// Returns `named` in the graph's order, each converted by ConvertInput. Throws InputError unless
  /// it has exactly the input names.
  std::vector<Tensor> OrderInputs(const NamedTensors& named) const;

 private:
  void InitializePreprocessing(const Artifact& artifact);
  void CheckLabelCount(int64_t label_count) const;

  std::shared_ptr<const Graph> graph_;
  std::vector<std::string> symbols_allowing_zero_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  std::optional<int64_t> class_count_;
  std::optional<Preprocessing> preprocessing_;
  ImageInput image_input_;
};

}  // namespace catamount
