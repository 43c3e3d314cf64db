#include "formats/onnx/stored_tensor.h"

#include <algorithm>

#include "base/check.h"
#include "base/shape.h"
#include "base/text.h"
#include "formats/onnx/element_type.h"
#include "formats/stored_elements.h"
#include "onnx/schema.pb.h"

namespace catamount::onnx {
namespace {

namespace fs = std::filesystem;

fs::path Canonicalize(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::canonical(path, error);
  Check<FileError>(!error, "cannot read {}: {}", path.string(), error.message());
  return resolved;
}

bool IsInside(const fs::path& file, const fs::path& directory) {
  return std::ranges::mismatch(directory, file).in1 == directory.end();
}

uint64_t ParseCount(const std::string& text, std::string_view what) {
  const auto count = ParseNumber<uint64_t>(text);
  Check(count.has_value(), "the external data's {} is '{}', which is not a byte count", what, text);
  return *count;
}

StoredBytes GetExternalBytes(const schema::Tensor& tensor, size_t expected, ExternalFiles& files) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = expected;
  for (const auto& entry : tensor.external()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = ParseCount(entry.value(), "offset");
    if (entry.key() == "length") length = ParseCount(entry.value(), "length");
  }
  const MappedFile& file = files.Open(location);
  const size_t size = file.bytes().size();
  Check(offset <= size && length <= size - offset,
        "the external data '{}' is truncated: it has {} bytes, but {} are needed from offset {}",
        location, size, length, offset);
  return {file.bytes().subspan(offset, length), file.owner()};
}

StoredBytes GetEmbeddedBytes(const std::shared_ptr<const schema::Tensor>& tensor, StoredType type) {
  const auto field = [&](const auto& values) {
    const std::span span(values.data(), values.size());
    return StoredBytes{std::as_bytes(span), tensor, sizeof(span[0])};
  };
  if (!tensor->raw().empty()) return {field(tensor->raw()).span, tensor};
  if (type.half != StoredType::Half::kNo) return field(tensor->int32s());
  if (type.dtype == DType::kFloat32) return field(tensor->floats());
  if (type.dtype == DType::kFloat64) return field(tensor->doubles());
  return type.dtype == DType::kInt64 ? field(tensor->int64s()) : field(tensor->int32s());
}

Tensor Decode(const std::shared_ptr<const schema::Tensor>& tensor, ExternalFiles& files) {
  const StoredType type = ToStoredType(tensor->element());
  const Shape shape(tensor->shape().begin(), tensor->shape().end());
  return DecodeElements(type, shape,
                        tensor->is_external()
                            ? GetExternalBytes(*tensor, CountElements(shape) * type.size(), files)
                            : GetEmbeddedBytes(tensor, type));
}

}  // namespace

const MappedFile& ExternalFiles::Open(const std::string& location) {
  if (const auto open = files_.find(location); open != files_.end()) return open->second;

  const fs::path relative = location;
  Check(!location.empty() && location.find('\0') == std::string::npos && relative.is_relative() &&
            std::ranges::count(relative, "..") == 0,
        "the external data '{}' must be a relative path inside the model's directory", location);
  const fs::path directory = model_.has_parent_path() ? model_.parent_path() : ".";
  const fs::path file = Canonicalize(directory / relative);
  // In a Hugging Face cache, the model and its data are both symlinks into one blob directory.
  Check(IsInside(file, Canonicalize(directory)) ||
            file.parent_path() == Canonicalize(model_).parent_path(),
        "the external data '{}' is a symlink that leads out of the model's directory", location);
  return files_.try_emplace(location, file).first->second;
}

StoredTensor MakeLazyTensor(schema::Tensor&& tensor, std::shared_ptr<ExternalFiles> files) {
  return [proto = std::make_shared<const schema::Tensor>(std::move(tensor)),
          files = std::move(files)] { return Decode(proto, *files); };
}

}  // namespace catamount::onnx
