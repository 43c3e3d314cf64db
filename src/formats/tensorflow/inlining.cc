#include "formats/tensorflow/inlining.h"

#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>

#include "base/check.h"
#include "base/limits.h"
#include "formats/unique_names.h"
#include "graph/graph.h"

namespace catamount::tensorflow {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<schema::Node>;

/// The names that are visible in the top-level graph, or in one inlined function body.
struct Scope {
  struct Member {
    const schema::Node* node = nullptr;
    std::string name;  ///< Its unique name in the FlatGraph.
  };

  std::unordered_map<std::string_view, Member> members;
  /// Tensors that are bound from outside: a function's arguments, or a signature's inputs.
  std::unordered_map<std::string, std::string> bindings;
  TensorNames control_inputs;  ///< Added to every operation in the scope.
  int depth = 0;
  /// The calls that are inlined first, so that their nodes keep names that other signatures share.
  std::set<std::string> priority_calls;
};

/// Whether a control edge from `node` can change a result: the node selects a branch, writes a
/// variable, or groups edges that may do so. Other edges come from assertions and prints.
bool IsSignificantControlInput(const schema::Node& node, const Scope& scope) {
  if (node.op() != "Identity" || node.inputs().empty()) {
    return node.op() == "NoOp" || node.op().starts_with("Assign");
  }
  const std::string_view input = node.inputs(0);
  const auto source = scope.members.find(input.substr(0, input.find(':')));
  return source != scope.members.end() && IsSwitch(source->second.node->op());
}

void CheckNodeCount(size_t count) {
  Check(count <= kMaxNodes, "functions expand past the limit of {} nodes", kMaxNodes);
}

/// Returns how many tensors `node` outputs before the output argument `name` of its `header`.
int CountPrecedingOutputs(std::string_view name, const schema::Function::Header& header,
                          const schema::Node& node) {
  constexpr int kMaxOutputArgumentCount = 256;
  constexpr int64_t kMaxListSize = 1 << 16;
  Check(header.outputs_size() <= kMaxOutputArgumentCount,
        "the operator {} declares {} outputs; the limit is {}", header.name(),
        header.outputs_size(), kMaxOutputArgumentCount);
  int64_t total = 0;
  for (const schema::Function::Argument& output : header.outputs()) {
    if (output.name() == name) break;
    int64_t count = 1;
    if (!output.count_attribute().empty()) {
      count = GetAttributeOrEmpty(node, output.count_attribute()).integer();
    } else if (!output.types_attribute().empty()) {
      count = GetAttributeOrEmpty(node, output.types_attribute()).list().elements_size();
    }
    total += std::clamp<int64_t>(count, 0, kMaxListSize);
  }
  return static_cast<int>(total);
}

class Inliner {
 public:
  explicit Inliner(const schema::MetaGraph& meta_graph) : graph_(&meta_graph.graph()) {
    for (const schema::Function& function : graph_->library().functions()) {
      functions_[function.header().name()] = &function;
    }
    for (const auto& header : meta_graph.description().operator_list().headers()) {
      operators_[header.name()] = &header;
    }
  }

  FlatGraph Run(const schema::Signature& signature) && {
    Scope top_scope;
    for (const auto& input : signature.inputs()) {
      const std::string name = MakeUniqueName(input.name());
      top_scope.bindings[Port::Parse(input.declaration().tensor()).name()] = name;
      flat_graph_.inputs[name] = &input.declaration();
    }
    for (const auto& output : signature.outputs()) {
      flat_graph_.outputs.push_back(MakeUniqueName(output.name()));
      top_scope.priority_calls.insert(Port::Parse(output.declaration().tensor()).operation);
    }
    Expand(graph_->nodes(), top_scope);
    for (int i = 0; i < signature.outputs_size(); ++i) {
      const std::string& tensor = signature.outputs(i).declaration().tensor();
      AddOperation({flat_graph_.outputs[i], "Identity", {ResolveTensor(tensor, top_scope)}});
    }
    std::ranges::sort(flat_graph_.outputs);
    return std::move(flat_graph_);
  }

 private:
  /// Counts `name` against the memory limit, because nested calls can copy it exponentially often.
  std::string TrackName(std::string name) {
    name_bytes_ += sizeof(std::string) + name.size();
    Check(name_bytes_ <= kMaxExpandedBytes, "functions expand past the limit of {} MiB of names",
          kMaxExpandedBytes >> 20);
    return name;
  }

