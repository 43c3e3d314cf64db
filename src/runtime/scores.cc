#include "runtime/scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace catamount {

std::optional<int64_t> GetClassCount(const Graph& graph) {
  if (graph.inputs().size() != 1 || graph.outputs().size() != 1) return std::nullopt;
  const Dims& input = graph.inputs()[0]->types()[0].dims;
  const auto& [dtype, output] = graph.outputs()[0]->input(0).type();
  if (!IsFloat(dtype) || input.empty() || output.empty()) return std::nullopt;
  if (output.size() == 1 && input.size() < 3) return std::nullopt;

  // An image without a batch axis has rank 3.
  const bool has_rows = output[0] == input[0] && (output.size() > 1 || input.size() > 3);
  const bool has_one_row = output[0] == 1 || output.size() == 1;
  if (!has_rows && !has_one_row) return std::nullopt;
  Dims lengths(output.begin() + (has_rows ? 1 : 0), output.end());
  std::erase(lengths, Dim(1));
  if (lengths.empty()) return 1;
  if (lengths.size() > 1 || !lengths[0].is_number() || lengths[0] == 0) return std::nullopt;
  return lengths[0].number();
}

std::vector<Prediction> GetTopK(std::span<const float> scores, Activation activation,
                                std::span<const std::string> labels, int top) {
  // Ranking by score separates classes whose probabilities round to the same float.
  std::vector<int64_t> order(scores.size());
  std::iota(order.begin(), order.end(), int64_t{0});
  const auto best = std::span(order).first(std::min<size_t>(top, order.size()));
  std::ranges::partial_sort(order, order.begin() + std::ssize(best), {}, [&](int64_t index) {
    const bool is_nan = std::isnan(scores[index]);
    return std::tuple(!is_nan, is_nan ? 0 : -scores[index], index);
  });

  const double max_score = scores[best[0]];
  // The comparison avoids subtracting an infinite maximum from itself.
  const auto exponentiate = [&](double score) {
    return score == max_score ? 1 : std::exp(score - max_score);
  };
  double total = 0;
  if (activation == Activation::kSoftmax) {
    for (const float score : scores) total += exponentiate(score);
  }

  std::vector<Prediction> predictions;
  for (const int64_t index : best) {
    double probability = scores[index];
    if (activation == Activation::kSoftmax) probability = exponentiate(probability) / total;
    if (activation == Activation::kSigmoid) probability = 1 / (1 + std::exp(-probability));
    predictions.push_back({index, labels.empty() ? std::to_string(index) : labels[index],
                           static_cast<float>(probability)});
  }
  return predictions;
}

}  // namespace catamount
