#include "cli/result_printer.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "base/dtype.h"
#include "cli/csv.h"
#include "cli/print.h"

namespace catamount::cli {
namespace {

/// The number of elements per output in the text format. The other formats and -o include all.
constexpr size_t kPreviewLength = 8;

void PrintClasses(const Result& result, bool heading) {
  const std::vector<std::vector<Prediction>>& rows = *result.predictions;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (rows.size() > 1) {
      PrintLine("{}[{}]:", result.input, row);
    } else if (heading) {
      PrintLine("{}:", result.input);
    }
    for (const Prediction& prediction : rows[row]) {
      PrintLine("probability={:.6f}, class={}", prediction.probability, prediction.label);
    }
  }
}

void PrintOutputs(const Result& result, bool heading) {
  if (heading) PrintLine("{}:", result.input);
  if (const auto& transform = result.placement) {
    PrintLine("scale=({:g}, {:g}), offset=({:g}, {:g})", transform->scale_x, transform->scale_y,
              transform->offset_x, transform->offset_y);
  }
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    const Tensor& output = result.outputs[i];
    const Tensor widened = WidenFloat16(output);
    VisitType(widened.dtype(), [&]<class T> {
      const std::span<const T> values = widened.values<T>();
      const std::span<const T> shown = values.first(std::min(values.size(), kPreviewLength));
      PrintLine("{}: {}[{}] = {}{}", result.output_names[i], ToString(output.dtype()),
                fmt::join(output.shape(), ", "), fmt::join(shown, " "),
                shown.size() < values.size() ? " ..." : "");
    });
  }
}

std::vector<Json> MakeRecords(const Result& result) {
  std::vector<Json> records;
  if (!result.error.empty()) {
    records.push_back({{"input", result.input}, {"error", result.error}});
  } else if (result.predictions) {
    for (const std::vector<Prediction>& row : *result.predictions) {
      records.push_back({{"input", result.input},
                         {"row", records.size()},
                         {"predictions", server::PredictionsToJson(row)}});
    }
  } else {
    Json& record = records.emplace_back();
    record["input"] = result.input;
    if (const auto& transform = result.placement) {
      record["scale"] = {transform->scale_x, transform->scale_y};
      record["offset"] = {transform->offset_x, transform->offset_y};
    }
    for (size_t i = 0; i < result.outputs.size(); ++i) {
      Json& output = record["outputs"][result.output_names[i]];
      output = server::TensorTypeToJson(result.outputs[i]);
      output["data"] = server::ValuesToJson(result.outputs[i]);
    }
  }
  return records;
}

}  // namespace

void ResultPrinter::Add(const Result& result) {
  using enum ResultFormat;
  if (format_ == kJson || format_ == kJsonLines) {
    for (const Json& record : MakeRecords(result)) {
      // Each record ends its line, so that the progress bar never overwrites one.
      if (format_ == kJson) fmt::print("{}", std::exchange(has_begun_, true) ? ',' : '[');
      PrintJson(record);
    }
  } else if (!result.error.empty()) {
    return;
  } else if (format_ == kCsv) {
    PrintCsv(result, /*with_header=*/!std::exchange(has_begun_, true));
  } else if (result.predictions) {
    PrintClasses(result, headings_);
  } else {
    PrintOutputs(result, headings_);
  }
}

void ResultPrinter::Finish() const {
  if (format_ == ResultFormat::kJson) PrintLine("{}", has_begun_ ? "]" : "[]");
}

}  // namespace catamount::cli