  std::string MakeUniqueName(std::string stem) {
    Check(!stem.empty(), "a node or a tensor has no name");
    std::ranges::replace(stem, ':', '_');
    return TrackName(names_.Allocate(stem));
  }

  /// Returns the name of the function that `node` calls unconditionally, if any.
  std::optional<std::string> FindCallee(const schema::Node& node) const {
    if (node.op() == "PartitionedCall" || node.op() == "StatefulPartitionedCall") {
      return GetAttributeOrEmpty(node, "f").function().name();
    }
    return functions_.contains(node.op()) ? std::optional(node.op()) : std::nullopt;
  }

  /// Counts the nodes of a function and its callees, so that exponential expansion is rejected
  /// before anything is inlined.
  size_t CountNodes(const std::string& name, int depth) {
    Check(depth < kMaxNestingDepth, "functions nest past the limit of {}", kMaxNestingDepth);
    if (const auto cached = node_counts_.find(name); cached != node_counts_.end())
      return cached->second;
    size_t count = 0;
    for (const schema::Node& node : GetFunction(name).nodes()) {
      const std::optional<std::string> callee = FindCallee(node);
      count += 1 + (callee ? CountNodes(*callee, depth + 1) : 0);
      CheckNodeCount(count);
    }
    return node_counts_[name] = count;
  }

  const schema::Function& GetFunction(const std::string& name) const {
    const auto found = functions_.find(name);
    Check(found != functions_.end(), "the function '{}' is not in the graph's library", name);
    return *found->second;
  }

  void AddOperation(Operation operation) {
    CheckNodeCount(flat_graph_.operations.size() + 1);
    TrackName(operation.name + operation.op);
    for (const std::string& control_input : operation.control_inputs) TrackName(control_input);
    flat_graph_.operations.push_back(std::move(operation));
  }

  /// Returns the index of the first tensor of the output argument `name` among the outputs of
  /// `node`.
  int GetOutputOffset(const schema::Node& node, std::string_view name) const {
    const std::string& op = node.op();
    if (const auto function = functions_.find(op); function != functions_.end()) {
      const auto& outputs = function->second->header().outputs();
      const auto found = std::ranges::find(outputs, name, &schema::Function::Argument::name);
      return static_cast<int>(found - outputs.begin());
    }
    if (const auto header = operators_.find(op); header != operators_.end()) {
      return CountPrecedingOutputs(name, *header->second, node);
    }
    // A frozen graph has no operator definitions. Only the first output of batch norm is supported.
    const bool is_later_output =
        (IsSwitch(op) && name != "output_false") || (IsMerge(op) && name != "output") ||
        (op == "TopKV2" && name != "values") || (op.starts_with("FusedBatchNorm") && name != "y");
    return is_later_output ? 1 : 0;
  }

  /// Returns the FlatGraph's name for "node", "node:index" or, in a function, "node:output:index".
  std::string ResolveTensor(const std::string& tensor, const Scope& scope) {
    Port port = Port::Parse(tensor);
    if (const auto bindings = scope.bindings.find(port.name()); bindings != scope.bindings.end()) {
      return TrackName(bindings->second);
    }
    const size_t colon = port.operation.find(':');
    const auto member = scope.members.find(std::string_view(port.operation).substr(0, colon));
    Check(member != scope.members.end(), "no node produces the tensor '{}'", tensor);
    if (colon != std::string::npos) {
      port.index += GetOutputOffset(*member->second.node, port.operation.substr(colon + 1));
    }
    return TrackName(Port{member->second.name, port.index}.name());
  }

  void Expand(const Nodes& nodes, Scope& scope) {
    for (const schema::Node& node : nodes) {
      const auto [member, is_new] = scope.members.emplace(node.name(), Scope::Member{&node});
      Check(is_new, "two nodes are named '{}'", node.name());
      if (!names_.IsTaken(node.name())) member->second.name = MakeUniqueName(node.name());
    }
    // Rename duplicates in a second pass, so that a suffixed name cannot take another node's name.
    for (const schema::Node& node : nodes) {
      std::string& name = scope.members[node.name()].name;
      if (name.empty()) name = MakeUniqueName(node.name());
    }
    for (const bool has_priority : {true, false}) {
      for (const schema::Node& node : nodes) {
        if (scope.priority_calls.contains(node.name()) == has_priority)
          Expand(MakeOperation(node, scope), scope.depth);
      }
    }
  }

