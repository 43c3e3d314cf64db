#include "compiler/quantize/evaluation.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include "graph/values.h"
#include "runtime/scores.h"

namespace catamount::quantize {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// The minimum time counts, because the first run includes planning.
constexpr int kTimedRuns = 6;

/// Accumulates a tensor's RMS error over many samples, relative to its standard deviation, so that
/// an offset shared by all of a classifier's logits cannot hide the error.
class ErrorAccumulator {
 public:
  void Add(const Tensor& actual, const Tensor& expected) {
    if (actual.shape() != expected.shape()) {
      squared_error_ = kInfinity;
      return;
    }
    const Tensor actual_floats = actual.ConvertedTo(DType::kFloat32);
    const Tensor expected_floats = expected.ConvertedTo(DType::kFloat32);
    const std::span<const float> values = actual_floats.values<float>();
    for (size_t i = 0; const double exact : expected_floats.values<float>()) {
      const double value = values[i++];
      if (!std::isfinite(exact)) continue;
      squared_error_ += std::isfinite(value) ? (value - exact) * (value - exact) : kInfinity;
      sum_ += exact;
      square_sum_ += exact * exact;
      ++count_;
    }
  }

  double GetRelativeError() const {
    if (squared_error_ == 0 || squared_error_ == kInfinity) return squared_error_;
    const double squared_deviation = square_sum_ - sum_ * sum_ / count_;
    // A constant tensor has no deviation, so its RMS value is used.
    return std::sqrt(squared_error_ /
                     (squared_deviation > 1e-9 * square_sum_ ? squared_deviation : square_sum_));
  }

 private:
  double squared_error_ = 0;
  double sum_ = 0;
  double square_sum_ = 0;
  double count_ = 0;
};

/// Whether `value` only rearranges results, or converts logits to probabilities or indices.
bool IsPostprocessing(Value value) {
  return Is(value, op::Unary::Kind::kSigmoid) ||
         Is<op::Softmax, op::ArgReduce, op::Reshape, op::Transpose, op::Concat, op::Cast,
            op::RoundFloat>(value);
}

/// Adds the values from which `output` is postprocessed. The parts of a concatenated output are
/// measured separately, because large box coordinates would hide the error of the scores.
void CollectResults(Value output, std::vector<Value>& results) {
  if (IsPostprocessing(output)) {
    for (const Value part : output.node().inputs()) CollectResults(part, results);
  } else if (std::ranges::find(results, output) == results.end()) {
    results.push_back(output);
  }
}

int64_t GetTopClass(const Tensor& scores, int64_t row, int64_t class_count) {
  const Tensor floats = scores.ConvertedTo(DType::kFloat32);
  const auto values = floats.values<float>().subspan(row * class_count, class_count);
  return std::ranges::max_element(values) - values.begin();
}

}  // namespace

std::shared_ptr<PlanCache> CandidateCompiler::Compile(const Precisions& precisions,
                                                      std::span<const Value> taps) {
  last_ = std::make_shared<PlanCache>(
      std::make_shared<const Graph>(RewriteGraph(analysis_, precisions, int8_, taps)),
      FindBackend("cpu"), thread_pool_,
      last_ == nullptr ? std::vector<WeightStore::Entry>() : last_->PackedWeights());
  return last_;
}

ErrorEvaluator::ErrorEvaluator(CandidateCompiler& compiler, std::span<const Sample> samples,
                               std::span<const Sample> copies)
    : compiler_(compiler),
      originals_{samples},
      copies_{copies},
      class_count_(GetClassCount(compiler.analysis().graph)) {
  const Graph& graph = compiler.analysis().graph;
  for (const Node* output : graph.outputs()) CollectResults(output->input(0), taps_);
  if (class_count_ == 1) class_count_.reset();
  // A classifier's final output comes last, and is used only for the top-1 agreement.
  if (class_count_) taps_.push_back(graph.outputs()[0]->input(0));

  const auto runner = compiler.Compile(compiler.GetFloatPrecisions(), taps_);
  for (SampleSet* set : {&originals_, &copies_}) {
    for (const Sample& sample : set->samples) set->expected.push_back(runner->Run(sample));
  }
}

ErrorMetrics ErrorEvaluator::Measure(const Precisions& precisions) const {
  const auto runner = compiler_.Compile(precisions, taps_);
  ErrorMetrics metrics = MeasureSet(*runner, originals_);
  metrics.error = std::max(metrics.error, MeasureSet(*runner, copies_).error);
  return metrics;
}

ErrorMetrics ErrorEvaluator::MeasureSet(PlanCache& runner, const SampleSet& set) const {
  std::vector<ErrorAccumulator> accumulators(taps_.size() - (class_count_ ? 1 : 0));
  double rows = 0;
  double agreement_count = 0;
  for (size_t s = 0; s < set.samples.size(); ++s) {
    const std::vector<Tensor> actual = runner.Run(set.samples[s]);
    for (size_t i = 0; i < accumulators.size(); ++i)
      accumulators[i].Add(actual[i], set.expected[s][i]);
    if (!class_count_ || actual.back().shape() != set.expected[s].back().shape()) continue;
    for (int64_t row = 0; row < actual.back().size() / *class_count_; ++row, ++rows) {
      if (GetTopClass(actual.back(), row, *class_count_) ==
          GetTopClass(set.expected[s].back(), row, *class_count_)) {
        ++agreement_count;
      }
    }
  }
  ErrorMetrics metrics;
  for (const ErrorAccumulator& part : accumulators) {
    metrics.error = std::max(metrics.error, part.GetRelativeError());
  }
  if (rows > 0) metrics.agreement = agreement_count / rows;
  return metrics;
}

std::vector<double> MeasureLayerErrors(CandidateCompiler& compiler, const Precisions& precisions,
                                       std::span<const Sample> samples) {
  std::vector<Value> taps;
  for (const Layer& layer : compiler.analysis().layers) taps.push_back(layer.node->result());
  const auto reduced = compiler.Compile(precisions, taps);
  const auto exact = compiler.Compile(compiler.GetFloatPrecisions(), taps);
  std::vector<ErrorAccumulator> accumulators(taps.size());
  for (const Sample& sample : samples) {
    const std::vector<Tensor> actual = reduced->Run(sample);
    const std::vector<Tensor> expected = exact->Run(sample);
    for (size_t i = 0; i < taps.size(); ++i) accumulators[i].Add(actual[i], expected[i]);
  }
  std::vector<double> errors(taps.size());
  std::ranges::transform(accumulators, errors.begin(), &ErrorAccumulator::GetRelativeError);
  return errors;
}

double MeasureSpeedup(CandidateCompiler& compiler, const Precisions& precisions,
                      const Sample& sample) {
  const auto measure_min_seconds = [&](const Precisions& candidate) {
    const auto runner = compiler.Compile(candidate, {});
    double seconds = kInfinity;
    for (int run = 0; run < kTimedRuns; ++run) {
      const auto start = std::chrono::steady_clock::now();
      runner->Run(sample);
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      seconds = std::min(seconds, elapsed.count());
    }
    return seconds;
  };
  const double exact = measure_min_seconds(compiler.GetFloatPrecisions());
  return exact / measure_min_seconds(precisions);
}

}  // namespace catamount::quantize
