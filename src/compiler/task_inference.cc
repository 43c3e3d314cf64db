#include "compiler/task_inference.h"

#include <algorithm>
#include <array>

#include "compiler/activation.h"
#include "graph/values.h"
#include "runtime/scores.h"

namespace catamount {
namespace {

constexpr auto kImageNetClassCounts = std::to_array<int64_t>({
    1000,   // ILSVRC 2012
    1001,   // The same with a background class
    1008,   // The same, padded, in the first Inception graphs
    10450,  // ImageNet-21K-P, winter 2021
    11221,  // ImageNet-21K-P, fall 2011
    11821,  // ImageNet-12K
    19167,  // ImageNet-21K, winter 2021
    21841,  // ImageNet-21K, fall 2011
    21843,  // The same, as Google's checkpoints have it
});

/// Bounds the search, which branches at each sum of two heads.
constexpr int kMaxHeadDepth = 12;

/// Whether `value` is a dense layer with `class_count` outputs, or an equivalent convolution: a
/// pointwise one, or one whose kernel covers its whole input.
bool IsDenseLayer(Value value, int64_t class_count) {
  if (!Is<op::Dense, op::IntegerDense, op::MatMul, op::Conv, op::IntegerConv>(value) ||
      value.dims().back() != class_count) {
    return false;
  }
  if (!Is<op::Conv, op::IntegerConv>(value)) return true;
  const auto is_unit = [](Value tensor) {  // [batch or filters, spatial..., channels]
    return ComputeProduct(std::span(tensor.dims()).subspan(1, tensor.rank() - 2)) == 1;
  };
  return is_unit(value) || is_unit(value.input(1));
}

/// Whether `value` is the logits of such a layer, which may be moved, scaled, pooled or added to
/// another head's. A ReLU counts only before pooling, where SqueezeNet has one.
bool IsDenseLogits(Value value, int64_t class_count, bool is_pooled = false, int depth = 0) {
  using enum op::Binary::Kind;
  if (IsDenseLayer(value, class_count)) return true;
  if (depth == kMaxHeadDepth) return false;
  const bool pools = Is<op::Pool, op::Reduce>(value);
  const auto is_logits = [&](Value operand) {
    return IsDenseLogits(operand, class_count, is_pooled || pools, depth + 1);
  };
  if (Is(value, kAdd) || Is(value, kSub) || Is(value, kMul) || Is(value, kDiv)) {
    if (Is<op::Constant>(value.input(0))) return !Is(value, kDiv) && is_logits(value.input(1));
    return is_logits(value.input(0)) &&
           (Is<op::Constant>(value.input(1)) || (Is(value, kAdd) && is_logits(value.input(1))));
  }
  const bool passes_through = pools || (is_pooled && Is<op::Clamp>(value)) ||
                              Is<op::Reshape, op::Transpose, op::Slice, op::Cast, op::RoundFloat,
                                 op::Quantize, op::Dequantize>(value);
  return passes_through && is_logits(value.input(0));
}

bool EndsInImageNetLayer(const Graph& graph, int64_t class_count) {
  // A model may drop its background class, so the layer's count need not be the output's.
  const auto is_final_layer = [&](int64_t count) {
    return IsDenseLogits(graph.outputs()[0]->input(0), count);
  };
  return std::ranges::count(kImageNetClassCounts, class_count) > 0 &&
         std::ranges::any_of(kImageNetClassCounts, is_final_layer);
}

}  // namespace

Task InferTask(const Graph& graph, bool has_class_options) {
  const std::optional<int64_t> class_count = GetClassCount(graph);
  const bool is_classifier = class_count && (has_class_options || EndsInProbabilities(graph) ||
                                             EndsInImageNetLayer(graph, *class_count));
  return is_classifier ? Task::kClassify : Task::kRaw;
}

}  // namespace catamount
