#include "cli/quantization.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

namespace catamount::cli {
namespace {

constexpr size_t kMaxNamedLayers = 5;

std::map<std::string, int64_t> CountPrecisions(const Description& description) {
  std::map<std::string, int64_t> counts;
  for (const SegmentInfo& segment : description.segments) {
    for (const LayerInfo& layer : segment.layers) {
      if (!layer.precision.empty()) ++counts[layer.precision];
    }
  }
  return counts;
}

std::string FormatSampleCounts(const QuantizationReport& report) {
  std::string text = report.held_out > 0 ? fmt::format("{} to calibrate, {} held out to check",
                                                       report.calibrated, report.held_out)
                                         : "only 1, to calibrate and to check; give about 100";
  if (report.passed_over > 0) {
    text += fmt::format("; skipped (not images): {}", report.passed_over);
  }
  return text;
}

std::string FormatPromotedLayers(const std::vector<std::string>& layers) {
  if (layers.empty()) return "none";
  const auto named = std::span(layers).first(std::min(layers.size(), kMaxNamedLayers));
  return fmt::format("{}: {}{}", layers.size(), fmt::join(named, ", "),
                     named.size() < layers.size() ? ", ..." : "");
}

}  // namespace

Table FormatQuantizationRows(const Description& description) {
  const std::map<std::string, int64_t> counts = CountPrecisions(description);
  std::vector<std::string> parts;
  for (const char* precision : {"int8", "half", "f32"}) {
    if (counts.contains(precision)) {
      parts.push_back(fmt::format("{} in {}", counts.at(precision), precision));
    }
  }
  Table rows;
  if (counts.contains("int8") || counts.contains("half") || description.quantization) {
    rows.push_back({"layers", parts.empty() ? "no convolution or GEMM"
                                            : fmt::to_string(fmt::join(parts, ", "))});
  }
  if (!description.quantization) return rows;

  const QuantizationReport& report = *description.quantization;
  rows.push_back({"samples", FormatSampleCounts(report)});
  rows.push_back({"error", fmt::format("{:.3g}, within the tolerance of {:g}", report.error,
                                       report.tolerance)});
  if (report.agreement) {
    rows.push_back({"top-1 agreement", FormatPercent(*report.agreement, 1) + " with f32"});
  }
  rows.push_back({"layers promoted", FormatPromotedLayers(report.lifted)});
  if (!report.lifted.empty()) {
    rows.push_back(
        {"note", fmt::format("the tolerance cannot be met in {}{}, so layers were promoted",
                             report.precision, counts.contains(report.precision) ? " alone" : "")});
  }
  if (report.speedup)
    rows.push_back({"speed", fmt::format("{:.1f}x that of f32", *report.speedup)});
  return rows;
}

Json QuantizationToJson(const Description& description) {
  if (!description.quantization) return nullptr;
  const QuantizationReport& report = *description.quantization;
  return {{"precision", report.precision},
          {"tolerance", report.tolerance},
          {"error", report.error},
          {"agreement", report.agreement ? Json(*report.agreement) : Json()},
          {"calibrated", report.calibrated},
          {"held_out", report.held_out},
          {"passed_over", report.passed_over},
          {"lifted", report.lifted},
          {"speedup", report.speedup ? Json(*report.speedup) : Json()}};
}

}  // namespace catamount::cli
