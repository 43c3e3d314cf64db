// Lowers convolutions, dense layers, matmul and unfused attention to implicit GEMMs.

#include <algorithm>

#include "backends/gpu/kernels/gemm.h"
#include "backends/gpu/kernels/operands.h"
#include "backends/gpu/lower.h"
#include "base/shape.h"
#include "graph/rounding_analysis.h"

namespace catamount::gpu {
namespace {

/// Returns the sum of each column's weights times the zero points, which the kernels subtract.
View SumZeroPoints(const Node& layer, int64_t groups, Planner& planner) {
  const std::array sources = {layer.input(1), layer.input(4)};
  const auto load = [=] {
    Tensor sums =
        ComputeZeroPointCorrections(LoadConstant(sources[0]), LoadConstant(sources[1]), groups, 0);
    for (int32_t& sum : sums.values<int32_t>()) sum = -sum;
    return sums;
  };
  return planner.AddConstant("offsets", sources, {GetShape(sources[0])[0]}, StorageType::kInt32,
                             load);
}

Step MakeGemmStep(std::string_view summary, const ImplicitGemm& gemm, StorageType storage,
                  const Epilogue& epilogue, const Planner& planner) {
  return {.summary = fmt::format("{} {}{}", GetName(storage), summary, epilogue.summary()),
          .multiply_adds = CountElements(epilogue.result().shape) * gemm.reduction_length(),
          .kernels = UsesTensorCores(storage, planner)
                         ? EmitTensorCoreGemms(gemm, epilogue, planner)
                         : std::vector{EmitTiledGemm(gemm, epilogue, planner)}};
}

View TransposeMatrices(const View& view) {
  return view.Permute(op::Transpose::MoveAxesLast({view.rank() - 2}, view.rank()));
}

/// A matmul runs in fp16 only if both operands are stored in fp16.
StorageType GetCommonStorage(const View& a, const View& b) {
  return a.storage == b.storage ? a.storage : StorageType::kFloat32;
}

/// Multiplies `a` [..., rows, depth] by the transpose of `b` [..., columns, depth].
void EmitMatMul(const View& a, const View& b, StorageType storage, const Epilogue& epilogue,
                Planner& planner) {
  const auto prepare = [&](const View& view) {
    const View rows = AlignOperand(view, storage, planner);
    Shape shape = epilogue.result().shape;
    std::copy(rows.shape.end() - 2, rows.shape.end(), shape.end() - 2);
    return rows.BroadcastTo(shape);
  };
  const ImplicitGemm gemm = {.x = prepare(a), .w = prepare(b), .batch_axes = a.rank() - 2};
  planner.Emit(MakeGemmStep("matmul", gemm, storage, epilogue, planner));
}

}  // namespace

void LowerLayer(const FusionRegion& region, Planner& planner) {
  const Node& layer = *region.producer;
  const op::Conv conv = GetConvAttributes(layer);
  if (IsDepthwise(layer, conv.groups)) return LowerDepthwise(conv.window, region, planner);
  const bool is_integer = GetLayerPrecision(layer) == LayerPrecision::kInt8;
  const StorageType storage = is_integer ? StorageType::kInt8 : planner.GetOperandStorage(layer);
  const Shape filters = GetShape(layer.input(1));
  const int64_t tap_count = CountElements(op::GetKernelShape(conv.window));
  const Shape result = GetShape(region.result());

  const LayerOperands operands = PrepareOperands(layer, conv.window, conv.groups, storage, planner);
  ImplicitGemm gemm = {
      .x = operands.input.Permute(MoveGroupsLast(operands.input.rank()).GetInverse()),
      .w = operands.weights,
      .batch_axes = 1,
      .window = operands.window,
      .positions = {result.end() - 1 - std::ssize(conv.window), result.end() - 1},
      .grouped = true};

  Epilogue epilogue(region, planner);
  epilogue.PrependAdd(planner.GetView(layer.input(2)));
  if (is_integer) {
    epilogue.PrependMultiply(planner.GetView(layer.input(3)));
    gemm.integers = {*operands.zero_points, SumZeroPoints(layer, conv.groups, planner)};
  }
  const std::string summary =
      tap_count == 1 ? "gemm" : "conv " + ToString(op::GetKernelShape(conv.window));
  Step step = MakeGemmStep(summary, gemm, storage, epilogue, planner);
  step.multiply_adds = CountElements(result) * tap_count * filters.back();
  // A library may use Winograd's transform, which an exact layer forbids.
  if (!is_integer && !IsExactLayer(layer)) {
    step.library_gemms = DescribeLibraryGemms(gemm, layer.input(2), epilogue, planner);
  }
  planner.Emit(std::move(step));
}

void Lower(const op::MatMul& /*matmul*/, const FusionRegion& region, Planner& planner) {
  const View a = planner.GetView(region.producer->input(0));
  const View b = planner.GetView(region.producer->input(1));
  EmitMatMul(a, TransposeMatrices(b), GetCommonStorage(a, b), Epilogue(region, planner), planner);
}

void Lower(const op::Attention& attention, const FusionRegion& region, Planner& planner) {
  const Node& node = *region.producer;
  if (CanFuseAttention(node, planner)) return EmitFusedAttention(attention, region, planner);
  const View queries = planner.GetView(node.input(0));
  const View keys = planner.GetView(node.input(1));
  const View values = planner.GetView(node.input(2));
  const Shape shape = GetScoreShape(node);

  Epilogue scores(planner.AllocateTemporary(shape, StorageType::kFloat32));
  if (node.inputs().size() == 4) scores.PrependAdd(planner.GetView(node.input(3)));
  scores.PrependMultiply(planner.AddConstant(Tensor::Of<float>({}, {attention.scale})));
  EmitMatMul(queries, keys, GetCommonStorage(queries, keys), scores, planner);

  const Epilogue probabilities(planner.AllocateTemporary(shape, values.storage));
  EmitSoftmax({queries.rank() - 1}, scores.result(), probabilities, planner);
  EmitMatMul(probabilities.result(), TransposeMatrices(values), values.storage,
             Epilogue(region, planner), planner);
}

}  // namespace catamount::gpu
