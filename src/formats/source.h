// The import steps that all formats share: selecting a subgraph, and typing its inputs.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "catamount/operator.h"
#include "formats/constant_folder.h"
#include "formats/import.h"
#include "formats/symbols.h"
#include "formats/topological_sort.h"

namespace catamount {

/// The type that a model file declares for a tensor.
struct DeclaredType {
  /// A static length, or the name of a dynamic dimension. Equal nonempty names mean equal lengths.
  using Axis = std::variant<int64_t, std::string>;

  DType dtype = DType::kFloat32;
  std::optional<std::vector<Axis>> axes;
};

/// The graph under construction, and the state that its lowerings share.
struct ImportContext {
  Graph graph;
  ConstantFolder constant_folder{graph};
  Symbols symbols;
  Operators operators;  ///< The user's custom operators.
};

/// A parsed model in its source format.
class Source {
 public:
  struct Topology {
    std::vector<NodeConnections> nodes;
    TensorNames inputs;
    TensorNames outputs;
    /// Tensors that the file defines, and that no node produces.
    std::set<std::string> initializers;
  };

  virtual ~Source() = default;

  virtual const Topology& topology() const = 0;
  virtual std::optional<DeclaredType> GetDeclaredType(const std::string& tensor) const = 0;

  /// Calls FailUnsupported if `order` has an operator that is neither supported nor one of
  /// `custom_operators`.
  virtual void CheckSupported(const NodeOrder& order, const Operators& custom_operators) const = 0;
  /// Lowers the nodes of `order`, starting from `inputs`, and returns the values of `outputs`.
  virtual std::vector<Value> Lower(const NodeOrder& order,
                                   const std::map<std::string, Value>& inputs,
                                   const TensorNames& outputs, ImportContext& context) const = 0;
};

/// Sorts the nodes of `topology` between the inputs and outputs that `options` select.
NodeOrder SortSelectedNodes(const Source::Topology& topology, const ImportOptions& options);

/// Builds the graph of `source`, with the inputs, outputs and shapes that `options` select.
ImportedModel ImportGraph(const Source& source, const ImportOptions& options);

/// Whether the file declares a static dimension 0 for any of the model's own inputs.
bool HasStaticBatchSize(const Source& source);

/// Throws a ModelError that lists `counts`, as "Det (2), Unique (1)", and the remedies.
[[noreturn]] void FailUnsupported(const std::map<std::string, int>& counts);

}  // namespace catamount
