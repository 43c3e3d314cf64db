#include "formats/onnx/writer/write.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/option_names.h"
#include "formats/map_to_vector.h"
#include "formats/onnx/writer/encode.h"
#include "formats/onnx/writer/legalize.h"
#include "formats/onnx/writer/nodes.h"

namespace catamount::onnx {
namespace writer {
namespace {

/// Legalizes `source` and emits it into `builder`. `inputs` names the tensors of its inputs, and
/// `symbols` holds any symbols that their shapes do not define.
Body ExportGraph(const Graph& source, GraphBuilder builder, const TensorNames& inputs,
                 ShapeBuilder::TensorMap symbols);

/// Returns the tensors that hold the symbols that `owner` passes to its subgraphs.
template <class O>
ShapeBuilder::TensorMap EmitSubgraphSymbols(const O& owner, ExportContext& ctx) {
  ShapeBuilder::TensorMap symbols;
  for (size_t i = 0; i < owner.symbols.size(); ++i) {
    symbols[owner.symbols[i]] = ctx.shapes.Emit(owner.values[i]);
  }
  return symbols;
}

TensorNames GetOperandTensors(const Node& node, ExportContext& ctx) {
  return MapToVector(node.inputs(), [&](Value input) { return ctx.GetTensor(input); });
}

void Write(const op::If& if_op, const Node& node, ExportContext& ctx) {
  const TensorNames operands = GetOperandTensors(node, ctx);
  const ShapeBuilder::TensorMap symbols = EmitSubgraphSymbols(if_op, ctx);
  const auto branch = [&](const Graph& graph) {
    return std::make_shared<const Body>(ExportGraph(
        graph, ctx.builder.CreateSubgraph(), {operands.begin() + 1, operands.end()}, symbols));
  };
  ctx.Emit(
      node, std::nullopt, "If", {operands[0]},
      {{"then_branch", branch(*if_op.then_branch)}, {"else_branch", branch(*if_op.else_branch)}});
}

// The body captures the loop-invariant operands by their outer names.
void Write(const op::Loop& loop, const Node& node, ExportContext& ctx) {
  TensorNames operands = GetOperandTensors(node, ctx);
  TensorNames inputs = operands;
  operands.resize(loop.carried + 2);
  GraphBuilder builder = ctx.builder.CreateSubgraph();
  for (size_t i = 0; i < operands.size(); ++i) {
    const Node& input = *loop.body->inputs()[i];
    inputs[i] = builder.AddInput(input.name(), input.types()[0]);
  }
  Body body = ExportGraph(*loop.body, std::move(builder), inputs, EmitSubgraphSymbols(loop, ctx));
  for (size_t i = 0; i < operands.size(); ++i) body.captures.erase(inputs[i]);
  ctx.Emit(node, std::nullopt, "Loop", operands,
           {{"body", std::make_shared<const Body>(std::move(body))}});
}

void Write(const op::Custom& custom, const Node& /*node*/, ExportContext& /*ctx*/) {
  Fail(
      "the custom operator '{}' cannot be exported to standard ONNX; cut the graph before it with "
      "{}",
      custom.type, kOutputsOption);
}

template <class O, class... Kinds>
constexpr bool kIsAmong = (std::is_same_v<O, Kinds> || ...);

template <class O>
void WriteNode(const O& op, const Node& node, ExportContext& ctx) {
  if constexpr (std::is_same_v<O, op::Reshape>) {
    ctx.layouts.FollowReshape(node);
  } else if constexpr (std::is_same_v<O, op::Transpose>) {
    ctx.layouts.FollowTranspose(node);
  } else if constexpr (kIsAmong<O, op::Quantize, op::Dequantize>) {
    WriteQdq(node, ctx);
  } else if constexpr (!kIsAmong<O, op::Input, op::Output, op::Constant, op::Attention,
                                 op::IntegerConv, op::IntegerDense>) {
    // The operators above are emitted where they are used, or removed by Legalize.
    Write(op, node, ctx);
  }
}

Body ExportGraph(const Graph& source, GraphBuilder builder, const TensorNames& inputs,
                 ShapeBuilder::TensorMap symbols) {
  const Graph graph = Legalize(source);
  ExportContext ctx(std::move(builder), std::move(symbols));
  for (const Node* output : graph.outputs()) {
    ctx.builder.DeclareOutput(output->name(), output->input(0).type());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value input = graph.inputs()[i]->result();
    ctx.builder.set_layer(inputs[i]);
    ctx.layouts.Set(input, inputs[i], GetIdentity(input.rank()));
  }
  for (const Node& node : graph.nodes()) {
    ctx.builder.set_layer(node.name());
    WithErrorContext(fmt::format("layer '{}'", node.name()), [&] {
      std::visit([&](const auto& op) { WriteNode(op, node, ctx); }, node.op());
    });
  }
  TensorNames results;
  for (const Node* output : graph.outputs()) {
    ctx.builder.set_layer(output->name());
    results.push_back(ctx.GetTensor(output->input(0)));
  }
  return std::move(ctx.builder).Finish(results);
}

constexpr int64_t kDefaultOpset = 17;
constexpr int64_t kExtendedOpset = 19;

bool NeedsExtendedOpset(const Node& node) {
  if (const auto* resize = node.As<op::Resize>()) {
    return resize->antialias || resize->coordinates == op::Resize::Coordinates::kHalfPixelSymmetric;
  }
  if (const auto* pool = node.As<op::Pool>()) {
    const auto is_dilated = [](const op::WindowAxis& axis) { return axis.dilation != 1; };
    return pool->kind != op::Pool::Kind::kMax && std::ranges::any_of(pool->window, is_dilated);
  }
  if (const auto* scatter = node.As<op::Scatter>()) return scatter->kind >= op::Scatter::Kind::kMin;
  for (const Graph* subgraph : GetSubgraphs(node.op())) {
    if (std::ranges::any_of(subgraph->nodes(), NeedsExtendedOpset)) return true;
  }
  return node.As<op::Pad>() != nullptr && node.As<op::Pad>()->mode == op::Pad::Mode::kWrap;
}

}  // namespace

void ExportContext::Emit(const Node& node, const std::optional<Axes>& layout, const std::string& op,
                         TensorNames inputs, Attributes attributes) {
  const TensorNames results =
      builder.AddLayer(op, std::move(inputs), std::move(attributes), node.types().size());
  for (int i = 0; i < std::ssize(results); ++i) {
    layouts.Set(node.result(i), results[i], layout.value_or(GetIdentity(node.types()[i].rank())));
  }
}

void ExportContext::EmitOnInput(const Node& node, const std::string& op, TensorNames extra_inputs,
                                Attributes attributes) {
  const Axes layout = layouts.Get(node.input(0));
  extra_inputs.insert(extra_inputs.begin(), layouts.GetTensor(node.input(0), layout));
  Emit(node, layout, op, std::move(extra_inputs), std::move(attributes));
}

}  // namespace writer

void Write(const Graph& graph, const std::filesystem::path& path, int64_t max_inline_bytes,
           const SourceFiles& sources) {
  const bool is_extended = std::ranges::any_of(graph.nodes(), writer::NeedsExtendedOpset);
  writer::GraphBuilder builder(is_extended ? writer::kExtendedOpset : writer::kDefaultOpset);
  TensorNames inputs;
  for (const Node* input : graph.inputs()) {
    inputs.push_back(builder.AddInput(input->name(), input->types()[0]));
  }
  SaveModel({writer::ExportGraph(graph, std::move(builder), inputs, {})}, path, max_inline_bytes,
            sources);
}

}  // namespace catamount::onnx
