// The server, from a request's parsed headers and body to its response, without sockets.
#include <future>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/numeric.h"
#include "catamount/interrupt.h"
#include "graph/builder.h"
#include "server/service.h"
#include "support/fake_backend.h"
#include "target.h"

namespace catamount::fuzz {
namespace {

/// Returns an image classifier, x[n, 3, 4, 4] -> y[n, 3].
Model MakeImageClassifier() {
  const Dim n = Dim::Symbol("n");
  Graph graph;
  Builder b(graph);
  const Value x = b.Input("x", {DType::kFloat32, {n, 3, 4, 4}});
  b.Output("y", b.Reshape(b.Add(op::Reduce{op::Reduce::Kind::kMean, {2, 3}}, {x}), {n, 3}));
  const Artifact metadata = {.preprocessing = {{"preset", "raw"}},
                             .labels = {"a", "b", "c"},
                             .activation = Activation::kSoftmax,
                             .independent_rows = true};
  return testing::MakeModel(testing::MakeArtifact(std::move(graph), metadata), FindBackend("cpu"));
}

/// Returns an identity model whose inputs are named after their types and have dynamic shapes.
Model MakeEchoModel() {
  Graph graph;
  Builder b(graph);
  for (const DType dtype : {DType::kFloat32, DType::kInt64, DType::kUint8, DType::kBool}) {
    const std::string name(ToString(dtype));
    b.Output(name + "_out", b.Input(name, {dtype, {Dim::Symbol("n"), Dim::Symbol(name)}}));
  }
  return testing::MakeModel(testing::MakeArtifact(std::move(graph)), FindBackend("cpu"));
}

server::Service& GetService() {
  static const auto service = [] {
    const auto artifact_path = WriteScratch("repository/stored.catm", "");
    MakeImageClassifier().Save(artifact_path);
    return std::make_unique<server::Service>(
        server::ServiceOptions{.scheduling = {.groups = {CoreGroup::Unpinned(1)}},
                               .repository = artifact_path.parent_path(),
                               .timeout = server::Seconds(1e4),
                               .max_pixels = 1 << 14,
                               .log = [](std::string_view) {}});
  }();
  // A request may have unloaded one.
  static const std::map<std::string, Model> kModels = {{"m", MakeImageClassifier()},
                                                       {"echo", MakeEchoModel()}};
  const auto served = service->registry().ListModels();
  for (const auto& [name, model] : kModels) {
    if (std::ranges::any_of(served, [&](const auto& entry) { return entry.info.name == name; }))
      continue;
    service->registry().Load(name, model);
    service->registry().SetDefault("m");
  }
  return *service;
}

/// The first line has the method and the path. The others are "?NAME VALUE" or "HEADER VALUE".
server::Request ParseHeaders(const std::string& headers) {
  server::Request request = {.client_address = "127.0.0.1:1"};
  std::istringstream lines(headers);
  lines >> request.method >> request.path;
  for (std::string name, value; lines >> name >> std::ws && std::getline(lines, value);) {
    (name.starts_with('?') ? request.query[name.substr(1)] : request.headers[name]) = value;
  }
  return request;
}

/// The body is the second part and then the third.
void ConsumeRequest(const Parts& parts) {
  const InterruptScope uninterrupted([] {});
  server::Service& service = GetService();
  const auto promise = std::make_shared<std::promise<server::Response>>();
  server::Request headers = ParseHeaders(parts[0]);
  // The fuzzer would rarely guess the JSON's length.
  if (const auto length = headers.headers.find("inference-header-content-length");
      length != headers.headers.end() && length->second == "right") {
    length->second = std::to_string(parts[1].size());
  }
  const auto context = service.BeginRequest(
      std::move(headers),
      [promise](server::Response response) { promise->set_value(std::move(response)); });
  context->request.body = parts[1] + parts[2];
  service.HandleRequest(context);
  const server::Response response = promise->get_future().get();
  ReportOutcome(fmt::format("{} {}", context->route, static_cast<int>(response.status)));
  Require(response.status != server::Status::kInternalError,
          "no input causes status 500:  " + response.body);
  Require(response.content_type != "application/json" || nlohmann::json::accept(response.body),
          "the response is valid JSON");
}

}  // namespace

Target GetServerTarget() {
  return {"server", {PartFormat::kText, PartFormat::kText, PartFormat::kBytes}, ConsumeRequest};
}

}  // namespace catamount::fuzz
