#include "formats/onnx/node_context.h"

#include <utility>

#include "base/check.h"
#include "formats/layers/indexing.h"

namespace catamount::onnx {
namespace {

/// Traces element `index` of `list` back through casts, reshapes and concats to a folded value.
std::optional<Dim> FindKnownElement(ConstantFolder& constant_folder, Value list, int64_t index) {
  while (!constant_folder.IsFixed(list)) {
    const bool widens = list.As<op::Cast>() != nullptr && list.dtype() == DType::kInt64;
    if (widens || list.As<op::Reshape>() != nullptr) {
      list = list.input(0);
    } else if (list.As<op::Concat>() != nullptr && list.rank() == 1 && IsStatic(list.dims())) {
      auto part = list.node().inputs().begin();
      for (; index >= part->dims()[0].number(); ++part) index -= part->dims()[0].number();
      list = *part;
    } else {
      return std::nullopt;
    }
  }
  const KnownTensor* known = constant_folder.Find(list);
  const std::optional<Dims> elements = known != nullptr ? known->ToDims() : std::nullopt;
  return elements ? std::optional((*elements)[index]) : std::nullopt;
}

}  // namespace

NodeContext::NodeContext(const Operation& operation, OptionalValues inputs, int64_t opset,
                         std::string_view producer, ConstantFolder& constant_folder,
                         Symbols& symbols)
    : NodeContextBase(operation.inputs, std::move(inputs), operation.outputs.size(),
                      constant_folder, symbols),
      opset_(opset),
      producer_(producer) {
  for (const auto& [name, attribute] : operation.attributes) {
    // ONNX reserves the "__" prefix for tool metadata.
    if (!name.starts_with("__")) AddAttribute(name, attribute);
  }
}

Dim NodeContext::DefineSize(Builder& b, Value x) const {
  const op::Length length{symbols().CreateName("size")};
  return b.Add(length, {b.Cast(b.Reshape(x, {}), DType::kInt64)}).dims()[0];
}

Dims NodeContext::GetInputCounts(Builder& b, size_t i, const std::function<Value(Value)>& resolve) {
  return ReadSizes(b, i, resolve, [&](Value x) { return DefineSize(b, x); });
}

Dim NodeContext::GetInputCount(Builder& b, size_t i) {
  const Dims counts = GetInputCounts(b, i);
  Check(counts.size() == 1, "{} must be one number, but has {}", DescribeInput(i), counts.size());
  return counts[0];
}

Dims NodeContext::GetInputOffsets(Builder& b, size_t i) {
  using enum op::Binary::Kind;
  return ReadSizes(b, i, std::identity(), [&](Value x) {
    const Value clamped =
        b.Binary(kMin, b.Binary(kMax, x, -layers::kMaxSliceBound), layers::kMaxSliceBound);
    const Dim positive = DefineSize(b, b.Binary(kMax, clamped, 0));
    return positive - DefineSize(b, b.Binary(kMax, b.Binary(kMul, clamped, -1), 0));
  });
}

Dims NodeContext::ReadSizes(Builder& b, size_t i, const std::function<Value(Value)>& resolve,
                            const std::function<Dim(Value)>& define) {
  constexpr int64_t kMaxCount = 1 << 10;
  const Value list = GetInput(i);
  if (constant_folder().IsFixed(list)) return GetInputDims(i);
  const Dim count = ComputeProduct(list.dims());
  Check(count.is_number() && count.number() <= kMaxCount,
        "{}: it depends on the data, so it must have a fixed length of at most {}, but is {}",
        DescribeInput(i), kMaxCount, ToString(list.type()));
  const Value resolved = resolve(b.Cast(b.Reshape(list, {count}), DType::kInt64));
  Dims sizes;
  for (int64_t index = 0; index < count.number(); ++index) {
    const std::optional<Dim> known = FindKnownElement(constant_folder(), list, index);
    sizes.push_back(known ? *known : define(b.Slice(resolved, 0, index, 1)));
  }
  return sizes;
}

Dims NodeContext::GetList(std::string_view name, size_t i) {
  return HasInput(i) ? GetInputDims(i) : ToDims(GetInts(name));
}

}  // namespace catamount::onnx
