// Operators that create a tensor from attributes, variables or shapes, and identity operators.
#include "formats/layers/indexing.h"
#include "formats/layers/layout.h"
#include "formats/lowering.h"
#include "formats/tensorflow/ops/lowerings.h"
#include "formats/tensorflow/stored_tensor.h"

namespace catamount::tensorflow::lower {
namespace {

Value BuildShapeTensor(NodeContext& node, Builder& b, const Dims& dims) {
  return b.Cast(b.Add(op::Sizes{dims}), node.GetType("out_type", DType::kInt32).dtype);
}

}  // namespace

Value Const(NodeContext& node, Builder& b) {
  const auto* stored = node.GetAttribute<const schema::Tensor*>("value");
  auto& constants = node.state().constants;
  if (!constants.contains(stored)) constants.emplace(stored, BuildTensor(b, *stored));
  return constants.at(stored);
}

// A resource handle is lowered to its variable's value, which no supported operator modifies.
Value Variable(NodeContext& node, Builder& b) {
  node.IgnoreAttributes({"shape", "container", "shared_name", "debug_name", "allowed_devices"});
  return b.Constant(node.state().variables->Load(node.name()));
}

Value Identity(NodeContext& node, Builder& /*b*/) {
  node.IgnoreAttribute("shape");    // On PlaceholderWithDefault and EnsureShape.
  node.IgnoreAttribute("message");  // On CheckNumerics and PreventGradient.
  return node.SetOutputs(node.GetInputs());
}

Value Fill(NodeContext& node, Builder& b) {
  const Dims dims = node.GetInputDims(0);
  return layers::BroadcastToDims(b, b.Reshape(node.GetInput(1), Dims(dims.size(), 1)), dims);
}

Value FillLike(NodeContext& node, Builder& b, int number) {
  const Value x = node.GetInput(0);
  return MakeFull(b, number, x.dims(), x.dtype());
}

Value Range(NodeContext& node, Builder& b) {
  return layers::Range(b, node.constant_folder(), node.GetInput(0), node.GetInput(1),
                       node.GetInput(2));
}

Value Shapes(NodeContext& node, Builder& b) {
  std::vector<Value> shapes = node.GetInputs();
  for (Value& x : shapes) x = BuildShapeTensor(node, b, x.dims());
  return node.SetOutputs(shapes);
}

Value Size(NodeContext& node, Builder& b) {
  return b.Reshape(BuildShapeTensor(node, b, {ComputeProduct(node.GetInput(0).dims())}), {});
}

Value Rank(NodeContext& node, Builder& b) {
  return b.Scalar(node.GetInput(0).rank(), DType::kInt32);
}

}  // namespace catamount::tensorflow::lower
