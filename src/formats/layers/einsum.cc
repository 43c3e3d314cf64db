#include "formats/layers/einsum.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/check.h"
#include "formats/lowering.h"
#include "formats/map_to_vector.h"

namespace catamount::layers {
namespace {

/// A tensor with a label for each axis. The axes under "..." are labelled with digits.
struct Term {
  Value value;
  std::string labels;

  bool Has(char label) const { return labels.find(label) != std::string::npos; }
  Dims GetDims(std::string_view subset) const {
    return MapToVector(subset, [this](char label) { return value.dims()[labels.find(label)]; });
  }
};

/// Expands the "..." in `text` to `count` digit labels, aligned from the right.
std::string ExpandEllipsis(std::string text, int count) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  Check(std::ranges::all_of(text, [](unsigned char c) { return c < 0x80 && std::isalpha(c) != 0; }),
        "the equation is malformed at '{}'", text);
  if (dots != std::string::npos) {
    Check(count >= 0 && count <= std::ssize(kDigits), "'...' cannot stand for {} axes", count);
    text.insert(dots, kDigits.substr(kDigits.size() - count));
  }
  return text;
}

Value TransposeToLabels(Builder& b, const Term& term, std::string_view labels) {
  const Axes order = MapToVector(labels, [&](char label) {
    Check(term.Has(label), "the label '{}' is in no input", label);
    return static_cast<int>(term.labels.find(label));
  });
  return b.Transpose(term.value, order);
}

/// Replaces the axes of `term` that share a label by their diagonal.
Term TakeDiagonals(Builder& b, Term term) {
  for (int second = term.value.rank() - 1; second > 0; --second) {
    const char label = term.labels[second];
    const int first = static_cast<int>(term.labels.find(label));
    if (first == second) continue;
    const Dim length = UnifyDims(term.value.dims()[first], term.value.dims()[second],
                                 "lengths of axes with one label");
    const int rank = term.value.rank();
    const Value indices = IotaAlong(b, length, first, rank);
    term.value = DropAxes(b, b.Add(op::GatherElements{second}, {term.value, indices}), {second});
    term.labels.erase(second, 1);
  }
  return term;
}

/// Sums `term` over each axis whose label is not in `kept`.
Term SumOverLabels(Builder& b, const Term& term, std::string_view kept) {
  Axes axes;
  std::string labels;
  for (int axis = 0; axis < term.value.rank(); ++axis) {
    if (kept.find(term.labels[axis]) == std::string_view::npos) {
      axes.push_back(axis);
    } else {
      labels += term.labels[axis];
    }
  }
  if (axes.empty()) return term;
  return {DropAxes(b, b.Add(op::Reduce{op::Reduce::Kind::kSum, axes}, {term.value}), axes), labels};
}

/// Multiplies two terms, and sums over the labels that are not in `kept`.
Term Contract(Builder& b, Term x, Term y, const std::string& kept) {
  x = SumOverLabels(b, x, kept + y.labels);
  y = SumOverLabels(b, y, kept + x.labels);
  std::string batch;
  std::string inner;
  std::string rows;
  std::string columns;
  for (const char label : x.labels) {
    std::string& shared = kept.find(label) == std::string::npos ? inner : batch;
    (y.Has(label) ? shared : rows) += label;
  }
  std::ranges::copy_if(y.labels, std::back_inserter(columns), [&](char c) { return !x.Has(c); });
  // Attention scores written as keys times queries then need no transpose before the softmax.
  if (!batch.empty() && kept.find_first_of(columns) < kept.find_first_of(rows)) {
    std::swap(x, y);
    std::swap(rows, columns);
  }

  const auto to_matrices = [&](const Term& term, const std::string& row_labels,
                               const std::string& column_labels) {
    Dims dims = term.GetDims(batch);
    dims.insert(dims.end(), {ComputeProduct(term.GetDims(row_labels)),
                             ComputeProduct(term.GetDims(column_labels))});
    return b.Reshape(TransposeToLabels(b, term, batch + row_labels + column_labels), dims);
  };
  const Value result =
      b.Add(op::MatMul{}, {to_matrices(x, rows, inner), to_matrices(y, inner, columns)});
  Dims dims(result.dims().begin(), result.dims().end() - 2);
  std::ranges::copy(x.GetDims(rows), std::back_inserter(dims));
  std::ranges::copy(y.GetDims(columns), std::back_inserter(dims));
  return {b.Reshape(result, dims), batch + rows + columns};
}

/// The output of an equation without "->": "...", then the labels that occur once, sorted.
std::string GetImplicitOutput(const std::string& inputs) {
  std::string output = "...";
  for (const char label : std::set(inputs.begin(), inputs.end())) {
    if (label != ',' && label != '.' && std::ranges::count(inputs, label) == 1) output += label;
  }
  return output;
}

}  // namespace

Value Einsum(Builder& b, std::string equation, const std::vector<Value>& inputs) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow);
  Check(std::ranges::count(left, ',') + 1 == std::ssize(inputs),
        "the equation '{}' does not have a term for each of {} inputs", equation, inputs.size());

  std::vector<Term> terms;
  int ellipsis_rank = 0;
  size_t start = 0;
  for (const Value input : inputs) {
    const std::string text = left.substr(start, left.find(',', start) - start);
    start += text.size() + 1;
    const int count = input.rank() - static_cast<int>(ExpandEllipsis(text, 0).size());
    const std::string labels = ExpandEllipsis(text, count);
    CheckRank(input.type(), labels.size());
    terms.push_back(TakeDiagonals(b, {input, labels}));
    ellipsis_rank = std::max(ellipsis_rank, count);
  }
  const std::string output = ExpandEllipsis(
      arrow == std::string::npos ? GetImplicitOutput(left) : equation.substr(arrow + 2),
      ellipsis_rank);
  Check(std::set(output.begin(), output.end()).size() == output.size(),
        "a label repeats in the output '{}'", output);

  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string kept = output;
    for (size_t later = i + 1; later < terms.size(); ++later) kept += terms[later].labels;
    result = Contract(b, result, terms[i], kept);
  }
  return TransposeToLabels(b, SumOverLabels(b, result, output), output);
}

}  // namespace catamount::layers
