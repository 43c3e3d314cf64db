#pragma once

#include "formats/constant_folder.h"

namespace catamount {

/// Whether `indices` is provably 0, 1, 2, ... in row-major order, for all values of the symbols.
/// PyTorch exports as_strided as a gather by a sum of ranges, which is often just a reshape.
bool IsIdentityIndex(Value indices, ConstantFolder& constant_folder);

}  // namespace catamount
