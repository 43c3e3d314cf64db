// Convolutions and linear layers.
#include <array>

#include "base/check.h"
#include "formats/caffe/node_context.h"
#include "formats/caffe/ops/windows.h"
#include "formats/layers/windows.h"
#include "formats/lowering.h"

namespace catamount::caffe {
namespace {

std::optional<Value> ReadOptionalBias(NodeContext& node, Builder& b, bool has_bias,
                                      int64_t output_channels) {
  return has_bias ? std::optional(node.ReadBlob(b, {output_channels})) : std::nullopt;
}

/// Returns the dimensions of `x` before `axis`, followed by `trailing`.
Dims ReplaceTrailingDims(Value x, int axis, std::span<const Dim> trailing) {
  Dims dims(x.dims().begin(), x.dims().begin() + axis);
  dims.insert(dims.end(), trailing.begin(), trailing.end());
  return dims;
}

/// Each bottom produces one top, with shared weights. Axes before the channel axis form the batch.
template <bool kTransposed>
Tops Convolution(NodeContext& node, Builder& b) {
  const schema::Convolution& param = node.spec().convolution_param();
  const int axis = ResolveAxis(param.axis(), node.GetInput(0).rank());
  const op::Window window = ReadWindow(param, node.GetInput(0).rank() - axis - 1);
  const int64_t input_channels = node.GetInput(0).dims()[axis].number();
  const int64_t output_channels = param.num_output();
  const int64_t groups = param.group();
  Check(groups >= 1 && output_channels >= 1 && input_channels % groups == 0 &&
            output_channels % groups == 0,
        "{} input and {} output channels cannot be divided into {} groups", input_channels,
        output_channels, groups);
  Dims dims = kTransposed ? Dims{input_channels, output_channels / groups}
                          : Dims{output_channels, input_channels / groups};
  for (const op::WindowAxis& window_axis : window) dims.emplace_back(window_axis.size);
  const Value weights = node.ReadBlob(b, dims);
  const std::optional<Value> bias = ReadOptionalBias(node, b, param.bias_term(), output_channels);

  Tops tops;
  for (const Value bottom : node.GetInputs()) {
    CheckRank(bottom.type(), node.GetInput(0).rank());
    Dims batched(bottom.dims().begin() + axis, bottom.dims().end());
    batched.insert(batched.begin(), ComputeProduct(std::span(bottom.dims()).first(axis)));
    const Value x = b.Reshape(bottom, batched);
    const Value y = kTransposed ? layers::ConvTranspose(b, {window, groups}, x, weights, bias)
                                : layers::Conv(b, {window, groups}, x, weights, bias);
    tops.push_back(b.Reshape(y, ReplaceTrailingDims(bottom, axis, std::span(y.dims()).subspan(1))));
  }
  return tops;
}

Tops InnerProduct(NodeContext& node, Builder& b) {
  const schema::InnerProduct& param = node.spec().inner_product_param();
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(param.axis(), x.rank());
  const Dim input_channels = ComputeProduct(std::span(x.dims()).subspan(axis));
  const int64_t output_channels = param.num_output();
  Check(output_channels >= 1, "num_output must be at least 1");
  const Value weights =
      param.transpose() ? TransposeMatrix(b, node.ReadBlob(b, {input_channels, output_channels}))
                        : node.ReadBlob(b, {output_channels, input_channels});
  const Value bias = layers::GetBiasOrZeros(
      b, ReadOptionalBias(node, b, param.bias_term(), output_channels), output_channels);
  return {b.Add(op::Dense{},
                {b.Reshape(x, ReplaceTrailingDims(x, axis, {&input_channels, 1})), weights, bias})};
}

Tops Im2col(NodeContext& node, Builder& b) {
  const schema::Convolution& param = node.spec().convolution_param();
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(param.axis(), x.rank());
  const op::Window window = ReadWindow(param, x.rank() - axis - 1);
  Dims output_dims;
  for (const op::WindowAxis& window_axis : window) {
    output_dims.push_back(window_axis.ComputeOutputLength(x.dims()[axis + 1 + output_dims.size()]));
  }
  std::vector<Value> taps = ExtractTaps(b, x, window, output_dims, 0);
  Dims dims = taps[0].dims();
  dims[axis] = dims[axis] * std::ssize(taps);
  for (Value& tap : taps) tap = InsertAxis(b, tap, axis + 1);
  return {b.Reshape(b.Add(op::Concat{axis + 1}, taps), dims)};
}

Tops Embed(NodeContext& node, Builder& b) {
  const schema::Embed& param = node.spec().embed_param();
  const Value table = node.ReadBlob(b, {param.input_dim(), param.num_output()});
  const Value y = b.Add(op::Gather{0}, {table, b.Cast(node.GetInput(0), DType::kInt64)});
  const std::optional<Value> bias =
      ReadOptionalBias(node, b, param.bias_term(), param.num_output());
  return {bias ? b.Binary(op::Binary::Kind::kAdd, y, *bias) : y};
}

}  // namespace

std::span<const LayerLowering> GetLinearLowerings() {
  static constexpr auto kTable = std::to_array<LayerLowering>({
      {"Convolution", Convolution<false>, 1, LayerLowering::kUnlimited},
      {"Deconvolution", Convolution<true>, 1, LayerLowering::kUnlimited},
      {"Embed", Embed},
      {"Im2col", Im2col},
      {"InnerProduct", InnerProduct},
  });
  return kTable;
}

}  // namespace catamount::caffe
