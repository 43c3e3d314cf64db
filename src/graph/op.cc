#include "graph/op.h"

#include <fmt/ranges.h>

#include <utility>

#include "base/check.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "graph/graph.h"

namespace catamount {
namespace {

constexpr int kVariadic = -1;

template <class O>
constexpr int GetOperandCount() {
  if constexpr (requires(O op) { op.Infer(); }) return 0;
  if constexpr (requires(O op, TensorType t) { op.Infer(t); }) return 1;
  if constexpr (requires(O op, TensorType t) { op.Infer(t, t); }) return 2;
  if constexpr (requires(O op, TensorType t) { op.Infer(t, t, t); }) return 3;
  return kVariadic;
}

/// Calls `function` with `operands` as separate arguments, or as one span if `O` is variadic.
template <class O, class T, class Function>
auto CallWithOperands(std::span<const T> operands, const Function& function) {
  constexpr int kCount = GetOperandCount<O>();
  if constexpr (kCount == kVariadic) {
    return function(operands);
  } else {
    Check(operands.size() == kCount, "expected {} operands, but got {}", kCount, operands.size());
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return function(operands[kIndex]...);
    }(std::make_index_sequence<kCount>());
  }
}

template <class T, class Visit>
void ForEachDim(T& value, const Visit& visit) {
  if constexpr (std::is_same_v<std::remove_const_t<T>, Dim>) {
    visit(value);
  } else if constexpr (HasFields<T>) {
    ForEachField(value, [&](std::string_view, auto& field) { ForEachDim(field, visit); });
  } else if constexpr (IsVector<T>) {
    for (auto& element : value) ForEachDim(element, visit);
  }
}

template <class AnyOp, class Visit>
void ForEachSubgraph(AnyOp& op, const Visit& visit) {
  if (auto* conditional = std::get_if<op::If>(&op)) {
    visit(conditional->then_branch);
    visit(conditional->else_branch);
  }
  if (auto* loop = std::get_if<op::Loop>(&op)) visit(loop->body);
}

template <class T>
std::string FormatValue(const T& value);

template <HasFields T>
std::string FormatFields(const T& object) {
  std::vector<std::string> fields;
  ForEachField(object, [&](std::string_view name, const auto& field) {
    fields.push_back(fmt::format("{}={}", name, FormatValue(field)));
  });
  return fmt::format("{}", fmt::join(fields, " "));
}

template <class T>
std::string FormatValue(const T& value) {
  if constexpr (std::is_same_v<T, TensorType>) {
    return ToString(value);
  } else if constexpr (std::is_same_v<T, Blob>) {
    return fmt::format("<{} bytes>", value.size());
  } else if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) {
    return "<graph>";
  } else if constexpr (HasFields<T>) {
    return fmt::format("({})", FormatFields(value));
  } else if constexpr (IsVector<T>) {
    std::vector<std::string> elements(value.size());
    std::ranges::transform(value, elements.begin(), FormatValue<typename T::value_type>);
    return fmt::format("[{}]", fmt::join(elements, ", "));
  } else if constexpr (NamedEnum<T>) {
    return std::string(GetName(value));
  } else {
    return fmt::format("{}", value);
  }
}

/// Whether the reference implementation allocates its own data-dependent results.
bool HasDataDependentShape(const Op& op) {
  return HoldsAny<op::NonZero, op::Length, op::If, op::Loop, op::Custom>(op);
}

/// float16 exists only at the graph's inputs and outputs; arithmetic on it is done in float32.
void CheckOperandDType(const Op& op, DType dtype) {
  const bool is_unsupported = (dtype == DType::kFloat16 && !HoldsAny<op::Cast, op::Output>(op)) ||
                              (dtype == DType::kFloat64 && !SupportsFloat64(op));
  if (is_unsupported) Fail("{} operands are not supported", ToString(dtype));
}

void CheckLimits(const TensorType& type) {
  Shape known;
  for (const Dim& dim : type.dims) known.push_back(dim.is_number() ? dim.number() : 1);
  CountElements(known);
}

}  // namespace

