// The target-independent rewrite rules, in one file per set. Every pass includes the identity,
// folding and canonicalization rules, so the other rules match only canonical graphs.
#pragma once

#include "passes/rewriter.h"

namespace catamount {

/// Remove identity operations, and merge consecutive reshapes, transposes and clamps.
Rules GetIdentityRules();

/// Constant folding, with a memory and time budget proportional to the constants now in `graph`.
Rule MakeFoldingRule(const Graph& graph);

/// Choose one of several equivalent expressions, such as x + (-c) for x - c.
Rules GetCanonicalRules();

/// Replace a Gather with regular indices by a Slice or a Reshape.
Rules GetGatherRules();

/// Convert int8 tensors to uint8, and run data movement and max pooling on the uint8 values.
Rules GetQuantizedRules();

/// Fuse a Conv or Dense with its dequantized input and weights into an IntegerConv or IntegerDense.
Rules GetIntegerLayerRules();

/// Fuse decomposed GELU, SiLU, hard-swish and PReLU.
Rules GetActivationRules();

/// Fuse decomposed normalization and log-softmax.
Rules GetNormalizationRules();

/// Fuse decomposed attention.
Rules GetAttentionRules();

/// Sink transposes through layout-agnostic operators, so that inverse pairs cancel.
Rules GetTransposeRules();

/// Sink transposes through reshapes, and reshapes through elementwise operators.
Rules GetReshapeRules();

/// Fold a Pad into the following convolution or pooling, and replace global pooling by a Reduce.
Rules GetWindowRules();

/// Fold constant scales and shifts into weights and biases, or move them to smaller tensors.
Rules GetScaleRules();

/// Avoid computing the pixels that strided 1x1 convolutions skip.
Rules GetStrideRules();

/// Lower ConvTranspose to Conv, and a Transpose that moves no data to a Reshape.
Rules GetLoweringRules();

/// Sets Precision::kExact on the layers whose results are now sensitive to rounding in `graph`.
Rule MakeExactLayerRule(const Graph& graph, RoundingAnalysis::Scope scope);

}  // namespace catamount
