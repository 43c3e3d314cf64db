#include "backends/cpu/steps/conv.h"

#include "backends/cpu/steps/equalization.h"
#include "backends/cpu/steps/space_to_depth.h"
#include "base/integer.h"
#include "base/shape.h"

namespace catamount::cpu {
namespace {

/// Direct convolution or, with `tile`, Winograd.
struct ConvAlgorithm {
  double cycles = 0;  ///< Per group.
  std::optional<WinogradTile> tile;
  std::optional<ConvShape> space_to_depth;
};

/// Returns the shape of `layer`. `out` is the shape of its result.
ConvShape GetConvShape(const op::Conv& layer, Shape in, Shape out, OperandType operands) {
  op::Window window = layer.window;
  if (window.empty()) {
    window.resize(2);
    in = {1, 1, CountElements(in) / in.back(), in.back()};
    out = {1, 1, in[2], out.back()};
  }
  return {in[0],        {window[0], in[1], out[1]}, {window[1], in[2], out[2]},
          layer.groups, in[3] / layer.groups,       out[3] / layer.groups,
          operands};
}

/// Returns infinity if `tile` does not apply to `shape`.
double EstimateWinogradCycles(const ConvShape& shape, WinogradTile tile, int64_t lanes,
                              const MicrokernelSelector& microkernels) {
  const auto matches_tile = [&](const WindowGeometry& axis) {
    return axis.taps == tile.taps && axis.stride == 1 && axis.dilation == 1;
  };
  if (!matches_tile(shape.y) || !matches_tile(shape.x) ||
      (shape.groups > 1 && shape.out_channels < lanes) ||
      (shape.is_int8() && (!tile.supports_int8 || shape.in_channels % 2 != 0))) {
    return std::numeric_limits<double>::infinity();
  }
  // Per tile point: transforming a vector of input channels, or storing a vector of sums.
  constexpr double kCyclesPerVector = 4;
  const int64_t vectors = CeilDiv(shape.in_channels, shape.is_int8() ? 2 * lanes : lanes) +
                          CeilDiv(shape.out_channels, lanes) + 1;
  const GemmProblem gemm = GetWinogradGemm(shape, tile);
  return microkernels.Select(gemm).cycles +
         kCyclesPerVector * static_cast<double>(gemm.rows * gemm.segments * vectors);
}

/// Returns the cheapest of direct convolution and the Winograd tiles that `is_allowed` accepts.
/// Larger tiles multiply less, but overhang the image more and have larger weights.
ConvAlgorithm ChooseAlgorithm(const ConvShape& shape, int64_t lanes,
                              const MicrokernelSelector& microkernels,
                              const std::function<bool(WinogradTile)>& is_allowed) {
  const GemmProblem direct{shape.pixels(), shape.taps(), shape.in_channels, shape.out_channels,
                           shape.operands, false,        shape.range};
  ConvAlgorithm best{microkernels.Select(direct).cycles};
  const std::optional<ConvShape> space_to_depth = GetSpaceToDepthShape(shape);
  for (const WinogradTile tile : kWinogradTiles) {
    const double cycles =
        EstimateWinogradCycles(space_to_depth.value_or(shape), tile, lanes, microkernels);
    if (cycles < best.cycles && is_allowed(tile)) best = {cycles, tile, space_to_depth};
  }
  return best;
}

/// Returns the smallest operand type that the region's layer may use.
OperandType ChooseOperandType(const FusionRegion& region, int64_t groups, Planner& planner) {
  const LayerPrecision precision = GetLayerPrecision(*region.producer).value();
  if (precision == LayerPrecision::kInt8) return OperandType::kInt8;
  const bool allows_int16 = precision == LayerPrecision::kHalf &&
                            planner.microkernels().Supports(OperandType::kScaledInt16) &&
                            IsAccurateInInt16(region, groups, planner);
  return allows_int16 ? OperandType::kScaledInt16 : OperandType::kFloat32;
}

}  // namespace

std::unique_ptr<Step> MakeConv(const FusionRegion& region, Planner& planner) {
  const Node& layer = *region.producer;
  const op::Conv conv = GetConvAttributes(layer);
  ConvShape shape = GetConvShape(conv, GetShape(layer.input(0)), GetShape(layer.result()),
                                 ChooseOperandType(region, conv.groups, planner));
  if (shape.is_int8()) shape.range = GetOperandRange(region, planner);
  shape.is_exact = planner.IsRoundingSensitive(layer.result());
  if (IsDepthwiseLayer(layer)) return MakeDepthwiseConv(shape, region, planner);

  const int64_t all_taps = shape.taps();
  shape.y.DropPaddingTaps();
  shape.x.DropPaddingTaps();
  const auto is_allowed = [&](WinogradTile tile) {
    return !shape.is_exact && shape.taps() == all_taps &&
           (!shape.is_int8() || GetMaxSum(region, planner) < GetExactWinogradLimit(tile.size));
  };
  const auto [cycles, tile, space_to_depth] =
      ChooseAlgorithm(shape, planner.lanes(), planner.microkernels(), is_allowed);
  if (!tile) return MakeDirectConv(shape, region, planner);
  return MakeWinogradConv(space_to_depth.value_or(shape), *tile, space_to_depth.has_value(), region,
                          planner);
}

bool IsPointwiseLayer(const Node& node) {
  const op::Conv conv = GetConvAttributes(node);
  return GetLayerPrecision(node) && conv.groups == 1 && IsPointwiseWindow(conv.window);
}

bool IsDepthwiseLayer(const Node& node) {
  // The kernel sums in f32, which is exact for integers up to 2^24.
  constexpr int64_t kMaxInt8Taps = (1 << 24) / (255 * 128);
  const op::Conv conv = GetConvAttributes(node);
  if (conv.groups == 1) return false;
  return node.input(1).dims().front() == conv.groups && node.input(1).dims().back() == 1 &&
         (node.As<op::Conv>() != nullptr ||
          ComputeProduct(op::GetKernelShape(conv.window)) <= kMaxInt8Taps);
}

bool IsDepthwise3x3Layer(const Node& node) {
  const op::Window window = GetConvAttributes(node).window;
  return IsDepthwiseLayer(node) && std::ranges::all_of(window, [&](const op::WindowAxis& axis) {
           return axis.size == 3 && axis.dilation == 1 && axis.stride == window[0].stride &&
                  axis.stride <= 2;
         });
}

double EstimateIntegerCycles(const Node& layer, const Shape& input, OperandRange range,
                             const Target& target) {
  op::Conv conv = GetConvAttributes(layer);
  if (layer.As<op::Conv>() != nullptr && conv.window.size() != 2) return 0;
  // The padding may be symbolic, so the estimate assumes an output of the "same" size.
  Shape output = input;
  output.back() = layer.result().dims().back().number();
  for (size_t axis = 0; axis < conv.window.size(); ++axis) {
    conv.window[axis].before = 0;
    output[axis + 1] = CeilDiv(input[axis + 1], conv.window[axis].stride);
  }
  ConvShape shape = GetConvShape(conv, input, output, OperandType::kInt8);
  shape.range = range;
  if (shape.pixels() == 0) return 0;
  const ConvAlgorithm best =
      ChooseAlgorithm(shape, GetVectorShape(GetIsa(target.features)).lanes,
                      MicrokernelSelector(target), [](auto) { return true; });
  return best.cycles * static_cast<double>(conv.groups);
}

}  // namespace catamount::cpu
