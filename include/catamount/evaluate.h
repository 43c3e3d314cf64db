#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "catamount/model.h"
#include "catamount/progress.h"

namespace catamount {

/// The fractions of images whose class is the model's top prediction, and among its top five.
struct Accuracy {
  double top1 = 0;
  double top5 = 0;
};

struct Evaluation {
  int64_t pictures = 0;     ///< The number of images evaluated.
  int64_t passed_over = 0;  ///< Files, hidden directories or list rows that were skipped.
  Accuracy accuracy;
  /// With a second model: its accuracy, and the fraction of images for which both models predict
  /// the same top class.
  std::optional<Accuracy> against;
  std::optional<double> agreement;
};

struct EvaluateOptions {
  /// A second model with the same classes, which are matched by label if both have labels. Each
  /// model applies its own preprocessing.
  std::optional<Model> against;
  Progress progress;
};

/// Classifies labelled images in batches. `data` is a file of "image class" lines or a CSV table, a
/// directory that holds one as val_map.txt, or a directory with a subdirectory for each class.
/// Throws InputError if the classes cannot be matched to the model's, or if a score is NaN.
Evaluation Evaluate(const Model& model, const std::filesystem::path& data,
                    const EvaluateOptions& options = {});

}  // namespace catamount
