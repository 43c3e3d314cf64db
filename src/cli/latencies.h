#pragma once

#include <string>
#include <vector>

#include "cli/print.h"

namespace catamount::cli {

// Both give latency percentiles in milliseconds. `seconds` must be sorted and non-empty.

Json LatenciesToJson(const std::vector<double>& seconds);
std::vector<std::string> FormatLatencyRow(const std::vector<double>& seconds);

}  // namespace catamount::cli
