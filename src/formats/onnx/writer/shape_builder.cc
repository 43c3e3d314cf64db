#include "formats/onnx/writer/shape_builder.h"

#include <algorithm>

#include "base/check.h"

namespace catamount::onnx::writer {

void ShapeBuilder::BindSymbols(const std::string& tensor, const Dims& dims) {
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    const auto symbol = dims[axis].symbol();
    if (!symbol || known_.contains(*symbol)) continue;
    known_[*symbol] = builder_->Add(
        "Gather", {builder_->Add("Shape", {tensor}), builder_->AddInts("axis", {axis})});
  }
}

std::string ShapeBuilder::Emit(const Dim::Atom& atom) {
  if (const auto found = known_.find(atom.text); found != known_.end()) return found->second;
  Check(atom.kind != Dim::Atom::Kind::kSymbol, "no tensor's shape defines the symbol '{}'",
        atom.text);
  std::string left = Emit(atom.left);
  const std::string right = Emit(atom.right);
  if (atom.kind == Dim::Atom::Kind::kMax) {
    return known_[atom.text] = builder_->Add("Max", {left, right});
  }
  // Div rounds toward zero.
  if (atom.left.GetLowerBound() < 0 || atom.right.GetLowerBound() < 0) {
    left = builder_->Add("Sub", {left, builder_->Add("Mod", {left, right})});
  }
  return known_[atom.text] = builder_->Add("Div", {left, right});
}

std::string ShapeBuilder::Emit(const Dim& dim) {
  if (dim.is_number()) return builder_->AddInts("size", {dim.number()});
  const std::string text = ToString(dim);
  if (const auto found = known_.find(text); found != known_.end()) return found->second;
  const auto fold = [this](const char* op, std::string& total, const std::string& next) {
    total = total.empty() ? next : builder_->Add(op, {total, next});
  };
  std::string sum;
  for (const auto& [coefficient, factors] : dim.terms()) {
    std::string term;
    for (const auto& atom : factors) fold("Mul", term, Emit(*atom));
    if (coefficient != 1) fold("Mul", term, Emit(coefficient));
    fold("Add", sum, term);
  }
  if (dim.constant() != 0) fold("Add", sum, Emit(dim.constant()));
  return known_[text] = sum;
}

std::string ShapeBuilder::Emit(std::string_view role, const Dims& dims) {
  if (IsStatic(dims)) return builder_->AddInts(role, ToShape(dims));
  TensorNames parts;
  for (const Dim& dim : dims) parts.push_back(Emit(dim));
  return parts.size() == 1 ? parts[0] : builder_->Add("Concat", parts, {{"axis", 0}});
}

std::string ShapeBuilder::Reshape(const std::string& tensor, const Dims& from, const Dims& to) {
  if (from == to) return tensor;
  if (from.size() > 2 && to.size() == 2 && from[0] == to[0])
    return builder_->Add("Flatten", {tensor});

  // Prefer a constant target, in which 0 copies a dimension and -1 is inferred.
  Shape target;
  bool is_ambiguous = false;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const Dim& dim = to[axis];
    const bool is_copied = axis < from.size() && from[axis] == dim && dim.GetLowerBound() > 0;
    const int64_t placeholder = is_copied ? 0 : -1;
    target.push_back(dim.is_number() ? dim.number() : placeholder);
    is_ambiguous = is_ambiguous || dim == 0;
  }
  if (!is_ambiguous && std::ranges::count(target, -1) <= 1) {
    return builder_->Add("Reshape", {tensor, builder_->AddInts("shape", target)});
  }
  const bool may_be_empty =
      std::ranges::any_of(to, [](const Dim& dim) { return dim.GetLowerBound() < 1; });
  return builder_->Add("Reshape", {tensor, Emit("shape", to)},
                       may_be_empty ? Attributes{{"allowzero", 1}} : Attributes{});
}

}  // namespace catamount::onnx::writer
