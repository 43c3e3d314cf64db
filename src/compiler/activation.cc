#include "compiler/activation.h"

#include <algorithm>
#include <map>
#include <string>

#include "base/check.h"
#include "base/option_names.h"
#include "graph/values.h"

namespace catamount {
namespace {

using enum op::Binary::Kind;

/// A tensor that derives from a softmax or a sigmoid only by selecting, clipping, scaling and
/// combining its results.
struct ActivatedScores {
  Activation activation = Activation::kSoftmax;
  std::string layer;  ///< The name of the activation's node.
  bool is_logarithm = false;
  double max_value = 1;  ///< An upper bound on the scores, before any logarithm.
};

using OptionalScores = std::optional<ActivatedScores>;

/// Whether `value` consists of elements of its first operand, or their means, up to rounding.
bool PreservesRange(Value value) {
  using Kind = op::Reduce::Kind;
  return Is<op::Reshape, op::Transpose, op::Broadcast, op::Slice, op::Gather, op::GatherElements,
            op::Pool, op::Quantize, op::Dequantize, op::RoundFloat, op::Clamp>(value) ||
         (Is<op::Cast>(value) && IsFloat(value.dtype())) || Is(value, Kind::kMean) ||
         Is(value, Kind::kMax) || Is(value, Kind::kMin);
}

Value SkipLayoutChanges(Value value) {
  while (Is<op::Reshape, op::Transpose, op::Broadcast>(value)) value = value.input(0);
  return value;
}

/// Whether `value` is x / sum(x).
bool DividesBySum(Value value) {
  if (!Is(value, kDiv)) return false;
  const Value sum = SkipLayoutChanges(value.input(1));
  return Is(sum, op::Reduce::Kind::kSum) &&
         SkipLayoutChanges(sum.input(0)) == SkipLayoutChanges(value.input(0));
}

/// Returns the minimum and the maximum, if `value` is a non-empty constant.
std::optional<std::ranges::minmax_result<double>> GetConstantRange(Value value) {
  if (!Is<op::Constant>(value) || IsEmpty(value)) return std::nullopt;
  const Tensor elements = LoadConstant(value).ConvertedTo(DType::kFloat64);
  return std::ranges::minmax(elements.values<double>());
}

/// Finds the values of a graph that are ActivatedScores.
class ActivationAnalysis {
 public:
  explicit ActivationAnalysis(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (node.types().size() != 1) continue;
      if (OptionalScores scores = Analyze(node.result())) scores_[node.result()] = *scores;
    }
  }

  OptionalScores Find(Value value) const {
    const auto found = scores_.find(value);
    return found == scores_.end() ? std::nullopt : OptionalScores(found->second);
  }

 private:
  OptionalScores Analyze(Value value) const {
    const std::string& layer = value.node().name();
    if (const auto* softmax = value.As<op::Softmax>()) {
      return ActivatedScores{Activation::kSoftmax, layer, softmax->log};
    }
    if (Is(value, op::Unary::Kind::kSigmoid)) return ActivatedScores{Activation::kSigmoid, layer};
    if (DividesBySum(value) && Is(SkipLayoutChanges(value.input(0)), op::Unary::Kind::kExp)) {
      return ActivatedScores{Activation::kSoftmax, layer};
    }
    if (value.node().inputs().empty()) return std::nullopt;
    if (Is<op::Binary>(value)) return AnalyzeBinary(value);
    if (Is<op::Concat>(value)) return Merge(value.node().inputs());
    if (Is<op::Select>(value)) return Merge(std::span(value.node().inputs()).subspan(1));

    OptionalScores scores = Find(value.input(0));
    if (!scores || PreservesRange(value)) return scores;
    if (Is(value, scores->is_logarithm ? op::Unary::Kind::kExp : op::Unary::Kind::kLog)) {
      scores->is_logarithm = !scores->is_logarithm;
      return scores;
    }
    if (scores->is_logarithm || !Is(value, op::Reduce::Kind::kSum)) return std::nullopt;
    for (const int axis : value.As<op::Reduce>()->axes) {
      scores->max_value *= value.input(0).dims()[axis].GetUpperBound();
    }
    return scores;
  }

  /// The scores of a result whose elements each come from one of `operands`. Constants, such as a
  /// mask's fill value or a clip's bound, are ignored.
  OptionalScores Merge(std::span<const Value> operands) const {
    OptionalScores merged;
    for (const Value operand : operands) {
      if (Is<op::Constant>(operand)) continue;
      const OptionalScores scores = Find(operand);
      if (!scores || (merged && merged->is_logarithm != scores->is_logarithm)) return std::nullopt;
      if (!merged || scores->max_value > merged->max_value) merged = scores;
    }
    return merged;
  }

  OptionalScores AnalyzeBinary(Value value) const {
    if (Is(value, kMin) || Is(value, kMax)) return Merge(value.node().inputs());
    const bool is_swapped = !Find(value.input(0));
    OptionalScores scores = Find(value.input(is_swapped ? 1 : 0));
    if (!scores || scores->is_logarithm) return std::nullopt;
    if (DividesBySum(value)) {
      scores->max_value = 1;
      return scores;
    }

    const Value other = value.input(is_swapped ? 0 : 1);
    auto range = GetConstantRange(other);
    if (const OptionalScores second = Find(other); second && !second->is_logarithm) {
      range = {{0, second->max_value}};
    }
    if (!range || range->min < 0) return std::nullopt;
    if (Is(value, kAdd)) {
      scores->max_value += range->max;
    } else if (Is(value, kMul)) {
      scores->max_value *= range->max;
    } else if (Is(value, kDiv) && !is_swapped && range->min > 0) {
      scores->max_value /= range->min;
    } else if (Is(value, kSub) && is_swapped && range->min >= scores->max_value) {
      scores->max_value = range->max;  // Such as 1 - sigmoid(x).
    } else {
      return std::nullopt;
    }
    return scores;
  }

  std::map<Value, ActivatedScores> scores_;
};

OptionalScores AnalyzeOutput(const Graph& graph) {
  return ActivationAnalysis(graph).Find(graph.outputs()[0]->input(0));
}

}  // namespace

bool EndsInProbabilities(const Graph& graph) {
  constexpr double kMaxProbability = 1.001;  // Allows for an added epsilon.
  const OptionalScores scores = AnalyzeOutput(graph);
  return scores && scores->max_value <= kMaxProbability &&
         (!scores->is_logarithm || scores->activation == Activation::kSoftmax);
}

Activation ChooseActivation(const Graph& graph, std::optional<Activation> requested) {
  if (requested == Activation::kNone) return Activation::kNone;
  const std::optional<int64_t> class_count = GetClassCount(graph);
  if (!class_count) {
    Check<InputError>(!requested,
                      "an activation applies only to a classifier, but the model is not one");
    return Activation::kNone;
  }

  const OptionalScores scores = AnalyzeOutput(graph);
  if (!scores) {
    return requested.value_or(*class_count == 1 ? Activation::kSigmoid : Activation::kSoftmax);
  }
  Check<InputError>(
      requested.value_or(scores->activation) == scores->activation,
      "the model ends in a {} already, so its activation cannot be {}; omit {}, or end the "
      "model before '{}' with {}",
      GetName(scores->activation), GetName(requested.value_or(scores->activation)),
      kActivationOption, scores->layer, kOutputsOption);
  // The softmax of a log-softmax equals the probabilities.
  const bool is_log_softmax = scores->is_logarithm && scores->activation == Activation::kSoftmax;
  return is_log_softmax ? Activation::kSoftmax : Activation::kNone;
}

}  // namespace catamount
