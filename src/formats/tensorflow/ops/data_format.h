#pragma once

#include <string>

#include "base/check.h"
#include "formats/lowering.h"
#include "formats/tensorflow/node_context.h"

namespace catamount::tensorflow::lower {

/// An operator's data_format: channels last, as in the graph, or channels first.
class DataFormat {
 public:
  explicit DataFormat(NodeContext& node) {
    const std::string name = node.GetString("data_format", "NHWC");
    is_channels_first_ = name == "NCHW" || name == "NCDHW";
    Check(is_channels_first_ || name == "NHWC" || name == "NDHWC",
          "the data format '{}' is not supported", name);
  }

  int GetChannelAxis(int rank) const { return is_channels_first_ ? 1 : rank - 1; }
  Value ToChannelsLast(Builder& b, Value x) const {
    return is_channels_first_ ? b.ToChannelsLast(x) : x;
  }
  Value FromChannelsLast(Builder& b, Value y) const {
    return is_channels_first_ ? b.ToChannelsFirst(y) : y;
  }
  /// Reshapes the per-channel `values` to broadcast over `like`.
  Value BroadcastPerChannel(Builder& b, Value values, Value like) const {
    CheckRank(values.type(), 1);
    return is_channels_first_ ? ReshapePerChannel(b, values, like) : values;
  }

 private:
  bool is_channels_first_;
};

}  // namespace catamount::tensorflow::lower
