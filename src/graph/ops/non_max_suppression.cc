#include "graph/ops/non_max_suppression.h"

#include <algorithm>

#include "catamount/interrupt.h"

namespace catamount::op {
namespace {

float ComputeIou(const float* a, const float* b) {
  const float width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (width <= 0 || height <= 0) return 0;
  const auto area = [](const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  return width * height / (area(a) + area(b) - width * height);
}

}  // namespace

TensorType NonMaxSuppression::Infer(const TensorType& boxes, const TensorType& classes,
                                    const TensorType& candidates) {
  CheckFloat(boxes, 2);
  CheckFloat(classes);
  CheckDType(candidates, DType::kBool);
  UnifyDims(boxes.dims.back(), 4, "actual and expected box sizes");
  for (const TensorType* per_box : {&classes, &candidates}) {
    CheckRank(*per_box, boxes.rank() - 1);
    for (int axis = 0; axis < per_box->rank(); ++axis) {
      UnifyDims(boxes.dims[axis], per_box->dims[axis], "box counts");
    }
  }
  return candidates;
}

void NonMaxSuppression::Reference(const Tensor& boxes, const Tensor& classes,
                                  const Tensor& candidates, Tensor& y) const {
  const float* corners = boxes.values<float>().data();
  const auto class_ids = classes.values<float>();
  const auto is_candidate = candidates.values<bool>();
  const auto is_kept = y.values<bool>();
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < y.size(); ++i) {
    CheckInterrupt();
    if (i % y.shape().back() == 0) kept.clear();
    const auto suppresses = [&](int64_t j) {
      return class_ids[j] == class_ids[i] &&
             ComputeIou(corners + 4 * j, corners + 4 * i) > threshold;
    };
    is_kept[i] =
        is_candidate[i] && std::ssize(kept) != limit && std::ranges::none_of(kept, suppresses);
    if (is_kept[i]) kept.push_back(i);
  }
}

}  // namespace catamount::op
