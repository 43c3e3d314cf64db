// Queries on nodes that all back ends share.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/enum.h"
#include "graph/graph.h"
#include "graph/values.h"  // IWYU pragma: export

namespace catamount {

template <class O, class... Kinds>
constexpr bool kIsOneOf = (std::is_same_v<O, Kinds> || ...);

/// Whether `node` is not an input, an output or a constant.
bool IsLayer(const Node& node);

/// The precision of a layer's multiplications, in increasing order.
enum class LayerPrecision : uint8_t { kInt8, kHalf, kFloat32 };
constexpr auto GetEnumNames(LayerPrecision) { return MakeNames("int8", "half", "f32"); }

/// Returns the precision of a convolution or a dense layer, and nullopt for any other node.
std::optional<LayerPrecision> GetLayerPrecision(const Node& node);

/// Returns the window and groups of a convolution. A dense layer has an empty window and one group.
op::Conv GetConvAttributes(const Node& node);
/// Whether `window` has one tap, and neither stride nor padding.
bool IsPointwiseWindow(const op::Window& window);

/// Returns, as int32, the sum over each output's int8 `weights` of weight * (offset - zero point).
/// `weights` is [outputs, taps..., channels], and `zero_points` is uint8 [groups * channels].
Tensor ComputeZeroPointCorrections(const Tensor& weights, const Tensor& zero_points, int64_t groups,
                                   int offset);

/// Whether `name` is the node's name, or its kind such as "lrn" or "gelu". Kinds are compared
/// without regard to case and underscores.
bool MatchesLayerName(const Node& node, std::string_view name);
/// Returns the function of a Unary or a Binary, and otherwise the operator's name.
std::string_view GetLayerKind(const Node& node);

/// Returns the symbols in the node's attributes, operands and results.
std::set<std::string> GetNodeSymbols(const Node& node);

/// Whether all operands but the first are constants.
bool HasConstantParameters(const Node& node);
/// Kernels never see an empty operand. False for a Concat, which skips them.
bool HasEmptyOperand(const Node& node);

}  // namespace catamount
