#pragma once

#include <vector>

#include "compiler/quantize/params.h"
#include "compiler/quantize/patch_statistics.h"

namespace catamount::quantize {

/// Returns the operands, after the input, of the int8 version of `layer`, for an input quantized
/// with `params` and with weights in `range`.
///
/// Each weight's rounding error is propagated to the weights whose inputs correlate with its own,
/// as in GPTQ (Frantar et al., 2022), and bias correction removes the mean of the remaining error.
std::vector<op::Constant> QuantizeWeights(const Node& layer, const QuantizationParams& params,
                                          const PatchStatistics& patches, OperandRange range);

}  // namespace catamount::quantize