  Operation MakeOperation(const schema::Node& node, const Scope& scope) {
    Operation operation{
        scope.members.at(node.name()).name, node.op(), {}, scope.control_inputs, &node};
    for (const std::string& input : node.inputs()) {
      TrackName(input);
      if (!input.starts_with('^')) {
        operation.inputs.push_back(ResolveTensor(input, scope));
        continue;
      }
      const auto source = scope.members.find(std::string_view(input).substr(1));
      if (source != scope.members.end() && IsSignificantControlInput(*source->second.node, scope)) {
        operation.control_inputs.push_back(TrackName(source->second.name));
      }
    }
    return operation;
  }

  void Expand(Operation operation, int depth) {
    if (operation.op == "If" || operation.op == "StatelessIf") {
      ExpandIf(operation, depth);
      return;
    }
    const std::optional<std::string> callee = FindCallee(*operation.node);
    if (!callee) {
      AddOperation(std::move(operation));
      return;
    }
    const TensorNames results =
        InlineCall(*callee, operation.inputs, operation.control_inputs, depth);
    for (int i = 0; i < std::ssize(results); ++i) {
      AddOperation(
          {Port{operation.name, i}.name(), "Identity", {results[i]}, operation.control_inputs});
    }
  }

  void ExpandIf(const Operation& operation, int depth) {
    Check(!operation.inputs.empty(), "node '{}' has no condition", operation.name);
    const std::string& condition = operation.inputs[0];
    const std::string switch_name = MakeUniqueName(operation.name + "/choice");
    AddOperation({switch_name, "Switch", {condition, condition}, operation.control_inputs});

    const TensorNames arguments(operation.inputs.begin() + 1, operation.inputs.end());
    std::vector<TensorNames> merge_inputs;
    for (const int branch_index : {0, 1}) {
      const auto& branch =
          GetAttributeOrEmpty(*operation.node, branch_index == 0 ? "else_branch" : "then_branch");
      const TensorNames control_inputs = {Port{switch_name, branch_index}.name()};
      const TensorNames results =
          InlineCall(branch.function().name(), arguments, control_inputs, depth);
      merge_inputs.resize(results.size());
      // A result may be an argument, which is outside the branch, so it needs a guarded Identity.
      for (size_t i = 0; i < results.size(); ++i) {
        merge_inputs[i].push_back(MakeUniqueName(operation.name + "/result"));
        AddOperation({merge_inputs[i].back(), "Identity", {results[i]}, control_inputs});
      }
    }
    for (int i = 0; i < std::ssize(merge_inputs); ++i) {
      AddOperation({Port{operation.name, i}.name(), "Merge", merge_inputs[i]});
    }
  }

  /// Inlines the body of the function `name`, and returns the names of its results.
  TensorNames InlineCall(const std::string& name, const TensorNames& arguments,
                         const TensorNames& control_inputs, int depth) {
    CheckNodeCount(flat_graph_.operations.size() + CountNodes(name, depth));
    const schema::Function& function = GetFunction(name);
    const schema::Function::Header& header = function.header();
    Check(std::ssize(arguments) == header.inputs_size(),
          "the function '{}' takes {} inputs, but got {}", name, header.inputs_size(),
          arguments.size());

    Scope inner{.depth = depth + 1};
    for (const std::string& control_input : control_inputs)
      inner.control_inputs.push_back(TrackName(control_input));
    for (int i = 0; i < header.inputs_size(); ++i) {
      inner.bindings[TrackName(header.inputs(i).name())] = TrackName(arguments[i]);
    }
    Expand(function.nodes(), inner);

    std::unordered_map<std::string, std::string> returned;
    for (const auto& result : function.results()) {
      returned[TrackName(result.name())] = ResolveTensor(result.tensor(), inner);
    }
    TensorNames results;
    for (const auto& output : header.outputs()) {
      Check(returned.contains(output.name()), "the function '{}' does not return '{}'", name,
            output.name());
      results.push_back(TrackName(returned[output.name()]));
    }
    return results;
  }

  const schema::Graph* graph_;
  std::unordered_map<std::string_view, const schema::Function*> functions_;
  std::unordered_map<std::string_view, const schema::Function::Header*> operators_;
  UniqueNames names_{1};  ///< TensorFlow's suffixes start at 1.
  std::unordered_map<std::string, size_t> node_counts_;
  size_t name_bytes_ = 0;
  FlatGraph flat_graph_;
};

}  // namespace

FlatGraph InlineFunctions(const schema::MetaGraph& meta_graph, const schema::Signature& signature) {
  return Inliner(meta_graph).Run(signature);
}

}  // namespace catamount::tensorflow
