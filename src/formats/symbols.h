#pragma once

#include <set>
#include <string>
#include <string_view>

#include "formats/unique_names.h"
#include "graph/graph.h"

namespace catamount {

/// Allocates the symbols of one model. Names are unique identifiers, so that none can be mistaken
/// for an expression.
class Symbols {
 public:
  /// Creates a symbol whose name is derived from `hint`.
  Dim CreateSymbol(std::string_view hint) { return Dim::Symbol(CreateName(hint)); }
  std::string CreateName(std::string_view hint);

 private:
  UniqueNames names_;
};

/// The symbols of an append-only graph.
class GraphSymbols {
 public:
  /// Adds the symbols of the nodes that were appended to `graph` since the last call.
  void Update(const Graph& graph);

  Bindings defined;            ///< Those that an input or a node defines, by name.
  std::set<std::string> used;  ///< Those that occur in attributes and types.

 private:
  const Node* last_seen_ = nullptr;
};

}  // namespace catamount
