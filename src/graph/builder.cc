#include "graph/builder.h"

#include <algorithm>

namespace catamount {

Builder Builder::ForImport(Graph& graph) {
  Builder builder(graph);
  builder.converts_floats_ = true;
  return builder;
}

bool Builder::NeedsFloatConversion(const std::vector<Value>& inputs) const {
  return converts_floats_ && std::ranges::count(inputs, DType::kFloat64, &Value::dtype) > 0;
}

const Node& Builder::AddNode(Op op, std::vector<Value> inputs) {
  // The operands of these operators have independent types.
  const bool keeps_types = HoldsAny<op::If, op::Loop, op::Custom>(op);
  if (!keeps_types && NeedsFloatConversion(inputs)) {
    const DType common_dtype = SupportsFloat64(op) ? DType::kFloat64 : DType::kFloat32;
    for (Value& input : inputs) {
      if (IsFloat(input.dtype())) input = Cast(input, common_dtype);
    }
  }
  return graph_->Insert(position_, name_, std::move(op), std::move(inputs));
}

Value Builder::Add(Op op, std::vector<Value> inputs) {
  const bool computes_in_float32 = NeedsFloatConversion(inputs) && !SupportsFloat64(op);
  const Value result = AddNode(std::move(op), std::move(inputs)).result();
  return computes_in_float32 && IsFloat(result.dtype()) ? Cast(result, DType::kFloat64) : result;
}

Value Builder::Input(std::string name, TensorType type) {
  return graph_->Insert(position_, std::move(name), op::Input{std::move(type)}, {}).result();
}

void Builder::Output(std::string name, Value value) {
  graph_->Insert(position_, std::move(name), op::Output{}, {value});
}

Value Builder::Scalar(double value, DType dtype) {
  return Constant(Tensor::Of<double>({}, {value}).ConvertedTo(dtype));
}

Value Builder::Binary(op::Binary::Kind kind, Value a, Value b) {
  return Add(op::Binary{kind}, {ExpandToRank(a, b.rank()), ExpandToRank(b, a.rank())});
}

Value Builder::Binary(op::Binary::Kind kind, Value a, double b) {
  const Tensor number = Tensor::Of<double>(Shape(a.rank(), 1), {b}).ConvertedTo(a.dtype());
  return Binary(kind, a, Constant(number));
}

Value Builder::Select(Value condition, Value a, Value b) {
  const int rank = std::max({condition.rank(), a.rank(), b.rank()});
  return Add(op::Select{},
             {ExpandToRank(condition, rank), ExpandToRank(a, rank), ExpandToRank(b, rank)});
}

Value Builder::Cast(Value x, DType to) { return x.dtype() == to ? x : Add(op::Cast{to}, {x}); }

Value Builder::Reshape(Value x, Dims dims) {
  return x.dims() == dims ? x : Add(op::Reshape{std::move(dims)}, {x});
}

Value Builder::ExpandToRank(Value x, int rank) {
  Dims dims = x.dims();
  dims.insert(dims.begin(), std::max(rank - x.rank(), 0), Dim(1));
  return Reshape(x, std::move(dims));
}

Value Builder::Transpose(Value x, Axes order) {
  op::Transpose transpose{std::move(order)};
  if (transpose.order == op::Transpose::MoveAxesLast({}, x.rank()).order) return x;
  return Add(std::move(transpose), {x});
}

Value Builder::Slice(Value x, int axis, Dim start, Dim count, int64_t step) {
  CheckAxis(axis, x.type());
  if (start == 0 && step == 1 && count == x.dims()[axis]) return x;
  return Add(op::Slice{axis, std::move(start), std::move(count), step}, {x});
}

Value Builder::ToChannelsLast(Value x) {
  CheckAxis(1, x.type());
  return Transpose(x, op::Transpose::MoveAxesLast({1}, x.rank()).order);
}

Value Builder::ToChannelsFirst(Value x) {
  CheckAxis(1, x.type());
  return Transpose(x, op::Transpose::MoveAxesLast({1}, x.rank()).GetInverse().order);
}

}  // namespace catamount
