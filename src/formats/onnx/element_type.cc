#include "formats/onnx/element_type.h"

#include <algorithm>

#include "base/check.h"
#include "base/dtype.h"
#include "base/enum.h"

namespace catamount::onnx {
namespace {

/// Indexed by TensorProto.DataType.
constexpr auto kElementNames =
    MakeNames("undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64",
              "string", "bool", "float16", "float64", "uint32", "uint64", "complex64", "complex128",
              "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",
              "int4", "float4e2m1", "float8e8m0", "uint2", "int2");

}  // namespace

StoredType ToStoredType(int64_t element) {
  Check(element >= 0 && element < std::ssize(kElementNames),
        "ONNX's element type {} is not supported", element);
  return ParseStoredType(kElementNames[element]);
}

StoredType::Half GetHalfType(int64_t element) {
  const bool is_half = element == ToOnnxType("float16") || element == ToOnnxType("bfloat16");
  return is_half ? ToStoredType(element).half : StoredType::Half::kNo;
}

int ToOnnxType(DType dtype) { return ToOnnxType(ToString(dtype)); }

int ToOnnxType(std::string_view name) {
  return static_cast<int>(std::ranges::find(kElementNames, name) - kElementNames.begin());
}

}  // namespace catamount::onnx
