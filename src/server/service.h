#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "scheduler/model_registry.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/pipelines.h"
#include "server/repository.h"

namespace catamount::server {

/// The HTTP server without sockets. A transport calls BeginRequest with a request's headers,
/// appends the body, and calls HandleRequest. It may also respond itself, and must do so at the
/// deadline. Neither call blocks on a model or throws on client input.
class Service {
 public:
  /// Throws Error if `options` are invalid.
  explicit Service(ServiceOptions options);

  scheduler::ModelRegistry& registry() { return registry_; }

  /// `on_response` is called once, on any thread. If the headers alone cause a rejection, it is
  /// called before this returns.
  std::shared_ptr<RequestContext> BeginRequest(Request headers,
                                               std::function<void(Response)> on_response);
  void HandleRequest(const std::shared_ptr<RequestContext>& context);

  /// Makes the readiness check fail from now on.
  void BeginDraining() { draining_ = true; }

 private:
  struct Route;
  struct RouteMatch;

  /// Matches the request's path against the route table. Throws HttpError if no route matches.
  static RouteMatch MatchRoute(const std::shared_ptr<RequestContext>& context);
  void CheckAccess(const Request& request, const Route& route) const;
  void RecordResponse(const RequestContext& context, const Response& response);
  Repository& GetRepository();
  void SubmitInference(const RouteMatch& match, const std::shared_ptr<HttpPipeline>& pipeline);

  // The handlers, in routes.cc. One that returns nullopt responds asynchronously.
  std::optional<Response> HandleReady(const RouteMatch& match);
  std::optional<Response> HandleStatus(const RouteMatch& match);
  std::optional<Response> HandleMetrics(const RouteMatch& match);
  std::optional<Response> HandlePredict(const RouteMatch& match);
  std::optional<Response> HandleInfer(const RouteMatch& match);
  std::optional<Response> HandleModelMetadata(const RouteMatch& match);
  std::optional<Response> HandleModelReady(const RouteMatch& match);
  std::optional<Response> HandleIndex(const RouteMatch& match);
  std::optional<Response> HandleLoad(const RouteMatch& match);
  std::optional<Response> HandleUnload(const RouteMatch& match);

  ServiceOptions options_;
  Clock::time_point start_ = Clock::now();
  std::atomic<bool> draining_ = false;
  Metrics metrics_;
  scheduler::ModelRegistry registry_;  ///< Its destructor completes requests, which uses metrics_.
  std::optional<Repository> repository_;
};

struct Service::Route {
  enum class Kind : uint8_t {
    kPublic,  ///< A GET that needs no token.
    kGet,
    kControl,    ///< A POST with a small JSON body.
    kInference,  ///< A POST with a body of up to ServiceOptions::max_body_bytes.
  };

  std::string_view pattern;
  Kind kind;
  std::function<std::optional<Response>(Service&, const RouteMatch&)> handle;
};

struct Service::RouteMatch {
  const Route* route;
  std::shared_ptr<RequestContext> context;
  std::string model;  ///< Empty if the path has no model name.
};

}  // namespace catamount::server
