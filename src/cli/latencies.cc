#include "cli/latencies.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "base/integer.h"

namespace catamount::cli {
namespace {

constexpr auto kPercentiles = std::to_array<std::pair<std::string_view, int>>(
    {{"min", 0}, {"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}});

/// Returns the nearest-rank percentile of `seconds`, in milliseconds.
double GetPercentileMs(const std::vector<double>& seconds, int percent) {
  return 1e3 * seconds[std::max<int64_t>(CeilDiv(std::ssize(seconds) * percent, 100), 1) - 1];
}

}  // namespace

Json LatenciesToJson(const std::vector<double>& seconds) {
  Json json;
  for (const auto& [name, percent] : kPercentiles) json[name] = GetPercentileMs(seconds, percent);
  return json;
}

std::vector<std::string> FormatLatencyRow(const std::vector<double>& seconds) {
  std::string text;
  for (const auto& [name, percent] : kPercentiles) {
    text += fmt::format("{}={:.3f} ", name, GetPercentileMs(seconds, percent));
  }
  return {"latency (ms)", text};
}

}  // namespace catamount::cli
