#include "cli/csv.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <string_view>

#include "base/check.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/text.h"

namespace catamount::cli {
namespace {

/// East Asian spreadsheets also accept the full-width signs.
constexpr auto kFormulaSigns =
    std::to_array<std::string_view>({"=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20"});

bool StartsFormula(std::string_view text) {
  text = Trim(text, " \"");
  return std::ranges::any_of(kFormulaSigns,
                             [&](std::string_view sign) { return text.starts_with(sign); });
}

/// Escapes formulas, also after a semicolon, which separates cells in decimal-comma locales.
std::string FormatTextCell(std::string_view raw) {
  const std::string text = EscapeControlCharacters(raw);
  std::string cell = "\"";
  for (size_t i = 0; i < text.size(); ++i) {
    const bool starts_cell = i == 0 || text[i - 1] == ';';
    if (starts_cell && StartsFormula(std::string_view(text).substr(i))) cell += '\'';
    cell.append(text[i] == '"' ? 2 : 1, text[i]);
  }
  return cell + '"';
}

/// Returns "" for NaN and infinity.
template <class T>
std::string FormatNumberCell(T value) {
  return std::isfinite(static_cast<double>(value)) ? fmt::to_string(+value) : "";
}

void PrintPredictionLines(const Result& result) {
  const std::string input = FormatTextCell(result.input);
  for (size_t row = 0; row < result.predictions->size(); ++row) {
    int rank = 0;
    for (const auto& [index, label, probability] : (*result.predictions)[row]) {
      fmt::print("{},{},{},{},{},{}\n", input, row, ++rank, index, FormatTextCell(label),
                 FormatNumberCell(probability));
    }
  }
}

void PrintValueLines(const Result& result) {
  const std::optional<Placement>& transform = result.placement;
  const std::string transform_cells =
      transform ? fmt::format("{},{},{},{}", transform->scale_x, transform->scale_y,
                              transform->offset_x, transform->offset_y)
                : ",,,";
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const Tensor output = WidenFloat16(result.outputs[i]);
    const std::string start =
        FormatTextCell(result.input) + ',' + FormatTextCell(result.output_names[i]);
    Shape index(output.rank());
    VisitType(output.dtype(), [&]<class T> {
      for (const T value : output.values<T>()) {
        fmt::print("{},\"[{}]\",{},{}\n", start, fmt::join(index, ", "), FormatNumberCell(value),
                   transform_cells);
        AdvanceIndex(index, output.shape());
      }
    });
  }
}

}  // namespace

void PrintCsv(const Result& result, bool with_header) {
  if (result.predictions) {
    if (with_header) fmt::print("input,row,rank,index,label,probability\n");
    PrintPredictionLines(result);
  } else {
    if (with_header) fmt::print("input,output,position,value,scale_x,scale_y,offset_x,offset_y\n");
    PrintValueLines(result);
  }
}

}  // namespace catamount::cli
