#pragma once

#include <map>
#include <string>
#include <string_view>

#include "formats/onnx/writer/graph_builder.h"

namespace catamount::onnx::writer {

/// Emits dimensions as int64 vectors: constants, or arithmetic on the shapes of earlier tensors.
class ShapeBuilder {
 public:
  /// Maps a printed expression to the one-element tensor that holds it.
  using TensorMap = std::map<std::string, std::string>;

  ShapeBuilder(GraphBuilder& builder, TensorMap known)
      : builder_(&builder), known_(std::move(known)) {}

  /// Binds each unbound symbol that is a whole entry of `dims` to that dimension of `tensor`.
  void BindSymbols(const std::string& tensor, const Dims& dims);

  std::string Emit(const Dim& dim);
  std::string Emit(std::string_view role, const Dims& dims);

  /// Reshapes `tensor` from `from` to `to`.
  std::string Reshape(const std::string& tensor, const Dims& from, const Dims& to);

 private:
  std::string Emit(const Dim::Atom& atom);

  GraphBuilder* builder_;
  TensorMap known_;
};

}  // namespace catamount::onnx::writer
