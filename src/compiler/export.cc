#include "catamount/export.h"

#include "formats/onnx/writer/write.h"
#include "runtime/model_impl.h"

namespace catamount {

void ExportOnnx(const Model& model, const std::filesystem::path& path) {
  onnx::Write(model.impl().graph(), path, onnx::kMaxInlineBytes, model.impl().artifact().sources);
}

}  // namespace catamount
