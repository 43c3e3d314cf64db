#include "runtime/model_signature.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/check.h"
#include "base/option_names.h"
#include "runtime/task.h"

namespace catamount {
namespace {

TensorInfo MakeTensorInfo(const std::string& name, const TensorType& type) {
  TensorInfo info = {name, type.dtype};
  for (const Dim& dim : type.dims) {
    info.shape.push_back(dim.is_number() ? Extent(dim.number()) : Extent(ToString(dim)));
  }
  return info;
}

std::string FormatNames(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const TensorInfo& tensor : tensors) names.push_back(fmt::format("'{}'", tensor.name));
  return names.empty() ? "no inputs" : fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

ModelSignature::ModelSignature(const Artifact& artifact)
    : graph_(artifact.graph),
      symbols_allowing_zero_(artifact.symbols_allowing_zero),
      class_count_(GetClassCount(graph())) {
  for (const Node* node : graph().inputs()) {
    inputs_.push_back(MakeTensorInfo(node->name(), node->types()[0]));
  }
  for (const Node* node : graph().outputs()) {
    outputs_.push_back(MakeTensorInfo(node->name(), node->input(0).type()));
  }
  if (artifact.task) CheckTask(graph(), *artifact.task);
  if (!artifact.preprocessing.empty()) InitializePreprocessing(artifact);
  if (!artifact.labels.empty()) CheckLabelCount(std::ssize(artifact.labels));
}

void ModelSignature::InitializePreprocessing(const Artifact& artifact) {
  Check<InputError>(inputs_.size() == 1,
                    "preprocessing needs a model with one input, but this one has {}",
                    inputs_.size());
  // ConvertInput converts to the other float types.
  image_input_.dtype = IsFloat(inputs_[0].dtype) ? DType::kFloat32 : inputs_[0].dtype;
  for (const Extent& extent : inputs_[0].shape) {
    const int64_t* length = std::get_if<int64_t>(&extent);
    image_input_.shape.push_back(length == nullptr ? ImageInput::kDynamic : *length);
  }
  Preprocessing config = Preprocessing::FromOptions(artifact.preprocessing);
  if (artifact.mean_image) config.mean_image = std::make_shared<Tensor>(*artifact.mean_image);
  preprocessing_ = ResolvePreprocessing(config, image_input_);
}

void ModelSignature::CheckLabelCount(int64_t label_count) const {
  WithErrorContext("labels cannot be used", [this] { CheckClassifier(); });
  if (label_count == *class_count_) return;
  std::string_view remedy = "give the labels that it was trained with";
  if (label_count + 1 == *class_count_)
    remedy = "if class 0 is 'background', add it as the first label";
  if (label_count - 1 == *class_count_) remedy = "if the first label is 'background', remove it";
  Fail<InputError>("the model has {} classes, but there are {} labels; {}", *class_count_,
                   label_count, remedy);
}

void ModelSignature::CheckClassifier() const {
  if (!class_count_) CheckTask(graph(), Task::kClassify);
}

const Preprocessing& ModelSignature::GetPreprocessing() const {
  Check<InputError>(preprocessing_.has_value(),
                    "images need preprocessing, but the model has none; compile it with {} and the "
                    "preprocessing that it was trained with",
                    kPreprocessOption);
  Check<InputError>(preprocessing_->mean_file.empty() || preprocessing_->mean_image,
                    "images need the mean image {}, which was not found; compile the model with {} "
                    "and the file's path or the B,G,R means",
                    preprocessing_->mean_file, kMeanOption);
  return *preprocessing_;
}

void ModelSignature::CheckInputName(const std::string& name) const {
  if (std::ranges::find(inputs_, name, &TensorInfo::name) != inputs_.end()) return;
  Fail<InputError>("there is no input '{}'; the model takes {}", name, FormatNames(inputs_));
}

void ModelSignature::CheckSingleInput() const {
  if (inputs_.size() == 1) return;
  Fail<InputError>("inputs must be given by name: the model takes {}", FormatNames(inputs_));
}

Tensor ModelSignature::ConvertInput(const Tensor& tensor, size_t index) const {
  const Node& input = *graph().inputs()[index];
  const TensorType& type = input.types()[0];
  // Integers stay as they are, and are rejected: for a float input they are nearly always an image
  // that was not preprocessed, which would give a wrong result without an error.
  const bool is_float = IsFloat(tensor.dtype()) && IsFloat(type.dtype);
  Tensor converted = is_float ? tensor.ConvertedTo(type.dtype) : tensor;
  if (tensor.size() == 1 && tensor.rank() + type.rank() == 1 &&
      (type.rank() == 0 || type.dims[0] == 1)) {
    return converted.Reshaped(Shape(type.rank(), 1));
  }
  if (tensor.size() > 0 || tensor.rank() != type.rank()) return converted;
  for (int axis = 0; axis < type.rank(); ++axis) {
    const std::optional<std::string> symbol = type.dims[axis].symbol();
    if (symbol && tensor.shape()[axis] == 0 &&
        std::ranges::count(symbols_allowing_zero_, *symbol) == 0) {
      Fail<InputError>(
          "input '{}': expected {}, but got {}; the model was compiled for a '{}' of at least 1",
          input.name(), ToString(type), ToString(GetTensorType(tensor)), *symbol);
    }
  }
  return converted;
}

std::vector<Tensor> ModelSignature::OrderInputs(const NamedTensors& named) const {
  for (const auto& [name, tensor] : named) CheckInputName(name);
  std::vector<Tensor> ordered;
  ordered.reserve(inputs_.size());
  for (const TensorInfo& input : inputs_) {
    const auto found = named.find(input.name);
    if (found == named.end()) {
      Fail<InputError>("input '{}' is missing; the model takes {}", input.name,
                       FormatNames(inputs_));
    }
    ordered.push_back(ConvertInput(found->second, ordered.size()));
  }
  return ordered;
}

}  // namespace catamount
