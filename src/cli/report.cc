#include "cli/report.h"

#include <nlohmann/json.hpp>
#include <string_view>

#include "catamount/diagram.h"
#include "cli/quantization.h"
#include "cli/segments.h"

namespace catamount::cli {
namespace {

constexpr std::string_view kReportPage =
#include "assets/report.html.inc"
    ;
constexpr std::string_view kDataMarker = "{{data}}";

/// Profiles as many runs as fit in about one second.
std::vector<StepTime> ProfileBriefly(const Model& model, const NamedTensors& inputs) {
  constexpr double kMaxRuns = 100;
  std::vector<StepTime> steps = model.Profile(inputs, 1);
  double seconds = 1 / kMaxRuns;
  for (const StepTime& step : steps) seconds += step.seconds;
  return seconds > 1 ? steps : model.Profile(inputs, static_cast<int>(1 / seconds));
}

/// Sets "steps", or "untimed" to the reason why the model cannot run here.
void AddTimes(const Model& model, const NamedTensors& inputs, Json& data) {
  data["steps"] = Json::array();
  if (!model.Describe().operators.empty()) {
    data["untimed"] = "it needs custom operators from Python or C++";
    return;
  }
  try {
    for (const StepTime& step : ProfileBriefly(model, inputs))
      data["steps"].push_back(StepToJson(step));
  } catch (const Error& error) {
    data["untimed"] = error.what();
  }
}

void AddDiagram(const Diagram& diagram, Json& data) {
  data["packed_bytes"] = diagram.packed_bytes;
  for (const DiagramNode& node : diagram.nodes) {
    Json json = LayerToJson(node.layer);
    json.update({{"device", node.device},
                 {"reads", node.reads},
                 {"weight_bytes", node.weight_bytes},
                 {"output_bytes", node.output_bytes},
                 {"live_bytes", node.live_bytes}});
    data["nodes"].push_back(std::move(json));
  }
}

}  // namespace

std::string RenderReportPage(const Model& model, const NamedTensors& inputs, const Table& summary) {
  const Description description = model.Describe();
  Json data = {{"name", model.name()},
               {"target", description.target},
               {"cores", model.cores()},
               {"shapes", Json::array()},
               {"weight_bytes", description.weight_bytes},
               {"quantization", QuantizationToJson(description)},
               {"summary", Json::array()}};
  for (const auto& [name, input] : inputs) data["shapes"].push_back(input.shape());
  for (const std::vector<std::string>& row : summary) data["summary"].push_back(row);
  AddTimes(model, inputs, data);
  AddDiagram(DiagramOf(model, inputs), data);

  const size_t marker_offset = kReportPage.find(kDataMarker);
  std::string page(kReportPage.substr(0, marker_offset));
  // Escaping '<' prevents a name from closing the script element that contains the data.
  for (const char c : server::SerializeJson(data))
    page += c == '<' ? std::string("\\u003c") : std::string(1, c);
  return page.append(kReportPage.substr(marker_offset + kDataMarker.size()));
}

}  // namespace catamount::cli
