#include "formats/tensorflow/stored_tensor.h"

#include "base/check.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "formats/lowering.h"

namespace catamount::tensorflow {
namespace {

/// Indexed by TensorFlow's DataType enum.
constexpr auto kElementNames = MakeNames(
    "undefined", "float32", "float64", "int32", "uint8", "int16", "int8", "string", "complex64",
    "int64", "bool", "qint8", "quint8", "qint32", "bfloat16", "qint16", "quint16", "uint16",
    "complex128", "float16", "resource", "variant", "uint32", "uint64");

template <class Field>
StoredBytes GetFieldBytes(const Field& field) {
  return {std::as_bytes(std::span(field.data(), field.size())), nullptr, sizeof(field[0])};
}

StoredBytes GetTypedFieldBytes(const schema::Tensor& tensor, StoredType type) {
  if (type.half != StoredType::Half::kNo) return GetFieldBytes(tensor.halves());
  if (type.dtype == DType::kFloat32) return GetFieldBytes(tensor.floats());
  if (type.dtype == DType::kFloat64) return GetFieldBytes(tensor.doubles());
  if (type.dtype == DType::kInt64) return GetFieldBytes(tensor.int64s());
  return type.dtype == DType::kBool ? GetFieldBytes(tensor.bools())
                                    : GetFieldBytes(tensor.int32s());
}

/// Returns a copy, because sharing `bytes` would keep the whole parsed file in memory.
Tensor DecodeToCopy(StoredType type, const Shape& shape, const StoredBytes& bytes) {
  const Tensor shared = DecodeElements(type, shape, bytes);
  return Tensor::Copy(shared.dtype(), shape, shared.bytes());
}

}  // namespace

StoredType ToStoredType(int element) {
  Check(element >= 0 && element < std::ssize(kElementNames),
        "TensorFlow's element type {} is not supported", element);
  return ParseStoredType(kElementNames[element]);
}

Shape ReadShape(const schema::Shape& shape) {
  Shape lengths;
  for (const auto& axis : shape.axes()) lengths.push_back(axis.length());
  return lengths;
}

std::optional<std::vector<DeclaredType::Axis>> ReadDeclaredAxes(const schema::Shape& shape) {
  if (shape.is_unknown()) return std::nullopt;
  std::vector<DeclaredType::Axis> axes;
  for (const int64_t length : ReadShape(shape)) {
    axes.push_back(length >= 0 ? DeclaredType::Axis(length) : "");
  }
  return axes;
}

Value BuildTensor(Builder& b, const schema::Tensor& tensor) {
  const StoredType type = ToStoredType(tensor.element());
  const Shape shape = ReadShape(tensor.shape());
  if (!tensor.raw().empty()) {
    return b.Constant(DecodeToCopy(type, shape, {GetFieldBytes(tensor.raw()).span}));
  }
  const StoredBytes bytes = GetTypedFieldBytes(tensor, type);
  const int64_t count = CountElements(shape);
  const auto stored_count = static_cast<int64_t>(bytes.span.size() / bytes.stride);
  if (stored_count >= count) return b.Constant(DecodeToCopy(type, shape, bytes));
  if (stored_count == 0) return MakeFull(b, Tensor::Zeros(type.dtype, {}), ToDims(shape));

  const Tensor head = DecodeToCopy(type, {stored_count}, bytes);
  if (stored_count == 1) return MakeFull(b, head, ToDims(shape));
  const Value tail = MakeFull(b, head.Rows(stored_count - 1, stored_count), {count - stored_count});
  return b.Reshape(b.Add(op::Concat{}, {b.Constant(head), tail}), ToDims(shape));
}

}  // namespace catamount::tensorflow
