// Convolution, pooling and the fully connected layer.
#include "formats/layers/windows.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "base/integer.h"
#include "formats/layers/layout.h"
#include "formats/lowering.h"
#include "formats/mxnet/ops/lowerings.h"
#include "formats/with.h"

namespace catamount::mxnet::lower {
namespace {

/// Reads an attribute that has one element for each of `count` spatial axes.
Shape ReadPerAxis(NodeContext& node, std::string_view name, size_t count, int64_t default_value) {
  Shape values = node.GetInts(name, Shape(count, default_value));
  Check(values.size() >= count, "'{}' must have {} elements, but has {}", name, count,
        values.size());
  values.resize(count);
  return values;
}

op::Window ReadWindow(NodeContext& node, Value x) {
  const Shape kernel = node.GetInts("kernel");
  Check(!kernel.empty(), "the attribute 'kernel' is missing");
  const Shape strides = ReadPerAxis(node, "stride", kernel.size(), 1);
  const Shape dilations = ReadPerAxis(node, "dilate", kernel.size(), 1);
  const Shape pads = ReadPerAxis(node, "pad", kernel.size(), 0);
  op::Window window;
  for (size_t i = 0; i < kernel.size(); ++i) {
    window.push_back({kernel[i], strides[i], dilations[i], pads[i], pads[i]});
  }
  CheckWindow(window, x.type());
  return window;
}

bool IsChannelsLast(NodeContext& node) {
  return node.GetEnum<bool>("layout", {{"NCHW", false},
                                       {"NCW", false},
                                       {"NCDHW", false},
                                       {"NHWC", true},
                                       {"NWC", true},
                                       {"NDHWC", true}});
}

/// These convert input `i` from the layer's layout to channels-first, and the result `y` back.
Value GetChannelsFirstInput(NodeContext& node, Builder& b, size_t i) {
  return IsChannelsLast(node) ? b.ToChannelsFirst(node.GetInput(i)) : node.GetInput(i);
}
Value RestoreLayout(NodeContext& node, Builder& b, Value y) {
  return IsChannelsLast(node) ? b.ToChannelsLast(y) : y;
}

int64_t ReadGroupCount(NodeContext& node) {
  const int64_t groups = node.GetInt("num_group", 1);
  Check(groups >= 1, "num_group must be at least 1, but is {}", groups);
  return groups;
}

/// Checks that `weights` have the shape [first, second, kernel...].
void CheckWeights(Value weights, const Dim& first, const Dim& second, const op::Window& window) {
  Dims expected = ToDims(GetKernelShape(window));
  expected.insert(expected.begin(), {first, second});
  const auto differs = [](const Dim& a, const Dim& b) { return a.is_number() && a != b; };
  Check(weights.rank() == std::ssize(expected) &&
            std::ranges::equal(expected, weights.dims(), std::not_fn(differs)),
        "the weights '{}' are {}, but the layer's attributes and input require {}",
        weights.node().name(), ToString(weights.dims()), ToString(expected));
}

/// A fused layer with no_bias may still receive the bias of its folded batch normalization.
std::optional<Value> GetBias(NodeContext& node, bool absent_by_default = false) {
  if (node.GetBool("no_bias", absent_by_default) && node.input_count() < 3) return std::nullopt;
  return node.GetInput(2);
}

/// Adds enough trailing padding for the last window of the pooling convention "full".
op::Window ExtendPadding(op::Window window) {
  for (op::WindowAxis& axis : window) axis.after = axis.after + axis.stride - 1;
  return window;
}

/// op::Pool's ceil mode omits windows that start beyond the input. MXNet's convention "full"
/// keeps them as empty windows.
Value PoolWithFullConvention(Builder& b, op::Pool::Kind kind, const op::Window& window, Value x) {
  const Value y = layers::Pool(b, {kind, window, true}, x);
  const op::Window extended_window = ExtendPadding(window);
  op::Pad pad{Dims(x.rank(), 0), Dims(x.rank(), 0)};
  if (kind == op::Pool::Kind::kMax) pad.value = std::numeric_limits<float>::lowest();
  for (size_t i = 0; i < window.size(); ++i) {
    pad.after[i + 2] = extended_window[i].ComputeOutputLength(x.dims()[i + 2]) - y.dims()[i + 2];
  }
  return pad.after == pad.before ? y : b.Add(pad, {y});
}

/// Returns the maximum, mean or sum of each window. `counts_overhang` says whether a mean's divisor
/// includes the part of a window that extends beyond the padding.
Value PoolWindows(NodeContext& node, Builder& b, op::Reduce::Kind kind, Value x,
                  bool counts_overhang) {
  using enum op::Pool::Kind;
  const bool is_full = node.GetEnum<bool>("pooling_convention", {{"valid", false}, {"full", true}});
  const bool counts_padding = node.GetBool("count_include_pad", true);
  if (node.GetBool("global_pool")) {
    node.IgnoreAttributes({"kernel", "stride", "pad"});
    return layers::GlobalPool(b, kind, x);
  }
  const op::Window window = ReadWindow(node, x);
  const op::Window extended_window = is_full ? ExtendPadding(window) : window;
  if (kind == op::Reduce::Kind::kSum) {
    const auto kernel_size = static_cast<double>(ComputeProduct(GetKernelShape(window)));
    return ScaleBy(b, layers::Pool(b, {kPaddedMean, extended_window}, x), kernel_size);
  }
  const auto mean = counts_padding ? kPaddedMean : kMean;
  const auto pool = kind == op::Reduce::Kind::kMax ? kMax : mean;
  if (!is_full || (pool == kPaddedMean && counts_overhang)) {
    return layers::Pool(b, {pool, extended_window}, x);
  }
  return PoolWithFullConvention(b, pool, window, x);
}

}  // namespace

Value Convolution(NodeContext& node, Builder& b) {
  const Value x = GetChannelsFirstInput(node, b, 0);
  const Value weights = GetChannelsFirstInput(node, b, 1);
  const op::Conv conv{ReadWindow(node, x), ReadGroupCount(node)};
  CheckWeights(weights, node.GetAttribute<int64_t>("num_filter"),
               FloorDiv(x.dims()[1], conv.groups), conv.window);
  return RestoreLayout(node, b, layers::Conv(b, conv, x, weights, GetBias(node)));
}

Value Deconvolution(NodeContext& node, Builder& b) {
  const Value x = GetChannelsFirstInput(node, b, 0);
  const Value weights = GetChannelsFirstInput(node, b, 1);
  op::ConvTranspose conv{ReadWindow(node, x), ReadGroupCount(node)};
  CheckWeights(weights, x.dims()[1], node.GetAttribute<int64_t>("num_filter") / conv.groups,
               conv.window);
  const size_t count = conv.window.size();
  conv.output_padding = ToDims(ReadPerAxis(node, "adj", count, 0));
  const Shape target = ReadPerAxis(node, "target_shape", count, 0);
  for (size_t i = 0; i < count && target != Shape(count, 0); ++i) {
    op::WindowAxis& axis = conv.window[i];
    const Dim excess = (x.dims()[i + 2] - 1) * axis.stride + axis.span() - target[i];
    axis.before = CeilDiv(excess, 2);
    axis.after = excess - axis.before;
    conv.output_padding[i] = 0;
  }
  return RestoreLayout(node, b, layers::ConvTranspose(b, conv, x, weights, GetBias(node, true)));
}

Value FullyConnected(NodeContext& node, Builder& b) {
  CheckFloat(node.GetInput(0).type(), 1);
  const Value x =
      node.GetBool("flatten", true) ? layers::Flatten(b, node.GetInput(0), 1) : node.GetInput(0);
  const auto output_channels = node.GetAttribute<int64_t>("num_hidden");
  CheckWeights(node.GetInput(1), output_channels, x.dims().back(), {});
  const Value bias = layers::GetBiasOrZeros(b, GetBias(node), output_channels);
  return b.Add(op::Dense{}, {x, node.GetInput(1), b.Reshape(bias, {output_channels})});
}

Value Pooling(NodeContext& node, Builder& b, bool counts_overhang) {
  using enum op::Reduce::Kind;
  const auto kind = node.GetEnum<std::optional<op::Reduce::Kind>>(
      "pool_type", {{"max", kMax}, {"avg", kMean}, {"sum", kSum}, {"lp", std::nullopt}});
  const Value x = GetChannelsFirstInput(node, b, 0);
  const double p = node.GetDouble("p_value", 0);
  if (kind) return RestoreLayout(node, b, PoolWindows(node, b, *kind, x, counts_overhang));
  Check(p == 1 || p == 2, "p_value must be 1 or 2, but is {}", p);
  const Value sum = PoolWindows(node, b, kSum, b.Binary(op::Binary::Kind::kPow, x, p), false);
  return RestoreLayout(node, b, p == 1 ? sum : b.Unary(op::Unary::Kind::kSqrt, sum));
}

Value QuantizedPooling(NodeContext& node, Builder& b) {
  // oneDNN's mean, unlike MXNet's own, counts the part of a window beyond the padding.
  return OnQuantizedValues(node, b, With<Pooling, true>);
}

}  // namespace catamount::mxnet::lower
