// Convolution, pooling and matrix multiplication.
#include "formats/onnx/writer/legalize.h"
#include "formats/onnx/writer/nodes.h"

namespace catamount::onnx::writer {
namespace {

Attributes GetWindowAttributes(const op::Window& window) {
  Shape strides;
  Shape dilations;
  Dims pads(2 * window.size());
  for (size_t i = 0; i < window.size(); ++i) {
    strides.push_back(window[i].stride);
    dilations.push_back(window[i].dilation);
    pads[i] = window[i].before;
    pads[window.size() + i] = window[i].after;
  }
  Attributes attributes = {{"kernel_shape", op::GetKernelShape(window)}, {"strides", strides}};
  if (dilations != Shape(window.size(), 1)) attributes["dilations"] = dilations;
  if (IsStatic(pads)) {
    attributes["pads"] = ToShape(pads);
  } else {
    attributes["auto_pad"] = "SAME_UPPER";  // Legalize leaves no other dynamic padding.
  }
  return attributes;
}

/// Appends the layer's bias to `operands`, unless it is zero.
TensorNames AppendBias(const Node& node, ExportContext& ctx, TensorNames operands) {
  if (GetSplatValue(node.input(2)) != 0) operands.push_back(ctx.GetTensor(node.input(2), "bias"));
  return operands;
}

/// Emits a Dense on flattened feature maps by permuting its weight columns to the maps' layout,
/// which saves a Transpose. Returns false if `node` is not such a layer.
bool TryWriteOnFeatureMaps(const Node& node, ExportContext& ctx) {
  const Value x = node.input(0);
  const auto* weights = node.input(1).As<op::Constant>();
  if (weights == nullptr || x.As<op::Reshape>() == nullptr) return false;
  const Value maps = x.input(0);
  const Axes layout = ctx.layouts.Get(maps);
  if (maps.rank() < 3 || layout[0] != 0 || maps.dims()[0] != x.dims()[0]) return false;
  Dims dims = maps.dims();
  dims[0] = weights->type.dims[0];
  if (!IsStatic(dims)) return false;

  const auto reordered = [stored = *weights, layout, shape = ToShape(dims)] {
    const Tensor matrix = stored.Load();
    return Evaluate(op::Transpose{layout}, {matrix.Reshaped(shape)})[0].Reshaped(matrix.shape());
  };
  const TensorNames operands = {ctx.layouts.GetTensor(maps, layout, x.dims(), "constant"),
                                ctx.builder.AddConstant("weights", reordered)};
  ctx.Emit(node, std::nullopt, "Gemm", AppendBias(node, ctx, operands), {{"transB", 1}});
  return true;
}

}  // namespace

void Write(const op::Conv& conv, const Node& node, ExportContext& ctx) {
  const Axes layout = GetNchwLayout(node.result().rank());
  Attributes attributes = GetWindowAttributes(conv.window);
  attributes["group"] = conv.groups;
  const TensorNames operands = {ctx.layouts.GetTensor(node.input(0), layout),
                                GetWeights(node.input(1), layout, ctx)};
  ctx.Emit(node, layout, "Conv", AppendBias(node, ctx, operands), attributes);
}

// ONNX's weights are [inputs, outputs / groups, kernel...].
void Write(const op::ConvTranspose& conv, const Node& node, ExportContext& ctx) {
  const Value weights = node.input(1);
  const Axes layout = GetNchwLayout(weights.rank());
  Dims dims = Permute(weights.dims(), layout);
  const Dim outputs = FloorDiv(dims[0], conv.groups);
  const Dim inputs = dims[1];
  const Dim taps = ComputeProduct(op::GetKernelShape(conv.window));
  const std::string grouped =
      ctx.layouts.GetTensor(weights, layout, {conv.groups, outputs, inputs, taps}, "weights");
  dims[0] = inputs * conv.groups;
  dims[1] = outputs;
  const std::string filters =
      ctx.shapes.Reshape(ctx.builder.Add("Transpose", {grouped}, {{"perm", Shape{0, 2, 1, 3}}}),
                         {conv.groups, inputs, outputs, taps}, dims);

  Attributes attributes = GetWindowAttributes(conv.window);
  attributes["group"] = conv.groups;
  ctx.Emit(node, layout, "ConvTranspose",
           AppendBias(node, ctx, {ctx.layouts.GetTensor(node.input(0), layout), filters}),
           attributes);
}

void Write(const op::Pool& pool, const Node& node, ExportContext& ctx) {
  const Axes layout = GetNchwLayout(node.result().rank());
  Attributes attributes = GetWindowAttributes(pool.window);
  if (pool.kind == op::Pool::Kind::kPaddedMean) attributes["count_include_pad"] = 1;
  ctx.Emit(node, layout, pool.kind == op::Pool::Kind::kMax ? "MaxPool" : "AveragePool",
           {ctx.layouts.GetTensor(node.input(0), layout)}, attributes);
}

// Only half_pixel mode allows boxes smaller than a pixel, so its shift is compensated first.
void Write(const op::RoiAlign& align, const Node& node, ExportContext& ctx) {
  const std::string boxes = ctx.builder.Add(
      "Add", {ctx.GetTensor(node.input(1), "boxes"), ctx.builder.AddScalar("half", 0.5)});
  ctx.Emit(node, GetNchwLayout(4), "RoiAlign",
           {ctx.layouts.GetTensor(node.input(0), GetNchwLayout(4)), boxes,
            ctx.GetTensor(node.input(2), "indices")},
           {{"output_height", align.height},
            {"output_width", align.width},
            {"sampling_ratio", align.sampling_ratio},
            {"mode", std::string(align.uses_max ? "max" : "avg")}});
}

void Write(const op::Dense& /*dense*/, const Node& node, ExportContext& ctx) {
  const Value x = node.input(0);
  if (x.rank() == 2) {
    if (TryWriteOnFeatureMaps(node, ctx)) return;
    const TensorNames operands = {ctx.GetTensor(x), GetWeights(node.input(1), GetIdentity(2), ctx)};
    return ctx.Emit(node, std::nullopt, "Gemm", AppendBias(node, ctx, operands), {{"transB", 1}});
  }
  // The other axes may be in any order.
  Axes layout = ctx.layouts.Get(x);
  std::erase(layout, x.rank() - 1);
  layout.push_back(x.rank() - 1);
  const TensorNames matmul = ctx.builder.AddLayer(
      "MatMul", {ctx.layouts.GetTensor(x, layout), GetWeights(node.input(1), {1, 0}, ctx)});
  const TensorNames terms = AppendBias(node, ctx, matmul);
  ctx.layouts.Set(node.result(), terms.size() == 1 ? terms[0] : ctx.builder.Add("Add", terms),
                  layout);
}

void Write(const op::MatMul& /*matmul*/, const Node& node, ExportContext& ctx) {
  const Axes layout = GetIdentity(node.result().rank());
  ctx.Emit(node, layout, "MatMul",
           {ctx.layouts.GetTensor(node.input(0), layout), GetWeights(node.input(1), layout, ctx)});
}

}  // namespace catamount::onnx::writer
