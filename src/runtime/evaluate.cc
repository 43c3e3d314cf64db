#include "catamount/evaluate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/check.h"
#include "image/class_names.h"
#include "image/dataset.h"
#include "runtime/model_impl.h"

namespace catamount {
namespace {

constexpr int64_t kEvaluationBatchSize = 16;

/// Returns the class count. Throws InputError unless `model` can classify images.
int64_t GetRankableClassCount(const Model& model) {
  model.impl().CheckClassifier();
  model.impl().GetPreprocessing();
  const int64_t classes = model.impl().class_count().value_or(0);
  Check<InputError>(classes > 1, "the model gives one score, so it has no classes to rank");
  return classes;
}

/// One model's predictions, in the class indices of the data set.
struct PredictionLog {
  /// Classifies `images`, whose classes are `expected`.
  void Add(const Model& model, std::span<const ImageSource> images,
           std::span<const int64_t> expected) {
    const std::vector<std::vector<Prediction>> rows = model.Classify(images, 5);
    for (size_t i = 0; i < rows.size(); ++i) {
      const auto* path = std::get_if<std::filesystem::path>(&images[i]);
      for (const Prediction& prediction : rows[i]) {
        if (std::isnan(prediction.probability)) {
          Fail<InputError>("{} outputs NaN for {}", name,
                           path != nullptr ? path->string() : "an image");
        }
        top5 += class_map[prediction.index] == expected[i] ? 1 : 0;
      }
      predicted.push_back(class_map[rows[i].front().index]);
    }
  }

  std::string_view name;
  std::vector<int64_t> class_map;  ///< By the model's own class index.
  std::vector<int64_t> predicted;  ///< The top-1 class of each image.
  int64_t top5 = 0;
};

int64_t CountEqual(std::span<const int64_t> a, std::span<const int64_t> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0}, std::plus(),
                            std::equal_to());
}

/// Throws InputError if the predictions show that the model has the directories' classes in another
/// order than the assumed one.
void CheckClassOrder(const LabelledImages& data, std::span<const int64_t> predicted) {
  constexpr int64_t kMinConsistentPercent = 80;
  std::map<int64_t, std::map<int64_t, int64_t>> confusion;
  for (size_t i = 0; i < predicted.size(); ++i) ++confusion[data.classes[i]][predicted[i]];
  std::map<int64_t, int64_t> most_frequent;
  std::set<int64_t> distinct;
  int64_t consistent_count = 0;
  for (const auto& [expected, counts] : confusion) {
    const auto [index, count] =
        *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
    most_frequent[expected] = index;
    distinct.insert(index);
    consistent_count += count;
  }
  const bool is_permutation = confusion.size() > 1 && distinct.size() == confusion.size();
  if (!is_permutation || 100 * consistent_count < kMinConsistentPercent * std::ssize(predicted)) {
    return;
  }
  for (size_t i = 0; i < predicted.size(); ++i) {
    const int64_t index = most_frequent[data.classes[i]];
    Check<InputError>(index == data.classes[i],
                      "the model has no labels, and its classes are not in the directories' sorted "
                      "order: it gives class {} for {}, not {}; compile it with labels",
                      index, data.files.paths[i].parent_path().string(), data.classes[i]);
  }
}

}  // namespace

Evaluation Evaluate(const Model& model, const std::filesystem::path& data,
                    const EvaluateOptions& options) {
  const int64_t class_count = GetRankableClassCount(model);
  std::span<const std::string> labels = model.impl().artifact().labels;
  PredictionLog own = {"the model", std::vector<int64_t>(class_count)};
  std::iota(own.class_map.begin(), own.class_map.end(), 0);
  PredictionLog other = {"the other model", own.class_map};
  if (options.against) {
    const int64_t other_class_count =
        WithErrorContext(other.name, [&] { return GetRankableClassCount(*options.against); });
    Check<InputError>(other_class_count == class_count,
                      "the model has {} classes, but the other has {}", class_count,
                      other_class_count);
    const std::span<const std::string> other_labels = options.against->impl().artifact().labels;
    const ClassNames names(labels, class_count);
    if (ClassNames(other_labels, class_count).has_labels()) {
      if (names.has_labels()) {
        other.class_map =
            WithErrorContext(other.name, [&] { return names.MatchLabels(other_labels); });
      } else {
        labels = other_labels;
      }
    }
  }
  const LabelledImages dataset = ListLabelledImages(data, labels, class_count);

  const int64_t total = std::ssize(dataset.classes);
  for (int64_t done = 0; done < total; done += kEvaluationBatchSize) {
    if (options.progress) options.progress("evaluating", done, total);
    const auto expected = std::span(dataset.classes).subspan(done);
    dataset.files.VisitRange(done, std::min(kEvaluationBatchSize, total - done), [&](auto images) {
      own.Add(model, images, expected);
      if (options.against) other.Add(*options.against, images, expected);
    });
  }
  if (options.progress) options.progress("evaluating", total, total);
  if (dataset.is_order_assumed) CheckClassOrder(dataset, own.predicted);

  const auto to_fraction = [total](int64_t count) {
    return static_cast<double>(count) / static_cast<double>(total);
  };
  const auto get_accuracy = [&](const PredictionLog& log) {
    return Accuracy{to_fraction(CountEqual(log.predicted, dataset.classes)), to_fraction(log.top5)};
  };
  Evaluation evaluation = {total, dataset.files.skipped_count, get_accuracy(own)};
  if (options.against) {
    evaluation.against = get_accuracy(other);
    evaluation.agreement = to_fraction(CountEqual(own.predicted, other.predicted));
  }
  return evaluation;
}

}  // namespace catamount
