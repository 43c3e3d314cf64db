// Control flow operators: If and Loop.
#include <algorithm>
#include <limits>
#include <span>

#include "base/limits.h"
#include "formats/lowering.h"
#include "formats/map_to_vector.h"
#include "formats/onnx/scope.h"

namespace catamount::onnx {
namespace {

using Branch = std::shared_ptr<const Body>;

/// Returns the single element of `value` if it is a constant.
std::optional<int64_t> FindConstantInt(ConstantFolder& constant_folder, Value value) {
  const Tensor* constant = constant_folder.FindConstant(value);
  if (constant == nullptr || constant->size() != 1) return std::nullopt;
  return constant->ConvertedTo(DType::kInt64).values<int64_t>()[0];
}

/// Adds `owner`, an If or a Loop, and passes it the `outer` symbols that its subgraphs use.
template <class O>
std::vector<Value> AddControlFlowNode(O owner, std::vector<Value> operands, GraphSymbols& outer,
                                      Builder& builder) {
  outer.Update(builder.graph());
  std::set<std::string> used;
  for (const Graph* subgraph : GetSubgraphs(owner)) used.merge(subgraph->GetSymbols());
  for (const std::string& name : used) {
    if (!outer.used.contains(name)) continue;
    const Bindings& defined = outer.defined;
    owner.symbols.push_back(name);
    owner.values.push_back(defined.contains(name) ? defined.at(name) : Dim::Symbol(name, 0));
  }
  return GetResults(builder.AddNode(std::move(owner), std::move(operands)));
}

/// Makes each dimension of `type` that differs in `next` a new symbol. Returns whether any did.
bool RelaxDimensions(TensorType& type, const TensorType& next, std::set<std::string>& relaxed,
                     Symbols& symbols) {
  WithErrorContext("a loop-carried tensor", [&] { CheckRank(next, type.rank()); });
  bool changed = false;
  for (int axis = 0; axis < type.rank(); ++axis) {
    Dim& dim = type.dims[axis];
    if (dim == next.dims[axis] || relaxed.contains(dim.symbol().value_or(""))) continue;
    dim = Dim::Symbol(*relaxed.insert(symbols.CreateName("carried")).first, 0);
    changed = true;
  }
  return changed;
}

}  // namespace

std::vector<Value> Scope::LowerIf(NodeContext& node, Builder& builder) {
  const Body& then_body = *node.GetAttribute<Branch>("then_branch");
  const Body& else_body = *node.GetAttribute<Branch>("else_branch");
  const Value condition = node.GetInput(0);
  if (const auto known = FindConstantInt(*constant_folder_, condition)) {
    return Scope(*this, *known != 0 ? then_body : else_body).LowerBody();
  }

  std::set<std::string> captures = then_body.captures;
  captures.insert(else_body.captures.begin(), else_body.captures.end());
  std::vector<Value> operands;
  op::If if_op{.then_branch = LowerSubgraph(then_body, {}, captures, operands),
               .else_branch = LowerSubgraph(else_body, {}, captures, operands),
               .prefix = context_->symbols.CreateName("if")};
  operands.insert(operands.begin(), condition);
  return AddControlFlowNode(std::move(if_op), std::move(operands), constant_folder_->symbols(),
                            builder);
}

std::vector<Value> Scope::LowerLoop(NodeContext& node, Builder& builder) {
  const Body& body = *node.GetAttribute<Branch>("body");
  Check(body.inputs.size() >= 2 && body.outputs.size() + 1 >= body.inputs.size(),
        "a body with {} inputs cannot have {} outputs", body.inputs.size(), body.outputs.size());
  const auto unbounded = Tensor::Of<int64_t>({}, {std::numeric_limits<int64_t>::max()});
  std::vector<Value> operands = {
      node.HasInput(0) ? builder.Reshape(node.GetInput(0), {}) : builder.Constant(unbounded),
      node.HasInput(1) ? builder.Reshape(node.GetInput(1), {}) : builder.Scalar(1, DType::kBool)};
  for (size_t i = 2; i < body.inputs.size(); ++i) operands.push_back(node.GetInput(i));
  // As in ONNX Runtime, the body's condition applies even if the Loop has no condition input.
  if (auto unrolled = Unroll(body, operands, builder)) return *std::move(unrolled);

  // Iterates to a fixed point: a loop-carried dimension is constant until the body changes it.
  std::vector<TensorType> types = MapToVector(operands, &Value::type);
  op::Loop loop{.carried = static_cast<int>(operands.size()) - 2,
                .prefix = context_->symbols.CreateName("loop")};
  std::vector<Value> captured;
  std::set<std::string> relaxed;
  for (bool changed = true; changed;) {
    loop.body = LowerSubgraph(body, types, body.captures, captured);
    changed = false;
    for (size_t i = 2; i < types.size(); ++i) {
      const TensorType& next = loop.body->outputs()[i - 1]->input(0).type();
      changed = RelaxDimensions(types[i], next, relaxed, context_->symbols) || changed;
    }
  }
  operands.insert(operands.end(), captured.begin(), captured.end());
  return AddControlFlowNode(std::move(loop), std::move(operands), constant_folder_->symbols(),
                            builder);
}

std::optional<std::vector<Value>> Scope::Unroll(const Body& body, std::vector<Value> inputs,
                                                Builder& builder) {
  const std::optional<int64_t> trip_count = FindConstantInt(*constant_folder_, inputs[0]);
  const int64_t max_trip_count =
      std::min<int64_t>(kMaxUnrolledOperations / (std::ssize(body.operations) + 1),
                        static_cast<int64_t>(kMaxExpandedBytes / 4 / (body.bytes + 1)));
  if (!trip_count || *trip_count < 1 || *trip_count > max_trip_count ||
      graph_->nodes().size() > kMaxNodesToUnrollInto) {
    return std::nullopt;
  }
  const size_t state_count = inputs.size() - 1;  // The condition and the loop-carried values.
  std::vector<std::vector<Value>> scan_outputs(body.outputs.size() - state_count);
  for (int64_t iteration = 0; iteration < *trip_count; ++iteration) {
    if (FindConstantInt(*constant_folder_, inputs[1]) != 1) return std::nullopt;
    inputs[0] = MakeScalar(builder, iteration);
    Scope inner(*this, body);
    for (size_t i = 0; i < inputs.size(); ++i) inner.Define(body.inputs[i], inputs[i]);
    const std::vector<Value> outputs = inner.LowerBody();
    std::copy_n(outputs.begin(), state_count, inputs.begin() + 1);
    for (size_t i = 0; i < scan_outputs.size(); ++i) {
      scan_outputs[i].push_back(InsertAxis(builder, outputs[state_count + i], 0));
    }
  }
  std::vector<Value> results(inputs.begin() + 2, inputs.end());
  for (const std::vector<Value>& parts : scan_outputs)
    results.push_back(builder.Add(op::Concat{0}, parts));
  return results;
}

std::shared_ptr<const Graph> Scope::LowerSubgraph(const Body& body,
                                                  std::span<const TensorType> inputs,
                                                  const std::set<std::string>& captures,
                                                  std::vector<Value>& captured) {
  const auto graph = std::make_shared<Graph>();
  ConstantFolder constant_folder(*graph, *constant_folder_);
  Builder builder = Builder::ForImport(*graph);
  // Holds the captures outside the body's scope, so that the body's names shadow them.
  const Body empty_body;
  Scope capture_scope(*this, empty_body);
  capture_scope.graph_ = graph.get();
  capture_scope.constant_folder_ = &constant_folder;
  capture_scope.outer_ = nullptr;
  Scope inner(capture_scope, body);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inner.Define(body.inputs[i], builder.Input(body.inputs[i], inputs[i]));
  }
  captured.clear();
  for (const std::string& name : captures) {
    std::optional<Value>& inside = capture_scope.values_[name];
    const std::optional<Value> outside = FindOptional(name);
    if (!outside) continue;
    builder.set_name(name);
    const auto* constant = outside->As<op::Constant>();
    inside =
        constant != nullptr ? builder.Add(*constant) : constant_folder_->Rebuild(*outside, builder);
    if (!inside) {
      inside = builder.Input(name, outside->type());
      captured.push_back(*outside);
    }
    constant_folder.half_types().SetType(*inside,
                                         constant_folder_->half_types().GetType(*outside).half);
  }

  std::vector<Value> outputs = inner.LowerBody();
  // A loop's condition may have shape [1].
  if (!inputs.empty()) outputs[0] = builder.Reshape(outputs[0], {});
  for (size_t i = 0; i < outputs.size(); ++i) builder.Output(body.outputs[i], outputs[i]);
  context_->expansion.AddNodes(graph->nodes().size());
  constant_folder.Finish();
  return graph;
}

}  // namespace catamount::onnx
