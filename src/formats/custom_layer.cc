#include "formats/custom_layer.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/check.h"
#include "base/numeric.h"
#include "formats/lowering.h"
#include "formats/map_to_vector.h"
#include "graph/custom_operators.h"

namespace catamount {
namespace {

/// The operator's output types for one binding of the symbols.
struct ShapeProbe {
  Bindings bindings;
  std::vector<OutputType> outputs;
};

/// Returns three bindings of the symbols in `operands`, in which no two symbols are correlated.
/// Batch sizes and counts are small. Other sizes are multiples of 32, which strides divide evenly.
std::vector<ShapeProbe> PlanProbes(const std::vector<Value>& operands, const Graph& graph,
                                   ConstantFolder& constant_folder) {
  std::set<std::string> names;
  for (const Value operand : operands) {
    for (const Dim& dim : operand.dims()) dim.CollectSymbols(names);
    if (const KnownTensor* known = constant_folder.Find(operand)) {
      for (const auto& [offset, size] : known->symbolic) size.numerator.CollectSymbols(names);
    }
  }
  std::set<std::string> spatial;
  for (const Node* input : graph.inputs()) {
    const Dims& dims = input->types()[0].dims;
    for (size_t axis = 1; axis < dims.size(); ++axis) dims[axis].CollectSymbols(spatial);
  }
  std::array<int64_t, 3> steps = {0, 1, 3};
  std::vector<ShapeProbe> probes(names.empty() ? 1 : steps.size());
  int64_t multiple = 4;  // Varies, so that no probe is another with two axes swapped.
  for (const std::string& name : names) {
    for (size_t i = 0; i < probes.size(); ++i) {
      probes[i].bindings[name] = spatial.contains(name) ? 32 * (multiple + steps[i]) : 2 + steps[i];
    }
    if (spatial.contains(name)) multiple = multiple == 6 ? 4 : multiple + 1;
    std::ranges::next_permutation(steps);
  }
  return probes;
}

/// Returns the folded value of `operand` if there is one. Otherwise returns zeros or, if `noisy`,
/// floats in [0, 1], which still truncate to a valid index.
Tensor MakeProbeInput(Value operand, const Bindings& bindings, bool noisy,
                      ConstantFolder& constant_folder) {
  const Shape shape = ToShape(Substitute(operand.dims(), bindings));
  if (const KnownTensor* known = constant_folder.Find(operand)) {
    if (known->symbolic.empty()) return known->numbers;
    if (const std::optional<Dims> sizes = known->ToDims()) {
      return Tensor::Of(shape, ToShape(Substitute(*sizes, bindings))).ConvertedTo(operand.dtype());
    }
  }
  if (!noisy || !IsFloat(operand.dtype())) return Tensor::Zeros(operand.dtype(), shape);
  Tensor noise = MakeRandomTensor(DType::kFloat32, shape, 0, 0.25F);
  for (float& element : noise.values<float>()) element += 0.5F;
  return noise.ConvertedTo(operand.dtype());
}

std::vector<OutputType> RunProbe(const op::Custom& custom, const std::vector<Value>& operands,
                                 const Bindings& bindings, bool noisy,
                                 ConstantFolder& constant_folder) {
  const auto make_input = [&](Value x) {
    return MakeProbeInput(x, bindings, noisy, constant_folder);
  };
  const std::vector<Tensor> inputs = MapToVector(operands, make_input);
  return MapToVector((*custom.function)(inputs),
                     [](const Tensor& y) { return OutputType{y.shape(), y.dtype()}; });
}

std::vector<OutputType> CallShapeFunction(const Operator& implementation, const CustomNode& node,
                                          const Bindings& bindings) {
  const auto get_shape = [&](const std::optional<Value>& input) {
    return input ? ToShape(Substitute(input->dims(), bindings)) : Shape{0};
  };
  const std::vector<Shape> shapes = MapToVector(node.inputs, get_shape);
  return implementation.shapes(shapes, node.layer);
}

/// Fits dimension `axis` of `output` across all `probes`: a constant, or a positive integer times
/// the product of adjacent dimensions of an operand, plus a constant.
std::optional<Dim> FitDimension(const std::vector<ShapeProbe>& probes, size_t output, size_t axis,
                                const std::vector<Value>& operands) {
  const auto length = [&](const ShapeProbe& probe) { return probe.outputs[output].shape[axis]; };
  const auto fits = [&](const Dim& candidate) {
    return std::ranges::all_of(probes, [&](const ShapeProbe& probe) {
      return length(probe) >= 0 && candidate.Substitute(probe.bindings) == length(probe);
    });
  };
  if (fits(length(probes[0]))) return length(probes[0]);
  for (const Value operand : operands) {
    const std::span dims(operand.dims());
    for (size_t count = 1; count <= dims.size(); ++count) {
      for (size_t first = 0; first + count <= dims.size(); ++first) {
        const Dim size = ComputeProduct(dims.subspan(first, count));
        const auto size_in = [&](const ShapeProbe& at) {
          return size.Substitute(at.bindings).number();
        };
        const int64_t start = size_in(probes[0]);
        const auto other = std::ranges::find_if(
            probes, [&](const ShapeProbe& at) { return size_in(at) != start; });
        if (other == probes.end() || length(probes[0]) < 0 || length(*other) < 0) continue;
        const int64_t factor = (length(*other) - length(probes[0])) / (size_in(*other) - start);
        Dim candidate = (size - start) * factor + length(probes[0]);
        if (factor > 0 && fits(candidate)) return candidate;
      }
    }
  }
  return std::nullopt;
}

/// Sets `custom.results`, with a new symbol for each dimension that FitDimension cannot express.
void InferResultTypes(const std::vector<ShapeProbe>& probes, const std::vector<Value>& operands,
                      Symbols& symbols, op::Custom& custom) {
  const auto are_compatible = [](const OutputType& a, const OutputType& b) {
    return a.dtype == b.dtype && a.shape.size() == b.shape.size();
  };
  for (const ShapeProbe& probe : probes) {
    Check(std::ranges::equal(probe.outputs, probes[0].outputs, are_compatible),
          "the number, types or ranks of the operator's outputs change with its inputs");
  }
  // NumPy promotes float32 readily, so a float64 result counts only with a float64 operand.
  const bool has_float64 = std::ranges::count(operands, DType::kFloat64, &Value::dtype) > 0;
  for (const auto& [shape, dtype] : probes[0].outputs) {
    const bool keeps_float64 = has_float64 && dtype == DType::kFloat64;
    TensorType type{IsFloat(dtype) && !keeps_float64 ? DType::kFloat32 : dtype};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<Dim> dim = FitDimension(probes, custom.results.size(), axis, operands);
      if (!dim) custom.defined_symbols.push_back(symbols.CreateName(custom.type));
      type.dims.push_back(dim ? *dim : Dim::Symbol(custom.defined_symbols.back(), 0));
    }
    custom.results.push_back(std::move(type));
  }
}

}  // namespace

