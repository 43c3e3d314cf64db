#include "formats/tensorflow/variables.h"

#include <unordered_map>

#include "base/check.h"

namespace catamount::tensorflow {
namespace {

/// Finds the producers of tensors, skipping Identity nodes.
class ProducerIndex {
 public:
  explicit ProducerIndex(const FlatGraph& flat_graph) {
    for (const Operation& operation : flat_graph.operations)
      operations_[operation.name] = &operation;
  }

  /// Returns an operation with an empty `op` if none is named `name`.
  const Operation& Find(const std::string& name) const {
    const auto found = operations_.find(name);
    return found != operations_.end() ? *found->second : empty_operation_;
  }

  Port FindProducer(const std::string& tensor) const {
    constexpr int kMaxIdentityCount = 256;  // The nodes may form a cycle.
    const std::string* name = &tensor;
    for (int step = 0; step < kMaxIdentityCount; ++step) {
      const Operation& operation = Find(*name);
      if (operation.op != "Identity" || operation.inputs.empty()) break;
      name = operation.inputs.data();
    }
    return Port::Parse(*name);
  }

  /// Returns the elements of a string constant.
  const auto& GetStrings(const std::string& tensor) const {
    return GetAttributeOrEmpty(*Find(FindProducer(tensor).operation).node, "value")
        .tensor()
        .strings();
  }

 private:
  std::unordered_map<std::string_view, const Operation*> operations_;
  Operation empty_operation_;
};

}  // namespace

Variables::Variables(const FlatGraph& flat_graph, const std::string& path_tensor,
                     std::filesystem::path prefix)
    : prefix_(std::move(prefix)) {
  const ProducerIndex producers(flat_graph);
  const std::string path = producers.FindProducer(Port::Parse(path_tensor).name()).name();
  for (const Operation& assign : flat_graph.operations) {
    if ((assign.op != "Assign" && assign.op != "AssignVariableOp") || assign.inputs.size() != 2) {
      continue;
    }
    const Port value = producers.FindProducer(assign.inputs[1]);
    const Operation& restore = producers.Find(value.operation);
    // Other savers and warm starts read other checkpoints.
    if (restore.op != "RestoreV2" || restore.inputs.size() != 3 ||
        producers.FindProducer(restore.inputs[0]).name() != path) {
      continue;
    }
    const auto& keys = producers.GetStrings(restore.inputs[1]);
    if (value.index < keys.size())
      keys_[producers.FindProducer(assign.inputs[0]).name()] = keys[value.index];
  }
}

Tensor Variables::Load(const std::string& name) {
  Check(!prefix_.empty(),
        "the graph is not frozen, so this variable has no value; freeze the "
        "graph, or export it as a SavedModel");
  const auto key = keys_.find(name);
  Check(key != keys_.end(), "the model does not restore this variable from its checkpoint");
  if (!bundle_) bundle_.emplace(prefix_);
  return bundle_->Load(key->second);
}

}  // namespace catamount::tensorflow
