// Reading calibration data in one pass and in bounded memory.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "catamount/compile.h"
#include "runtime/model_signature.h"

namespace catamount::quantize {

/// The inputs of one run, in the graph's order, with the smallest batch size that it accepts.
using Sample = std::vector<Tensor>;

/// The samples kept in memory. They are selected and ordered by checksum, so neither the order nor
/// the batching of the data affects the result.
struct Samples {
  /// Returns the samples that the error is measured on.
  std::span<const Sample> GetChecked() const { return held_out.empty() ? calibration : held_out; }

  std::vector<Sample> calibration;  ///< Never empty.
  std::vector<Sample> held_out;     ///< Empty only if there is just one sample.
  int64_t discarded_count = 0;      ///< The number of samples that were not kept.
  int64_t skipped_count = 0;        ///< The number of files that were not images.

  // Exposure-normalized copies, if the images need them.
  std::vector<Sample> normalized_checked;  ///< Of the checked samples.
  int64_t copy_count = 0;                  ///< The number of copies in `calibration`.
};

/// Returns the prefix of `samples` that per-layer measurements use.
std::span<const Sample> GetFirstSamples(std::span<const Sample> samples);

/// Adds a copy of each sample with an ordinary mean and contrast, unless the majority already have
/// them. It does nothing for a model without preprocessing, whose input range is unknown.
void AddNormalizedCopies(const ModelSignature& signature, Samples& samples);

using SampleSink = std::function<void(const Sample&)>;
/// Reads all calibration data, and passes each sample that it does not keep to `on_discard`.
using CalibrationReader = std::function<Samples(const SampleSink& on_discard)>;

/// The CalibrationReader for `options.calibration`. `any_batch` is Artifact::any_batch. Throws
/// FileError or InputError.
Samples ReadCalibrationData(const ModelSignature& signature, bool any_batch,
                            const CompileOptions& options, const SampleSink& on_discard);

}  // namespace catamount::quantize