std::vector<Value> LowerCustom(const CustomNode& node, const Operator& implementation, Graph& graph,
                               ConstantFolder& constant_folder, Symbols& symbols) {
  op::Custom custom = ToCustomOp(node.layer);
  std::vector<Value> operands;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (const std::optional<Value>& input = node.inputs[i]) {
      operands.push_back(*input);
    } else {
      custom.omitted_inputs.push_back(i);
    }
  }
  AttachImplementation(custom, node.layer.name, implementation);

  if (node.declared_types && !implementation.shapes) {
    custom.results = *node.declared_types;
  } else {
    std::vector<ShapeProbe> probes = PlanProbes(operands, graph, constant_folder);
    for (auto& [bindings, outputs] : probes) {
      outputs = implementation.shapes
                    ? CallShapeFunction(implementation, node, bindings)
                    : RunProbe(custom, operands, bindings, false, constant_folder);
    }
    if (!implementation.shapes) {
      // A second probe with other data reveals the data-dependent dimensions.
      const Bindings bindings = probes[0].bindings;
      probes.push_back({bindings, RunProbe(custom, operands, bindings, true, constant_folder)});
    }
    InferResultTypes(probes, operands, symbols, custom);
  }
  Check(custom.results.size() >= node.output_count,
        "the operator returns {} outputs, but the layer has {}", custom.results.size(),
        node.output_count);

  return GetResults(graph.Append(node.layer.name, std::move(custom), std::move(operands)));
}

}  // namespace catamount
