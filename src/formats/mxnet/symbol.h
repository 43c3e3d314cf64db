// The parser for symbol files of every MXNet version.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace catamount::mxnet {

inline constexpr int kMaxOutputCount = 1024;

/// Identifies one output of a layer.
struct Entry {
  size_t layer = 0;
  size_t output = 0;
};

/// A node of the symbol: an operator, or a variable, which is an input or a weight.
struct Layer {
  std::string name;
  std::string op;
  std::map<std::string, std::string, std::less<>> attributes;
  std::vector<Entry> inputs;
  /// The operators that MXNet fused into this one, in execution order. Their `inputs` are empty.
  std::vector<Layer> fused;

  bool is_variable() const { return op == "null"; }
};

/// Every Entry refers to an element of `layers`.
struct Symbol {
  std::vector<Layer> layers;
  std::vector<Entry> heads;
};

/// Upgrades legacy files as MXNet does. Throws ModelError.
Symbol ParseSymbol(std::string_view json);

}  // namespace catamount::mxnet
