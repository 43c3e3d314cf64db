#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "formats/mxnet/attributes.h"
#include "formats/node_context.h"

namespace catamount::mxnet {

/// The inputs, outputs and attributes of the layer that is being lowered.
class NodeContext : public NodeContextBase, public Attributes {
 public:
  /// For a layer inside a fused one, `base` is the fused layer's context.
  NodeContext(NodeContextBase base, const Layer& layer)
      : NodeContextBase(std::move(base)), Attributes(layer) {}

  /// Like ReplaceInputs, but also drops the inputs that have not been read.
  void SetInputs(const std::vector<Value>& inputs) {
    for (size_t i = 0; i < input_count(); ++i) IgnoreInput(i);
    ReplaceInputs({inputs.begin(), inputs.end()});
  }
};

/// Builds the graph nodes for one operator, and returns its first output.
using Lowering = Value (*)(NodeContext&, Builder&);

/// Returns null if `op` is not supported.
Lowering FindLowering(std::string_view op);
/// Lowers the operator of `node`, checks that every attribute was read, and returns output 0.
Value LowerLayer(NodeContext& node, Builder& builder);

}  // namespace catamount::mxnet
