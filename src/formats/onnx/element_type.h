// Conversions to and from TensorProto.DataType.
#pragma once

#include <cstdint>

#include "formats/stored_elements.h"

namespace catamount::onnx {

/// Throws ModelError for a type that is not supported.
StoredType ToStoredType(int64_t element);

/// Returns the type in the graph, which is float32 for float16 and bfloat16.
inline DType ToDType(int64_t element) { return ToStoredType(element).dtype; }

/// Which 16-bit float type `element` is, if any. It accepts unsupported types too.
StoredType::Half GetHalfType(int64_t element);

int ToOnnxType(DType dtype);
int ToOnnxType(std::string_view name);

}  // namespace catamount::onnx
