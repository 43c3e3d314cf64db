#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "catamount/tensor.h"
#include "graph/dim.h"
#include "graph/fields.h"

namespace catamount {

using Dims = std::vector<Dim>;
/// Axis indices. They are never negative, because importers normalize them.
using Axes = std::vector<int>;

Dims ToDims(const Shape& shape);
/// Throws a ModelError that asks for static input shapes unless IsStatic(dims).
Shape ToShape(const Dims& dims);
bool IsStatic(const Dims& dims);
Dim ComputeProduct(std::span<const Dim> factors);
Dims Substitute(const Dims& dims, const Bindings& bindings);
/// Formats as "[batch, 3, 224, 224]".
std::string ToString(const Dims& dims);

struct TensorType {
  DType dtype = DType::kFloat32;
  Dims dims;

  static auto Fields(auto& self) {
    return std::tuple{Field{"dtype", self.dtype}, Field{"dims", self.dims}};
  }
  int rank() const { return static_cast<int>(dims.size()); }
  bool operator==(const TensorType&) const = default;
};

TensorType GetTensorType(const Tensor& tensor);
/// Formats as "float32[batch, 3, 224, 224]".
std::string ToString(const TensorType& type);

// Shape inference checks, which throw ModelError. A constraint that is undecidable for symbolic
// dimensions is assumed to hold, and is checked again when the symbols are bound.

/// Checks that `a` equals `b`, and returns the static one, if any. `description` is a plural noun
/// phrase for the error message.
Dim UnifyDims(const Dim& a, const Dim& b, std::string_view description);
/// Returns the broadcast of two shapes of equal rank.
Dims BroadcastDims(const Dims& a, const Dims& b);
void CheckAxis(int axis, const TensorType& type);
/// Checks that `axes` are axes of `type`, in ascending order.
void CheckAxes(const Axes& axes, const TensorType& type);
void CheckDType(const TensorType& type, DType dtype);
void CheckRank(const TensorType& type, size_t rank);
void CheckType(const TensorType& type, DType dtype, size_t rank);
/// Checks that `type` is float32 or float64, with at least `min_rank` axes.
void CheckFloat(const TensorType& type, int min_rank = 0);

/// Calls `visitor.operator()<T>()` with float or double, for a `dtype` that CheckFloat accepts.
template <class Visitor>
void VisitFloatType(DType dtype, const Visitor& visitor) {
  if (dtype == DType::kFloat64) return visitor.template operator()<double>();
  visitor.template operator()<float>();
}

}  // namespace catamount
