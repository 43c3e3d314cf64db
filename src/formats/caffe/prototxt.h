// The parser for a network definition in protobuf text format.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "caffe/prototxt.pb.h"
#include "catamount/operator.h"

namespace catamount::caffe {

struct Layer {
  /// Throws a ModelError that names the layer's first unknown field, if it has one.
  void CheckFields() const;

  schema::Layer spec;
  /// The name and line of the first field that is not in the schema. It is an error only if the
  /// outputs depend on the layer.
  std::string unknown_field;
  /// All of the layer's parameters, known or not, as ReadCustomAttributes returns them.
  LayerAttributes custom_attributes;
};

struct Prototxt {
  /// Upgraded to the current syntax. Top-level input declarations become an Input layer at index 0.
  std::vector<Layer> layers;
  schema::State state;
};

/// Whether `text` starts with a top-level field of a network definition.
bool HasPrototxtPrefix(std::string_view text);

Prototxt ParsePrototxt(std::string_view text);

}  // namespace catamount::caffe
