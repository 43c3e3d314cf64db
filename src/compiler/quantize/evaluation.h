// Running candidate quantizations of a graph, and measuring their error against f32.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compiler/quantize/calibration_data.h"
#include "compiler/quantize/rewrite.h"
#include "runtime/plan_cache.h"

namespace catamount::quantize {

/// Compiles candidates for the host CPU, whatever the model's target is.
class CandidateCompiler {
 public:
  CandidateCompiler(const QuantizationAnalysis& analysis, const Int8Config& int8,
                    std::shared_ptr<ThreadPool> thread_pool)
      : analysis_(analysis), int8_(int8), thread_pool_(std::move(thread_pool)) {}

  const QuantizationAnalysis& analysis() const { return analysis_; }
  const std::shared_ptr<ThreadPool>& thread_pool() const { return thread_pool_; }
  /// Returns f32 for every layer.
  Precisions GetFloatPrecisions() const {
    return Precisions(analysis_.layers.size(), LayerPrecision::kFloat32);
  }

  /// Compiles RewriteGraph's result. It reuses the packed weights of the previous candidate.
  std::shared_ptr<PlanCache> Compile(const Precisions& precisions, std::span<const Value> taps);

 private:
  const QuantizationAnalysis& analysis_;
  const Int8Config& int8_;
  std::shared_ptr<ThreadPool> thread_pool_;
  std::shared_ptr<PlanCache> last_;
};

struct ErrorMetrics {
  double error = 0;  ///< As defined by QuantizationReport::error.
  std::optional<double> agreement;
};

/// Compares candidates with the f32 graph on samples, which must outlive it.
class ErrorEvaluator {
 public:
  /// The error on `copies` is measured separately, and the larger of the two errors is reported.
  ErrorEvaluator(CandidateCompiler& compiler, std::span<const Sample> samples,
                 std::span<const Sample> copies = {});

  ErrorMetrics Measure(const Precisions& precisions) const;

 private:
  struct SampleSet {
    std::span<const Sample> samples;
    std::vector<std::vector<Tensor>> expected;
  };

  ErrorMetrics MeasureSet(PlanCache& runner, const SampleSet& set) const;

  CandidateCompiler& compiler_;
  SampleSet originals_;
  SampleSet copies_;
  std::optional<int64_t> class_count_;
  std::vector<Value> taps_;
};

/// Returns the error at the output of each layer of the analysis.
std::vector<double> MeasureLayerErrors(CandidateCompiler& compiler, const Precisions& precisions,
                                       std::span<const Sample> samples);

/// Returns the f32 graph's run time on `sample` divided by the candidate's.
double MeasureSpeedup(CandidateCompiler& compiler, const Precisions& precisions,
                      const Sample& sample);

}  // namespace catamount::quantize
