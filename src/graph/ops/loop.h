#pragma once

#include <memory>
#include <span>
#include <string>

#include "graph/type.h"

namespace catamount {
class Graph;
}  // namespace catamount

namespace catamount::op {

/// Runs `body` while a condition is true, up to a maximum trip count.
///
///     operands      trip count, condition, carried..., invariant...
///     body inputs   iteration,  condition, carried..., invariant...
///     body outputs              condition, carried..., scan outputs...
///     results                              carried..., scan outputs...
///
/// The trip count and the iteration are int64 scalars, and conditions are bool scalars. Scan
/// outputs are stacked on a new first axis. A loop-carried dimension may change between iterations
/// if it is a separate symbol in the body's input.
struct Loop {
  static constexpr std::string_view kName = "loop";

  std::shared_ptr<const Graph> body;
  int carried = 0;  ///< The number of loop-carried values.
  /// The outer symbols that the body uses, and their values.
  std::vector<std::string> symbols;
  Dims values;
  /// The name prefix of the new symbols for data-dependent dimensions.
  std::string prefix;

  static auto Fields(auto& self) {
    return std::tuple{Field{"body", self.body}, Field{"carried", self.carried},
                      Field{"symbols", self.symbols}, Field{"values", self.values},
                      Field{"prefix", self.prefix}};
  }
  std::vector<TensorType> Infer(std::span<const TensorType> operands) const;
  void Reference(std::span<const Tensor> operands, std::vector<Tensor>& results) const;
};

}  // namespace catamount::op
