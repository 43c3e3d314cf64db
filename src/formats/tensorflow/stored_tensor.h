// TensorFlow's element types, shapes and tensors.
#pragma once

#include <optional>
#include <vector>

#include "formats/source.h"
#include "formats/stored_elements.h"
#include "tensorflow/schema.pb.h"

namespace catamount::tensorflow {

/// Throws ModelError for a type that is not supported.
StoredType ToStoredType(int element);

Shape ReadShape(const schema::Shape& shape);
/// Returns nullopt if the rank is unknown.
std::optional<std::vector<DeclaredType::Axis>> ReadDeclaredAxes(const schema::Shape& shape);

/// A tensor may store fewer elements than its shape has. The last element is then repeated, and an
/// empty list means zeros.
Value BuildTensor(Builder& b, const schema::Tensor& tensor);

}  // namespace catamount::tensorflow
