// Operators that reduce, normalize or sort along axes.
#include <algorithm>
#include <limits>

#include "formats/lowering.h"
#include "formats/onnx/element_type.h"
#include "formats/onnx/writer/nodes.h"

namespace catamount::onnx::writer {
namespace {

Axes FindAxes(Axes axes, const Axes& layout) {
  for (int& axis : axes) axis = FindAxis(axis, layout);
  return SortAxes(axes);
}

std::string AddFilledVector(ExportContext& ctx, std::string_view role, float value,
                            const Dim& length) {
  return ctx.builder.AddConstant(
      role, Tensor::Of({length.number()}, std::vector(length.number(), value)));
}

}  // namespace

void Write(const op::Reduce& reduce, const Node& node, ExportContext& ctx) {
  using enum op::Reduce::Kind;
  constexpr auto kOperators =
      MakeNames("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd");
  const Value x = node.input(0);
  const Axes onnx_axes = FindAxes(reduce.axes, ctx.layouts.Get(x));
  if (x.rank() == 4 && onnx_axes == Axes{2, 3} && x.dtype() == DType::kFloat32 &&
      (reduce.kind == kMean || reduce.kind == kMax)) {
    return ctx.EmitOnInput(node, reduce.kind == kMean ? "GlobalAveragePool" : "GlobalMaxPool");
  }
  const std::string op(kOperators[static_cast<size_t>(reduce.kind)]);
  const Shape axes(onnx_axes.begin(), onnx_axes.end());
  if (reduce.kind == kSum || ctx.builder.opset() >= 18) {
    return ctx.EmitOnInput(node, op, {ctx.builder.AddInts("axes", axes)});
  }
  ctx.EmitOnInput(node, op, {}, {{"axes", axes}});
}

void Write(const op::ArgReduce& reduce, const Node& node, ExportContext& ctx) {
  Attributes attributes = {{"axis", ctx.MapAxis(node, reduce.axis)}};
  if (reduce.select_last_index) attributes["select_last_index"] = 1;
  ctx.EmitOnInput(node, reduce.largest ? "ArgMax" : "ArgMin", {}, attributes);
}

void Write(const op::CumSum& sum, const Node& node, ExportContext& ctx) {
  const auto axis = static_cast<double>(ctx.MapAxis(node, sum.axis));
  ctx.EmitOnInput(node, "CumSum", {ctx.builder.AddScalar("axis", axis, DType::kInt64)});
}

void Write(const op::Softmax& softmax, const Node& node, ExportContext& ctx) {
  ctx.EmitOnInput(node, softmax.log ? "LogSoftmax" : "Softmax", {},
                  {{"axis", ctx.MapAxis(node, softmax.axis)}});
}

void Write(const op::Normalize& normalize, const Node& node, ExportContext& ctx) {
  const Value x = node.input(0);
  const Axes before = ctx.layouts.Get(x);
  const Axes layout =
      op::Transpose::MoveAxesLast(FindAxes(normalize.axes, before), x.rank()).Apply(before);
  Dims dims = Permute(x.dims(), layout);
  const size_t kept = dims.size() - normalize.axes.size();
  const bool is_layer = normalize.axes.size() == 1 && dims.back().is_number();
  if (!is_layer && (kept != 2 || !dims[1].is_number())) {
    dims = {ComputeProduct(std::span(dims).first(kept)), 1,
            ComputeProduct(std::span(dims).subspan(kept))};
  }
  const Dim& channels = is_layer ? dims.back() : dims[1];
  const TensorNames results = ctx.builder.AddLayer(
      is_layer ? "LayerNormalization" : "InstanceNormalization",
      {ctx.layouts.GetTensor(x, layout, dims, "constant"),
       AddFilledVector(ctx, "scale", 1, channels), AddFilledVector(ctx, "shift", 0, channels)},
      {{"epsilon", normalize.epsilon}});
  ctx.layouts.Set(node.result(), results[0], layout, dims);
}

void Write(const op::Lrn& lrn, const Node& node, ExportContext& ctx) {
  const Axes layout = GetNchwLayout(4);
  ctx.Emit(node, layout, "LRN", {ctx.layouts.GetTensor(node.input(0), layout)},
           {{"size", lrn.size}, {"alpha", lrn.alpha}, {"beta", lrn.beta}, {"bias", lrn.bias}});
}

void Write(const op::TopK& top, const Node& node, ExportContext& ctx) {
  ctx.EmitOnInput(node, "TopK", {ctx.shapes.Emit("k", {top.count})},
                  {{"axis", ctx.MapAxis(node, top.axis)}, {"largest", top.largest ? 1 : 0}});
}

// There is a single class. Box ranks serve as scores, and the selection is scattered into a mask.
void Write(const op::NonMaxSuppression& nms, const Node& node, ExportContext& ctx) {
  GraphBuilder& builder = ctx.builder;
  const Value candidates = node.input(2);
  const Dim& count = candidates.dims().back();
  const Dim rows = ComputeProduct(std::span(candidates.dims()).first(candidates.rank() - 1));
  const Dims dims = {rows, 1, count};
  const auto flat = [&](Value value, const Dims& shape) {
    return ctx.layouts.GetTensor(value, GetIdentity(value.rank()), shape, "constant");
  };
  const auto integers = [&](int64_t value) { return builder.AddInts("constant", {value}); };
  const auto cast = [&](const std::string& tensor, DType to) {
    return builder.Add("Cast", {tensor}, {{"to", ToOnnxType(to)}});
  };

  // ONNX would flip an inverted box, so it is made empty first.
  const std::string corners = flat(node.input(0), {rows, count, 4});
  const std::string low = builder.Add("Slice", {corners, integers(0), integers(2), integers(2)});
  const std::string high = builder.Add("Slice", {corners, integers(2), integers(4), integers(2)});
  const std::string boxes =
      builder.Add("Concat", {low, builder.Add("Max", {low, high})}, {{"axis", 2}});

  const std::string ranks =
      builder.Add("Range", {ctx.shapes.Reshape(ctx.shapes.Emit(count), {1}, {}),
                            builder.AddScalar("end", 0, DType::kInt64),
                            builder.AddScalar("step", -1, DType::kInt64)});
  const std::string zero = builder.AddScalar("zero", 0);
  const std::string scores =
      builder.Add("Where", {flat(candidates, dims), cast(ranks, DType::kFloat32), zero});
  const int64_t limit = nms.limit < 0 ? std::numeric_limits<int32_t>::max() : nms.limit;
  const std::string selected = builder.AddLayer(
      "NonMaxSuppression",
      {boxes, scores, integers(limit),
       builder.AddScalar("overlap", std::clamp(nms.threshold, 0.0F, 1.0F)), zero})[0];

  const std::string ones = builder.Add(
      "Expand", {builder.AddScalar("one", 1),
                 builder.Add("Gather", {builder.Add("Shape", {selected}), integers(0)})});
  const std::string zeros = builder.Add("Expand", {zero, ctx.shapes.Emit("shape", dims)});
  ctx.layouts.Set(node.result(),
                  cast(builder.Add("ScatterND", {zeros, selected, ones}), DType::kBool),
                  GetIdentity(candidates.rank()), dims);
}

}  // namespace catamount::onnx::writer
