// The inverse of ReadModel, for a model without functions.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/file.h"
#include "formats/onnx/model.h"

namespace catamount::onnx {

/// Serializes `model` with embedded tensors. Throws ModelError for an unsupported attribute kind.
std::string EncodeModel(const Model& model);

/// Replaces `path` atomically. If the tensors exceed `max_inline_bytes`, they become external data.
void SaveModel(const Model& model, const std::filesystem::path& path, int64_t max_inline_bytes,
               const SourceFiles& sources);

}  // namespace catamount::onnx
