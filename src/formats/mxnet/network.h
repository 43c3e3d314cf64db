#pragma once

#include "formats/import.h"
#include "formats/mxnet/params.h"
#include "formats/mxnet/symbol.h"

namespace catamount::mxnet {

/// Whether `symbol` has a variable whose name or initializer marks it as a weight.
bool NeedsParams(const Symbol& symbol);

/// Imports `symbol` for inference, with the weights in `params`.
ImportedModel ImportSymbol(Symbol symbol, Params params, const ImportOptions& options);

}  // namespace catamount::mxnet
