#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/latencies.h"
#include "cli/print.h"
#include "cli/remote.h"
#include "cli/segments.h"
#include "cli/subcommands.h"
#include "scheduler/options.h"

namespace catamount::cli {
namespace {

using scheduler::Clock;
using scheduler::Seconds;

/// Measurement continues until both minimums are reached.
struct RunLimits {
  size_t runs;
  Seconds time;
};
constexpr RunLimits kWarmUpLimits = {2, Seconds(0.1)};
constexpr RunLimits kDefaultLimits = {10, Seconds(2)};
constexpr size_t kMaxProfileRuns = 200;

struct Measurement {
  /// In samples per second.
  double ComputeThroughput() const {
    return static_cast<double>(batch * std::ssize(seconds)) /
           std::reduce(seconds.begin(), seconds.end());
  }

  int64_t batch = 1;
  std::vector<double> seconds;  ///< The latency of each run, sorted.
  std::vector<StepTime> steps;
};

std::vector<double> TimeRuns(const Model& model, const NamedTensors& inputs, RunLimits limits) {
  std::vector<double> seconds;
  const Clock::time_point start = Clock::now();
  while (seconds.size() < limits.runs || Clock::now() - start < limits.time) {
    const Clock::time_point run_start = Clock::now();
    model.Run(inputs);
    seconds.push_back(Seconds(Clock::now() - run_start).count());
  }
  std::ranges::sort(seconds);
  return seconds;
}

Measurement MeasureLatency(const Model& model, const NamedTensors& inputs,
                           const BenchSubcommand& args) {
  Measurement result;
  if (!inputs.empty()) {
    const Tensor& first = inputs.at(model.inputs().front().name);
    if (first.rank() > 0) result.batch = first.shape().front();
  }
  TimeRuns(model, inputs, kWarmUpLimits);
  result.seconds = TimeRuns(
      model, inputs, args.runs ? RunLimits{static_cast<size_t>(*args.runs), {}} : kDefaultLimits);
  if (args.profile) {
    result.steps =
        model.Profile(inputs, static_cast<int>(std::min(result.seconds.size(), kMaxProfileRuns)));
  }
  return result;
}

Json ToJson(const Model& model, const NamedTensors& inputs, const Measurement& result) {
  Json json = {{"target", model.Describe().target},
               {"cores", model.cores()},
               {"runs", result.seconds.size()},
               {"samples_per_second", result.ComputeThroughput()}};
  for (const auto& [name, input] : inputs) json["shapes"][name] = input.shape();
  json["latency_ms"] = LatenciesToJson(result.seconds);
  for (const StepTime& step : result.steps) json["profile"].push_back(StepToJson(step));
  return json;
}

void PrintProfile(const std::vector<StepTime>& steps) {
  StepTime total = {.layer = "total"};
  for (const StepTime& step : steps) {
    total.seconds += step.seconds;
    total.floor_seconds += step.floor_seconds;
    total.multiply_adds += step.multiply_adds;
  }
  Table rows = {{"ms", "roofline", "bound", "share", "GMAC/s", "kernel", "layer"}};
  const auto add_row = [&](const StepTime& step) {
    const double rate = static_cast<double>(step.multiply_adds) / step.seconds / 1e9;
    const bool has_roofline = step.floor_seconds > 0;
    const char* bound = step.memory_bound ? "memory" : "arithmetic";
    rows.push_back({fmt::format("{:.3f}", step.seconds * 1e3),
                    has_roofline ? fmt::format("{:.3f}", step.floor_seconds * 1e3) : "",
                    has_roofline && &step != &total ? bound : "",
                    FormatPercent(step.seconds / total.seconds, 1),
                    step.multiply_adds > 0 ? fmt::format("{:.1f}", rate) : "", step.kernel,
                    step.layer});
  };
  std::ranges::for_each(steps, add_row);
  add_row(total);
  PrintTable(rows, ">><>><<");
  PrintLine("");
}

void PrintReport(const Model& model, const NamedTensors& inputs, const Measurement& result) {
  if (!result.steps.empty()) PrintProfile(result.steps);
  Table rows;
  for (const auto& [name, input] : inputs) {
    rows.push_back({"input", fmt::format("{}={}", name, ToString(input.shape()))});
  }
  rows.push_back({"target", model.Describe().target});
  rows.push_back({"cores", std::to_string(model.cores())});
  rows.push_back({"runs", std::to_string(result.seconds.size())});
  rows.push_back(FormatLatencyRow(result.seconds));
  rows.push_back({"throughput", fmt::format("{:.1f} samples/s", result.ComputeThroughput())});
  PrintTable(rows, "<<");
}

}  // namespace

void Execute(const BenchSubcommand& args) {
  if (IsRemote(args.model)) return BenchServer(args);
  const auto& [images, concurrency, rate, seconds, raw] = args.load;
  Check<UsageError>(images.empty() && !concurrency && !rate && !seconds && !raw,
                    "--image, --concurrency, --rate, --seconds and --raw are only for a URL");
  const Model model = args.model.Open();
  const NamedTensors inputs = model.SampleInputs(args.model.options.shapes);
  const Measurement result = MeasureLatency(model, inputs, args);
  if (args.json) return PrintJson(ToJson(model, inputs, result));
  PrintReport(model, inputs, result);
}

}  // namespace catamount::cli
