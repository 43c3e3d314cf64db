#pragma once

#include "cli/result.h"

namespace catamount::cli {

/// Prints one line per prediction of a classifier, or else per output element. Names and labels are
/// escaped against formula injection.
void PrintCsv(const Result& result, bool with_header);

}  // namespace catamount::cli
