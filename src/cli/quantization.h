// Formats the quantization report.
#pragma once

#include "catamount/model.h"
#include "cli/print.h"

namespace catamount::cli {

/// Returns (label, text) rows for the layers' precisions and the report, if there is one.
Table FormatQuantizationRows(const Description& description);

/// Returns null if the model has no report.
Json QuantizationToJson(const Description& description);

}  // namespace catamount::cli
