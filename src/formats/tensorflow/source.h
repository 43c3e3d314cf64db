#pragma once

#include "formats/import.h"
#include "formats/tensorflow/model.h"

namespace catamount::tensorflow {

/// Lowers the inlined graph of `model`. Tensor names in `options` must have no ":0" suffix.
ImportedModel ImportModel(Model model, const ImportOptions& options);

}  // namespace catamount::tensorflow