Op::Op() = default;
Op::Op(const Op& other) = default;
Op::Op(Op&& other) noexcept = default;
Op& Op::operator=(const Op& other) = default;
Op& Op::operator=(Op&& other) noexcept = default;
Op::~Op() = default;

std::optional<Op> Op::FromName(std::string_view name) {
  std::optional<Op> op;
  [&]<class... O>(std::type_identity<std::variant<O...>>) {
    ((name == O::kName ? void(op.emplace().emplace<O>()) : void()), ...);
  }(std::type_identity<OpVariant>());
  return op;
}

std::string_view GetName(const Op& op) {
  return std::visit([]<class O>(const O&) { return O::kName; }, op);
}

std::string FormatAttributes(const Op& op) {
  return std::visit([](const auto& typed) { return FormatFields(typed); }, op);
}

bool SupportsFloat64(const Op& op) {
  return HoldsAny<op::Output, op::Unary, op::Clamp, op::Binary, op::Select, op::Cast, op::Reshape,
                  op::Transpose, op::Broadcast, op::Slice, op::Concat, op::Gather,
                  op::GatherElements, op::Scatter, op::Pad, op::MatMul, op::Resize, op::Reduce,
                  op::ArgReduce, op::Softmax, op::TopK, op::CumSum, op::NonZero, op::If, op::Loop,
                  op::Custom>(op);
}

std::vector<TensorType> Infer(const Op& op, std::span<const TensorType> operands) {
  for (const TensorType& operand : operands) CheckOperandDType(op, operand.dtype);
  const auto infer = [&]<class O>(const O& typed) -> std::vector<TensorType> {
    return {
        CallWithOperands<O>(operands, [&](const auto&... types) { return typed.Infer(types...); })};
  };
  std::vector<TensorType> results = std::visit(infer, op);
  for (const TensorType& type : results) CheckLimits(type);
  return results;
}

std::vector<Tensor> Evaluate(const Op& op, const std::vector<Tensor>& operands) {
  std::vector<TensorType> types(operands.size());
  std::ranges::transform(operands, types.begin(), GetTensorType);
  std::vector<Tensor> results;
  bool has_work = false;
  for (const TensorType& type : Infer(op, types)) {
    const bool is_data_dependent = !IsStatic(type.dims) && HasDataDependentShape(op);
    results.push_back(is_data_dependent ? Tensor() : Tensor(type.dtype, ToShape(type.dims)));
    has_work = has_work || is_data_dependent || results.back().size() > 0;
  }
  // Skip empty results: some loops would still iterate over their other axes, which may be long.
  if (!has_work && !std::holds_alternative<op::Custom>(op)) return results;
  const auto evaluate = [&]<class O>(const O& typed) {
    CallWithOperands<O>(std::span(operands), [&](const auto&... tensors) {
      if constexpr (requires { typed.Reference(tensors..., results); }) {
        typed.Reference(tensors..., results);
      } else if constexpr (requires { &O::Reference; }) {
        typed.Reference(tensors..., results[0]);
      } else {
        Fail<Error>("the operator '{}' has no reference implementation", O::kName);
      }
    });
  };
  std::visit(evaluate, op);
  return results;
}

Op Substitute(Op op, const Bindings& bindings) {
  const auto bind = [&](Dim& dim) { dim = dim.Substitute(bindings); };
  std::visit([&](auto& typed) { ForEachDim(typed, bind); }, op);
  return op;
}

void CollectSymbols(const Op& op, std::set<std::string>& names) {
  const auto collect = [&](const Dim& dim) { dim.CollectSymbols(names); };
  std::visit([&](const auto& typed) { ForEachDim(typed, collect); }, op);
}

std::vector<const Graph*> GetSubgraphs(const Op& op) {
  std::vector<const Graph*> graphs;
  ForEachSubgraph(op, [&](const auto& graph) { graphs.push_back(graph.get()); });
  return graphs;
}

Op TransformSubgraphs(Op op, const std::function<Graph(const Graph&)>& transform) {
  ForEachSubgraph(op,
                  [&](auto& graph) { graph = std::make_shared<const Graph>(transform(*graph)); });
  return op;
}

}  // namespace catamount
