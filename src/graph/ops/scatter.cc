#include "graph/ops/scatter.h"

#include <algorithm>

#include "base/check.h"
#include "base/dtype.h"
#include "graph/reference_loops.h"

namespace catamount::op {
namespace {

template <class T>
T ApplyUpdate(Scatter::Kind kind, T old, T update) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (kind) {
    case Scatter::Kind::kAdd:
      return ConvertElement<T>(static_cast<Wrapping>(old) + static_cast<Wrapping>(update));
    case Scatter::Kind::kMul:
      return ConvertElement<T>(static_cast<Wrapping>(old) * static_cast<Wrapping>(update));
    case Scatter::Kind::kMin:
      return std::min(old, update);
    case Scatter::Kind::kMax:
      return std::max(old, update);
    case Scatter::Kind::kReplace:
      break;
  }
  return update;
}

}  // namespace

TensorType Scatter::Infer(const TensorType& x, const TensorType& indices,
                          const TensorType& updates) const {
  CheckAxis(axis, x);
  CheckType(indices, DType::kInt64, x.rank());
  CheckType(updates, x.dtype, x.rank());
  for (int i = 0; i < x.rank(); ++i) {
    if (indices.dims[i] != 1)
      UnifyDims(indices.dims[i], updates.dims[i], "dimensions of indices and updates");
    Check(i == axis || (x.dims[i] - updates.dims[i]).GetUpperBound() >= 0,
          "the updates {} do not fit in {}", ToString(updates.dims), ToString(x.dims));
  }
  return x;
}

void Scatter::Reference(const Tensor& x, const Tensor& indices, const Tensor& updates,
                        Tensor& y) const {
  std::ranges::copy(x.bytes(), y.bytes().begin());
  VisitType(x.dtype(), [&]<class T> {
    const auto update_values = updates.values<T>();
    const auto output = y.values<T>();
    ForEachIndexedElement(updates.shape(), x, axis, indices, [&](int64_t i, int64_t offset) {
      output[offset] = ApplyUpdate(kind, output[offset], update_values[i]);
    });
  });
}

}  // namespace catamount::op
