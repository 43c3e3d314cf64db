// A node of a TensorFlow graph after function inlining.
#pragma once

#include <string>
#include <string_view>

#include "formats/topological_sort.h"
#include "tensorflow/schema.pb.h"

namespace catamount::tensorflow {

struct Operation {
  std::string name;
  std::string op;
  TensorNames inputs;
  /// Control dependencies. The operation is dead if any of them is in a branch that is not taken.
  TensorNames control_inputs;
  /// Holds the attributes. It is empty for an operation that the inliner created.
  const schema::Node* node = &schema::Node::default_instance();
};

/// One output of an operation. Its tensor name is "name" for index 0, and otherwise "name:index".
struct Port {
  std::string operation;
  int index = 0;

  /// Also accepts "name:0". Text without a numeric suffix is the operation's name.
  static Port Parse(std::string_view tensor);
  std::string name() const;
};

/// Returns an empty attribute if `node` has none named `name`.
const schema::Attribute& GetAttributeOrEmpty(const schema::Node& node, std::string_view name);

inline bool IsSwitch(std::string_view op) { return op == "Switch" || op == "RefSwitch"; }
inline bool IsMerge(std::string_view op) { return op == "Merge" || op == "RefMerge"; }

}  // namespace catamount::tensorflow
