#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/blob.h"
#include "base/enum.h"
#include "graph/ops/constant.h"
#include "graph/type.h"

namespace catamount::op {

/// A user-defined operator. It is opaque: it is never constant-folded or deduplicated, and is
/// assumed to mix the rows of a batch.
struct Custom {
  static constexpr std::string_view kName = "custom";

  /// An attribute from the source model, stored in the vector that matches its kind.
  struct Attribute {
    enum class Kind : uint8_t { kBool, kInteger, kFloat, kString, kTensor };

    std::string name;
    Kind kind = Kind::kInteger;
    bool is_list = false;           ///< Otherwise the vector has one element.
    std::vector<int64_t> integers;  ///< Also holds kBool values.
    std::vector<double> floats;
    std::vector<std::string> strings;
    std::vector<Constant> tensors;

    static auto Fields(auto& self) {
      return std::tuple{Field{"name", self.name},       Field{"kind", self.kind},
                        Field{"is_list", self.is_list}, Field{"integers", self.integers},
                        Field{"reals", self.floats},    Field{"texts", self.strings},
                        Field{"tensors", self.tensors}};
    }
  };

  using Function = std::function<std::vector<Tensor>(std::span<const Tensor> operands)>;

  std::string type;  ///< The key in Operators.
  std::vector<Attribute> attributes;
  /// The ascending indices of the source node's omitted optional inputs, which have no operand.
  std::vector<int> omitted_inputs;
  /// For an ONNX node, a serialized single-node model that another runtime can run.
  Blob onnx{{}, nullptr};
  std::vector<TensorType> results;
  /// The symbols for the data-dependent dimensions in `results`.
  std::vector<std::string> defined_symbols;
  /// The implementation. It is not serialized, but attached at import or load time.
  std::shared_ptr<const Function> function;

  static auto Fields(auto& self) {
    return std::tuple{Field{"type", self.type},
                      Field{"attributes", self.attributes},
                      Field{"omitted", self.omitted_inputs},
                      Field{"onnx", self.onnx},
                      Field{"results", self.results},
                      Field{"defines", self.defined_symbols}};
  }
  std::vector<TensorType> Infer(std::span<const TensorType> operands) const;
  /// Calls `function`. Throws ModelError unless its outputs have the types in `results`.
  void Reference(std::span<const Tensor> operands, std::vector<Tensor>& values) const;
};

constexpr auto GetEnumNames(Custom::Attribute::Kind) {
  return MakeNames("flag", "integer", "real", "text", "tensor");
}

}  // namespace catamount::op
