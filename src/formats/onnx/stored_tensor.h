#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "base/file.h"
#include "formats/onnx/model.h"

namespace catamount::onnx {

namespace schema {
class Tensor;
}  // namespace schema

/// The files that hold a model's external data, each mapped once.
class ExternalFiles {
 public:
  explicit ExternalFiles(std::filesystem::path model) : model_(std::move(model)) {}

  /// Maps the file at `location`. Throws ModelError if it is outside the model's directory, since
  /// an untrusted model could otherwise copy any file into its outputs.
  const MappedFile& Open(const std::string& location);

 private:
  std::filesystem::path model_;
  std::map<std::string, MappedFile> files_;
};

/// Takes ownership of `tensor`. The decoded tensor borrows its bytes or its mapping if possible.
StoredTensor MakeLazyTensor(schema::Tensor&& tensor, std::shared_ptr<ExternalFiles> files);

}  // namespace catamount::onnx
