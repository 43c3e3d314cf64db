#pragma once

#include <string>

#include "catamount/model.h"
#include "cli/print.h"

namespace catamount::cli {

/// Returns a self-contained HTML page: the model's graph, with each layer's time on `inputs`, error
/// and memory. `summary` holds (name, value) rows.
std::string RenderReportPage(const Model& model, const NamedTensors& inputs, const Table& summary);

}  // namespace catamount::cli
