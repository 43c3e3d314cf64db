#pragma once

#include <filesystem>

#include "catamount/model.h"

namespace catamount {

/// Writes the model's graph as standard ONNX, with int8 layers in QDQ format. An existing file at
/// `path` is replaced atomically. Weights of more than 2 GB go to `path` + ".data".
void ExportOnnx(const Model& model, const std::filesystem::path& path);

}  // namespace catamount
