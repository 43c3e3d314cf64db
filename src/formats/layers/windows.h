// Convolution and pooling for channels-first formats.
#pragma once

#include <optional>

#include "graph/builder.h"

namespace catamount::layers {

/// `x` is [batch, inputs, spatial...], and `weights` [outputs, inputs / groups, kernel...].
Value Conv(Builder& b, const op::Conv& conv, Value x, Value weights, std::optional<Value> bias);
/// `weights` is [inputs, outputs / groups, kernel...]. An empty `conv.output_padding` adds nothing.
Value ConvTranspose(Builder& b, op::ConvTranspose conv, Value x, Value weights,
                    std::optional<Value> bias);
Value Pool(Builder& b, const op::Pool& pool, Value x);
/// Reduces over the spatial axes, which are kept with length 1.
Value GlobalPool(Builder& b, op::Reduce::Kind kind, Value x);

/// `bias`, or else zeros for `outputs` channels.
Value GetBiasOrZeros(Builder& b, std::optional<Value> bias, const Dim& outputs);

/// Returns the total padding for which `axis` has ceil(length / stride) output positions.
Dim ComputeSamePadding(const op::WindowAxis& axis, const Dim& length);

}  // namespace catamount::layers
