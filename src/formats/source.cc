#include "formats/source.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/check.h"
#include "base/dtype.h"
#include "base/option_names.h"
#include "catamount/shapes.h"
#include "formats/map_to_vector.h"

namespace catamount {
namespace {

bool Contains(const TensorNames& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

void CheckCutTensors(const Source::Topology& topology, const TensorNames& names) {
  for (const std::string& name : names) {
    const auto produces = [&](const NodeConnections& node) { return Contains(node.outputs, name); };
    const bool exists = Contains(topology.inputs, name) || topology.initializers.contains(name) ||
                        std::ranges::any_of(topology.nodes, produces);
    Check<InputError>(exists && !name.empty(), "the model has no tensor '{}' to cut at", name);
    Check<InputError>(std::ranges::count(names, name) == 1, "the tensor '{}' is named twice", name);
  }
}

const TensorNames& GetOutputNames(const Source::Topology& topology, const ImportOptions& options) {
  return options.outputs.empty() ? topology.outputs : options.outputs;
}

/// Returns the requested inputs, followed by the model's own. A cut drops the unused ones.
TensorNames GetInputNames(const Source::Topology& topology, const NodeOrder& order,
                          const ImportOptions& options) {
  const bool is_whole_model = options.inputs.empty() && options.outputs.empty();
  TensorNames names = options.inputs;
  std::set<std::string> unique_names(names.begin(), names.end());
  for (const std::string& name : topology.inputs) {
    if ((is_whole_model || order.external_inputs.contains(name)) &&
        unique_names.insert(name).second) {
      names.push_back(name);
    }
  }
  for (const auto& [name, shape] : options.shapes) {
    Check<InputError>(unique_names.contains(name), "there is no input '{}'; the inputs are: {}",
                      name, fmt::join(names, ", "));
  }
  return names;
}

/// Returns the declared type of an input. For an input that a cut creates, the type is inferred
/// from the nodes before it.
DeclaredType GetInputType(const Source& source, const std::string& name) {
  DeclaredType declared = source.GetDeclaredType(name).value_or(DeclaredType());
  if (declared.axes || Contains(source.topology().inputs, name)) return declared;
  try {
    const Graph prefix = ImportGraph(source, {.outputs = {name}}).graph;
    const TensorType& type = prefix.outputs()[0]->input(0).type();
    const auto to_axis = [](const Dim& dim) {
      return dim.is_number() ? DeclaredType::Axis(dim.number()) : dim.symbol().value_or("");
    };
    return {type.dtype, MapToVector(type.dims, to_axis)};
  } catch (const Error&) {
    return declared;  // Nodes outside the cut may be unsupported. The caller specifies the shape.
  }
}

std::string FormatAxes(const std::vector<DeclaredType::Axis>& axes) {
  std::vector<std::string> parts;
  for (const DeclaredType::Axis& axis : axes) {
    const std::string part =
        std::visit([](const auto& value) { return fmt::to_string(value); }, axis);
    parts.push_back(part.empty() ? "?" : part);
  }
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

/// Returns the types of the inputs `names`. `shapes` override the declared shapes.
std::vector<TensorType> ResolveInputTypes(const Source& source, const TensorNames& names,
                                          const std::map<std::string, Shape>& shapes,
                                          Symbols& symbols) {
  std::vector<TensorType> types(names.size());
  std::vector<DeclaredType> declared;
  std::map<std::string, Dim> named_dims;  // Binding a named dimension in one input binds it in all.
  std::optional<Dim> batch;
  for (size_t i = 0; i < names.size(); ++i) {
    declared.push_back(WithErrorContext(fmt::format("input '{}'", names[i]),
                                        [&] { return GetInputType(source, names[i]); }));
    types[i].dtype = declared[i].dtype;
    const auto& axes = declared[i].axes;
    const auto requested = shapes.find(names[i]);
    if (requested == shapes.end()) {
      Check<InputError>(axes.has_value(), "the shape of input '{}' is unknown; specify it with {}",
                        names[i], kShapesOption);
      continue;
    }
    const Shape& shape = requested->second;
    Dims& dims = types[i].dims = ToDims(shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (axis == 0 && shape[0] == kFreeBatch) {
        if (!batch) batch = symbols.CreateSymbol("batch");
        dims[0] = *batch;
      } else {
        Check<InputError>(shape[axis] >= 1, "input '{}': the shape {} has a dimension below 1",
                          names[i], ToString(shape));
      }
    }
    if (!axes) continue;
    Check<InputError>(axes->size() == shape.size(),
                      "input '{}' is {}, but the shape {} has {} axes; the inputs are: {}",
                      names[i], FormatAxes(*axes), ToString(shape), shape.size(),
                      fmt::join(names, ", "));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const auto* name = std::get_if<std::string>(&(*axes)[axis]))
        named_dims[*name] = dims[axis];
    }
  }

  for (size_t i = 0; i < names.size(); ++i) {
    const auto& axes = declared[i].axes;
    if (!axes || shapes.contains(names[i])) continue;
    Dims& dims = types[i].dims;
    for (const DeclaredType::Axis& axis : *axes) {
      const auto* name = std::get_if<std::string>(&axis);
      if (name == nullptr) {
        dims.emplace_back(std::get<int64_t>(axis));
      } else if (name->empty()) {
        dims.push_back(symbols.CreateSymbol(fmt::format("{}_{}", names[i], dims.size())));
      } else {
        if (!named_dims.contains(*name)) named_dims[*name] = symbols.CreateSymbol(*name);
        dims.push_back(named_dims[*name]);
      }
    }
  }
  return types;
}

/// Adds the input `name`, and returns the value that the layers read.
Value AddInput(const std::string& name, const TensorType& type, Builder& builder,
               ImportContext& context) {
  builder.set_name(name);
  const Value value = builder.Cast(builder.Input(name, type), WidenFloat16(type.dtype));
  context.constant_folder.half_types().SetType(
      value, type.dtype == DType::kFloat16 ? StoredType::Half::kFloat16 : StoredType::Half::kNo);
  return value;
}

/// Adds the output `name`. A float output gets the type that it has in the source model.
void AddOutput(const Source& source, const std::string& name, Value value, Builder& builder,
               ImportContext& context) {
  builder.set_name(name);
  if (IsFloat(value.dtype())) {
    const std::optional<DeclaredType> declared = source.GetDeclaredType(name);
    value = builder.Cast(
        value, declared && IsFloat(declared->dtype)
                   ? declared->dtype
                   : context.constant_folder.half_types().GetType(value).interface_dtype());
  }
  builder.Output(name, value);
}

std::vector<std::string> ListSymbolsAllowingZero(const ImportContext& context) {
  std::set<std::string> symbols;
  for (const Node* input : context.graph.inputs()) CollectSymbols(input->op(), symbols);
  std::vector<std::string> allowed;
  std::ranges::set_difference(symbols, context.constant_folder.nonzero_symbols(),
                              std::back_inserter(allowed));
  return allowed;
}

}  // namespace

NodeOrder SortSelectedNodes(const Source::Topology& topology, const ImportOptions& options) {
  return SortTopologically(topology.nodes, GetOutputNames(topology, options), options.inputs);
}

ImportedModel ImportGraph(const Source& source, const ImportOptions& options) {
  const Source::Topology& topology = source.topology();
  CheckCutTensors(topology, options.inputs);
  CheckCutTensors(topology, options.outputs);
  const TensorNames& outputs = GetOutputNames(topology, options);
  Check(!outputs.empty(), "the model has no outputs");
  const NodeOrder order = SortSelectedNodes(topology, options);
  const TensorNames names = GetInputNames(topology, order, options);
  source.CheckSupported(order, options.operators);

  ImportContext context;
  context.operators = options.operators;
  Builder builder(context.graph);
  std::vector<TensorType> types = ResolveInputTypes(source, names, options.shapes, context.symbols);
  if (options.forces_dynamic_batch) {
    const Dim batch = context.symbols.CreateSymbol("batch");
    for (TensorType& type : types) {
      if (type.rank() > 0) type.dims[0] = batch;
    }
  }
  std::map<std::string, Value> inputs;
  for (size_t i = 0; i < names.size(); ++i) {
    inputs[names[i]] = WithErrorContext(fmt::format("input '{}'", names[i]), [&] {
      return AddInput(names[i], types[i], builder, context);
    });
  }
  const std::vector<Value> results = source.Lower(order, inputs, outputs, context);
  for (size_t i = 0; i < outputs.size(); ++i) {
    AddOutput(source, outputs[i], results[i], builder, context);
  }
  context.constant_folder.Finish();
  std::vector<std::string> symbols = ListSymbolsAllowingZero(context);
  return {.graph = std::move(context.graph), .symbols_allowing_zero = std::move(symbols)};
}

bool HasStaticBatchSize(const Source& source) {
  return std::ranges::any_of(source.topology().inputs, [&](const std::string& name) {
    try {
      const auto axes = source.GetDeclaredType(name).value_or(DeclaredType()).axes;
      return axes && !axes->empty() && std::holds_alternative<int64_t>(axes->front());
    } catch (const ModelError&) {
      return false;  // An input outside the cut may have any type.
    }
  });
}

void FailUnsupported(const std::map<std::string, int>& counts) {
  std::vector<std::string> entries;
  entries.reserve(counts.size());
  for (const auto& [type, count] : counts) entries.push_back(fmt::format("{} ({})", type, count));
  constexpr FrontEndText kRemedy{
      .cpp = "implement them in CompileOptions::operators",
      .cli = "implement them as custom operators in Python or C++",
      .python = "implement them with operators= (or for ONNX, fallback='onnxruntime')"};
  Fail("unsupported operators: {}; {}, or cut the graph before them with {}",
       fmt::join(entries, ", "), kRemedy, kOutputsOption);
}

}  // namespace catamount
