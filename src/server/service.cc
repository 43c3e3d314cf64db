// Request handling that is common to all routes: limits, authentication and logging.
#include "server/service.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace catamount::server {
namespace {

/// Control bodies are parsed on the I/O thread, so they must be small.
constexpr size_t kMaxControlBodyBytes = size_t{64} << 10;
constexpr double kMinTimeoutSeconds = 0.001;
constexpr double kMaxTimeoutSeconds = 1e6;

/// The running time depends only on the length of `candidate`.
bool IsEqualInConstantTime(std::string_view candidate, std::string_view secret) {
  size_t difference = candidate.size() ^ secret.size();
  for (size_t i = 0; i < candidate.size(); ++i) {
    difference |= static_cast<unsigned char>(candidate[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

bool IsCrossOrigin(const Request& request) {
  const std::string_view site = request.GetHeader("sec-fetch-site");
  if (!site.empty()) return site != "same-origin" && site != "none";
  // Browsers send Sec-Fetch-Site only to localhost and over TLS. A local browser that omits it has
  // used another host name, which may be DNS rebinding.
  const std::string_view origin = request.GetHeader("origin");
  return !origin.empty() && (IsLoopback(request.client_address) ||
                             origin != fmt::format("http://{}", request.GetHeader("host")));
}

}  // namespace

Service::Service(ServiceOptions options)
    : options_(std::move(options)), registry_(options_.scheduling) {
  if (options_.repository) {
    repository_.emplace(*options_.repository, options_.repository_task, registry_);
  }
}

std::shared_ptr<RequestContext> Service::BeginRequest(Request headers,
                                                      std::function<void(Response)> on_response) {
  auto context = std::make_shared<RequestContext>(
      std::move(headers), registry_.budget().OpenAccount(scheduler::MemoryBudget::Usage::kBody),
      [this, on_response = std::move(on_response)](const RequestContext& completed,
                                                   Response response) {
        RecordResponse(completed, response);
        on_response(std::move(response));
      });
  const Request& request = context->request;
  context->max_body_bytes = kMaxControlBodyBytes;
  try {
    const Route& route = *MatchRoute(context).route;
    if (route.kind == Route::Kind::kInference) context->max_body_bytes = options_.max_body_bytes;
    const bool expects_post =
        route.kind == Route::Kind::kInference || route.kind == Route::Kind::kControl;
    if (expects_post ? request.method != "POST"
                     : request.method != "GET" && request.method != "HEAD") {
      Response rejection = MakeErrorResponse(
          Status::kMethodNotAllowed, fmt::format("{} accepts {}, not {}", request.path,
                                                 expects_post ? "POST" : "GET", request.method));
      rejection.headers = {{"Allow", expects_post ? "POST" : "GET, HEAD"}};
      context->Respond(std::move(rejection));
    }
    CheckAccess(request, route);
    if (const std::string encoding = ToLowerCase(request.GetHeader("content-encoding"));
        !encoding.empty() && encoding != "identity") {
      ThrowHttpError(Status::kUnsupportedMedia, "the Content-Encoding '{}' is not supported",
                     encoding);
    }
  } catch (const std::exception&) {
    context->Respond(ExceptionToResponse());
  }
  return context;
}

void Service::HandleRequest(const std::shared_ptr<RequestContext>& context) {
  if (context->has_responded()) return;
  try {
    const Seconds requested(
        ParseQueryNumber(context->request, "timeout", kMinTimeoutSeconds, kMaxTimeoutSeconds)
            .value_or(kMaxTimeoutSeconds));
    context->deadline = scheduler::AddDuration(Clock::now(), std::min(requested, options_.timeout));
    const RouteMatch match = MatchRoute(context);
    if (std::optional<Response> response = match.route->handle(*this, match)) {
      context->Respond(std::move(*response));
    }
  } catch (const std::exception&) {
    context->Respond(ExceptionToResponse());
  }
}

void Service::SubmitInference(const RouteMatch& match,
                              const std::shared_ptr<HttpPipeline>& pipeline) {
  const std::shared_ptr<RequestContext>& context = match.context;
  const auto respond = [context, pipeline](const std::exception_ptr& error) {
    context->Respond(error ? ExceptionToResponse(error) : std::move(pipeline->response));
  };
  context->model = registry_.ResolveName(match.model);
  registry_.Submit(context->model, {pipeline, respond, context->stop_token(), context->deadline,
                                    context->start, context->body_memory.size()});
}

void Service::CheckAccess(const Request& request, const Route& route) const {
  if (options_.token.empty()) {
    // Prevents CSRF: any web page can make the user's browser POST to this machine.
    if (request.method == "POST" && IsCrossOrigin(request)) {
      ThrowHttpError(Status::kForbidden, "a cross-origin POST needs a server with a token");
    }
    return;
  }
  if (route.kind == Route::Kind::kPublic) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view header = request.GetHeader("authorization");
  if (ToLowerCase(header.substr(0, kScheme.size())) != kScheme) {
    ThrowHttpError(Status::kUnauthorized,
                   "this server needs the header 'Authorization: Bearer TOKEN'");
  }
  if (!IsEqualInConstantTime(Trim(header.substr(kScheme.size())), options_.token)) {
    ThrowHttpError(Status::kUnauthorized, "the token is invalid");
  }
}

void Service::RecordResponse(const RequestContext& context, const Response& response) {
  const Seconds latency = Clock::now() - context.start;
  metrics_.RecordResponse(context, response.status, latency);
  if (!options_.log) return;
  const Request& request = context.request;
  Json line = {{"peer", request.client_address},
               {"method", request.method},
               {"path", request.path},
               {"status", static_cast<int>(response.status)},
               {"ms", std::round(latency.count() * 1e6) / 1e3}};
  if (!context.model.empty()) line["model"] = context.model;
  if (!response.error.empty()) line["error"] = response.error;
  options_.log(SerializeJson(line));
}

Repository& Service::GetRepository() {
  if (!repository_) {
    ThrowHttpError(Status::kForbidden, "loading and unloading need the server's --repository");
  }
  return *repository_;
}

}  // namespace catamount::server
