#include "cli/segments.h"

#include <map>
#include <nlohmann/json.hpp>

namespace catamount::cli {

Json LayerToJson(const LayerInfo& layer) {
  return {{"name", layer.name},
          {"kind", layer.kind},
          {"attributes", layer.attributes},
          {"type", layer.type},
          {"precision", layer.precision},
          {"error", layer.error ? Json(*layer.error) : Json()},
          {"reason", layer.reason}};
}

Json StepToJson(const StepTime& step) {
  return {{"layer", step.layer},
          {"kernel", step.kernel},
          {"multiply_adds", step.multiply_adds},
          {"ms", step.seconds * 1e3},
          {"floor_ms", step.floor_seconds * 1e3},
          {"memory_bound", step.memory_bound}};
}

Json SegmentsToJson(const std::vector<SegmentInfo>& infos) {
  Json segments = Json::array();
  for (const SegmentInfo& segment : infos) {
    Json layers = Json::array();
    for (const LayerInfo& layer : segment.layers) layers.push_back(LayerToJson(layer));
    segments.push_back(
        {{"backend", segment.backend}, {"share", segment.share}, {"layers", layers}});
  }
  return segments;
}

void PrintPartitions(const std::vector<SegmentInfo>& segments) {
  struct Total {
    int segments = 0;
    size_t layers = 0;
    double share = 0;
  };
  std::map<std::string, Total> totals;
  Table fallbacks = {{"layer", "kind", "runs on", "reason"}};
  for (const SegmentInfo& segment : segments) {
    Total& total = totals[segment.backend];
    total = {total.segments + 1, total.layers + segment.layers.size(), total.share + segment.share};
    for (const LayerInfo& layer : segment.layers) {
      if (!layer.reason.empty())
        fallbacks.push_back({layer.name, layer.kind, segment.backend, layer.reason});
    }
  }
  if (fallbacks.size() == 1 && !totals.contains("gpu")) return;

  Table rows = {{"device", "segments", "layers", "work"}};
  for (const auto& [device, total] : totals) {
    rows.push_back({device, std::to_string(total.segments), std::to_string(total.layers),
                    FormatPercent(total.share, 1)});
  }
  PrintLine("");
  PrintTable(rows, "<>>>");
  if (fallbacks.size() == 1) return;
  PrintLine("");
  PrintTable(fallbacks, "<<<<");
}

void PrintLayers(const std::vector<SegmentInfo>& segments) {
  for (size_t i = 0; i < segments.size(); ++i) {
    PrintLine("");
    PrintLine("segment {} on {}", i, segments[i].backend);
    Table rows = {{"layer", "kind", "precision", "error", "output", "attributes"}};
    for (const LayerInfo& layer : segments[i].layers) {
      rows.push_back({layer.name, layer.kind, layer.precision,
                      layer.error ? fmt::format("{:.1e}", *layer.error) : "", layer.type,
                      layer.attributes});
    }
    PrintTable(rows, "<<<><<");
  }
}

}  // namespace catamount::cli
