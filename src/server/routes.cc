// The route table and its handlers. assets/openapi.json documents the same routes.
#include <map>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "server/kserve.h"
#include "server/service.h"

namespace catamount::server {
namespace {

constexpr std::string_view kPage =
#include "assets/page.html.inc"
    ;
constexpr std::string_view kOpenApi =
#include "assets/openapi.json.inc"
    ;

/// The page may only run its inline script, display a local image and connect to this server.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src blob: data:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'";

Response MakePageResponse() {
  return {.content_type = "text/html; charset=utf-8",
          .body = std::string(kPage),
          .headers = {{"Content-Security-Policy", kPagePolicy}}};
}

using PathParameters = std::map<std::string_view, std::string_view>;

/// Returns the non-empty value of each "{name}" in `pattern`, or nullopt if `path` does not match.
std::optional<PathParameters> MatchPath(std::string_view pattern, std::string_view path) {
  PathParameters parameters;
  for (size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
    if (!path.starts_with(pattern.substr(0, open))) return std::nullopt;
    const size_t close = pattern.find('}');
    const std::string_view segment = path.substr(open, path.find('/', open) - open);
    if (segment.empty()) return std::nullopt;
    parameters[pattern.substr(open + 1, close - open - 1)] = segment;
    pattern.remove_prefix(close + 1);
    path.remove_prefix(open + segment.size());
  }
  return pattern == path ? std::optional(parameters) : std::nullopt;
}

}  // namespace

Service::RouteMatch Service::MatchRoute(const std::shared_ptr<RequestContext>& context) {
  using enum Route::Kind;
  const auto make_static_handler = [](Response response) {
    return [response = std::move(response)](Service&, const RouteMatch&) { return response; };
  };
  static const std::vector<Route> routes = {
      {"/predict", kInference, &Service::HandlePredict},
      {"/models/{model}/predict", kInference, &Service::HandlePredict},
      {"/", kPublic, make_static_handler(MakePageResponse())},
      {"/openapi.json", kPublic, make_static_handler({.body = std::string(kOpenApi)})},
      {"/status", kGet, &Service::HandleStatus},
      {"/metrics", kGet, &Service::HandleMetrics},
      {"/v2", kGet, make_static_handler(MakeJsonResponse(MakeServerMetadata()))},
      {"/v2/health/live", kPublic, make_static_handler(MakeJsonResponse({{"live", true}}))},
      {"/v2/health/ready", kPublic, &Service::HandleReady},
      {"/v2/models/{model}", kGet, &Service::HandleModelMetadata},
      {"/v2/models/{model}/ready", kGet, &Service::HandleModelReady},
      {"/v2/models/{model}/infer", kInference, &Service::HandleInfer},
      {"/v2/models/{model}/versions/{version}", kGet, &Service::HandleModelMetadata},
      {"/v2/models/{model}/versions/{version}/ready", kGet, &Service::HandleModelReady},
      {"/v2/models/{model}/versions/{version}/infer", kInference, &Service::HandleInfer},
      {"/v2/repository/index", kControl, &Service::HandleIndex},
      {"/v2/repository/models/{model}/load", kControl, &Service::HandleLoad},
      {"/v2/repository/models/{model}/unload", kControl, &Service::HandleUnload},
  };
  const std::string& path = context->request.path;
  for (const Route& route : routes) {
    std::optional<PathParameters> parameters = MatchPath(route.pattern, path);
    if (!parameters) continue;
    context->route = route.pattern;
    if (parameters->contains("version") && parameters->at("version") != kModelVersion) {
      ThrowHttpError(Status::kNotFound, "there is no version '{}'; a model has only version {}",
                     parameters->at("version"), kModelVersion);
    }
    return {&route, context, std::string((*parameters)["model"])};
  }
  ThrowHttpError(Status::kNotFound, "no route matches {}; see /openapi.json", path);
}

// NOLINTBEGIN(readability-make-member-function-const): all handlers must have the same type.

std::optional<Response> Service::HandleReady(const RouteMatch& /*match*/) {
  if (draining_) ThrowHttpError(Status::kUnavailable, "the server is shutting down");
  return MakeJsonResponse({{"ready", true}});
}

std::optional<Response> Service::HandleStatus(const RouteMatch& /*match*/) {
  // Times are integers, because float32 would soon lose the precision that their differences need.
  const auto to_milliseconds = [](Seconds time) {
    return static_cast<int64_t>(time.count() * 1e3);
  };
  Json models = Json::array();
  for (const auto& [info, stats] : registry_.ListModels()) {
    models.push_back({{"name", info.name},
                      {"target", info.target},
                      {"task", ToString(info.task)},
                      {"classifier", info.task == Task::kClassify},
                      {"pictures", info.accepts_images},
                      {"groups", info.groups},
                      {"batch_sizes", info.batch_sizes},
                      {"waiting", stats.queued_requests},
                      {"runs", stats.dispatched_items},
                      {"merged_runs", stats.batched_items}});
  }
  Json groups = Json::array();
  for (const CoreGroup& group : options_.scheduling.groups) {
    const GroupStatus status = group.Status();
    groups.push_back({{"cores", status.cores},
                      {"cpus", status.cpus},
                      {"busy_ms", to_milliseconds(Seconds(status.busy_seconds))}});
  }
  return MakeJsonResponse({{"uptime_ms", to_milliseconds(Clock::now() - start_)},
                           {"models", std::move(models)},
                           {"groups", std::move(groups)}});
}

std::optional<Response> Service::HandleMetrics(const RouteMatch& /*match*/) {
  return Response{.content_type = "text/plain; version=0.0.4; charset=utf-8",
                  .body = metrics_.Render(registry_, options_.scheduling.groups)};
}

std::optional<Response> Service::HandlePredict(const RouteMatch& match) {
  SubmitInference(match, MakePredictPipeline(match.context->request, options_.max_pixels));
  return std::nullopt;
}

std::optional<Response> Service::HandleInfer(const RouteMatch& match) {
  SubmitInference(match, MakeKServePipeline(match.context->request));
  return std::nullopt;
}

std::optional<Response> Service::HandleModelMetadata(const RouteMatch& match) {
  return MakeJsonResponse(MakeModelMetadata(registry_.GetInfo(match.model)));
}

std::optional<Response> Service::HandleModelReady(const RouteMatch& match) {
  return MakeJsonResponse({{"name", registry_.ResolveName(match.model)}, {"ready", true}});
}

std::optional<Response> Service::HandleIndex(const RouteMatch& match) {
  nlohmann::json request = ParseJsonObject(match.context->request.body);
  const nlohmann::json& only_ready = request["ready"];
  Check<InputError>(only_ready.is_null() || only_ready.is_boolean(),
                    "'ready' must be true or false");
  std::map<std::string, bool> loaded;
  if (repository_ && (only_ready.is_null() || !only_ready.get<bool>())) {
    for (const std::string& name : repository_->ListModelNames()) loaded[name] = false;
  }
  for (const auto& entry : registry_.ListModels()) loaded[entry.info.name] = true;
  Json index = Json::array();
  for (const auto& [name, is_loaded] : loaded) {
    index.push_back({{"name", name},
                     {"version", kModelVersion},
                     {"state", is_loaded ? "READY" : "UNAVAILABLE"},
                     {"reason", is_loaded ? "" : "unloaded"}});
  }
  return MakeJsonResponse(index);
}

// NOLINTEND(readability-make-member-function-const)

std::optional<Response> Service::HandleLoad(const RouteMatch& match) {
  Repository& repository = GetRepository();
  // The protocol's load parameters all override the repository's files with the client's.
  Check<InputError>(ParseJsonObject(match.context->request.body)["parameters"].empty(),
                    "loading accepts no parameters: models come only from the repository");
  repository.Load(match.model, match.context);
  return std::nullopt;
}

std::optional<Response> Service::HandleUnload(const RouteMatch& match) {
  GetRepository().Unload(match.model, match.context);
  return std::nullopt;
}

}  // namespace catamount::server
