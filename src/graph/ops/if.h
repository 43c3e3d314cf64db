#pragma once

#include <memory>
#include <span>
#include <string>

#include "graph/type.h"

namespace catamount {
class Graph;
}  // namespace catamount

namespace catamount::op {

/// Runs one of two subgraphs. The first operand is the bool condition; the others are their inputs.
struct If {
  static constexpr std::string_view kName = "if";
  std::shared_ptr<const Graph> then_branch;
  std::shared_ptr<const Graph> else_branch;
  /// The outer symbols that the branches use, and their values. A branch is bound only when it
  /// runs, because the other branch may be invalid for these values.
  std::vector<std::string> symbols;
  Dims values;
  /// The name prefix of the new symbols for dimensions that differ between the branches' outputs.
  std::string prefix;

  static auto Fields(auto& self) {
    return std::tuple{Field{"then_branch", self.then_branch},
                      Field{"else_branch", self.else_branch}, Field{"symbols", self.symbols},
                      Field{"values", self.values}, Field{"prefix", self.prefix}};
  }
  std::vector<TensorType> Infer(std::span<const TensorType> operands) const;
  void Reference(std::span<const Tensor> operands, std::vector<Tensor>& results) const;
};

}  // namespace catamount::op
