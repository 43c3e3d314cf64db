// Formats a model's segments and layers.
#pragma once

#include <vector>

#include "catamount/model.h"
#include "cli/print.h"

namespace catamount::cli {

Json LayerToJson(const LayerInfo& layer);
Json StepToJson(const StepTime& step);
Json SegmentsToJson(const std::vector<SegmentInfo>& infos);

/// Prints each device's share of the work, and the reason for each layer's fallback. Prints nothing
/// for a model that runs entirely on the CPU.
void PrintPartitions(const std::vector<SegmentInfo>& segments);

/// Prints a table of each segment's layers.
void PrintLayers(const std::vector<SegmentInfo>& segments);

}  // namespace catamount::cli
