// Models, images and clients for the server's tests.
#pragma once

#include <gmock/gmock.h>

#include <future>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <thread>

#include "server/multipart.h"
#include "server/net/listener.h"
#include "server/service.h"
#include "support/errors.h"
#include "support/fake_backend.h"
#include "support/files.h"
#include "support/scheduling.h"

namespace catamount::testing {

using server::Status;

inline constexpr int64_t kClassCount = 6;

struct ClassifierSpec {
  /// Seeds the weights. The labels are "VERSION/0", "VERSION/1" and so on.
  int version = 1;
  Dim batch = Dim::Symbol("n");
  int64_t side = 8;
  int64_t channels = 8;
  bool has_dynamic_size = false;  ///< Replaces `side` by a dynamic height and width.
  /// Prevents depth-first tiling, so that the arena holds a whole activation.
  bool subtracts_mean = false;
};

/// Returns a small CPU image classifier, x[batch, 3, side, side] -> y[batch, kClassCount].
Model MakeClassifier(const ClassifierSpec& spec = {});

/// Returns a PNG file of seeded noise.
std::string MakePng(int seed, int side = 12);

/// Returns the predictions that /predict must give for `image`, computed without the server.
nlohmann::json ComputeExpectedPredictions(const Model& model, const std::string& image,
                                          int top = 5);

/// Returns options with `count` single-threaded core groups.
server::ServiceOptions MakeServiceOptions(int count);

inline constexpr std::string_view kMultipartType = "multipart/form-data; boundary=test-boundary";
/// Returns a body of the type kMultipartType.
std::string EncodeMultipart(const std::vector<server::MultipartField>& fields);

server::Request MakeGet(std::string path);
server::Request MakePost(std::string path, std::string body = {});

/// Passes `request` to `service` directly, without a socket.
std::future<server::Response> SubmitRequest(server::Service& service, server::Request request);
server::Response SendRequest(server::Service& service, server::Request request);

nlohmann::json ParseOkResponse(const server::Response& response);

/// Matches a Response with `status` whose error text contains `message`.
MATCHER_P2(IsErrorResponse, status, message, "") {
  *result_listener << "whose status is " << static_cast<int>(arg.status) << ": " << arg.body;
  const nlohmann::json json = nlohmann::json::parse(arg.body, nullptr, false);
  return arg.status == status && json.is_object() && !json.value("success", true) &&
         json.value("error", "").find(message) != std::string::npos;
}

/// A server on loopback, at an ephemeral port.
struct RunningServer {
  explicit RunningServer(server::ServiceOptions options, server::ListenerOptions limits = {});
  RunningServer(const RunningServer&) = delete;
  RunningServer& operator=(const RunningServer&) = delete;
  ~RunningServer() { listener.Drain(); }

  int port() const;
  int64_t CountQueuedRequests() {
    return service.registry().ListModels().at(0).stats.queued_requests;
  }

  server::Service service;
  server::Listener listener;
  std::jthread thread;
};

/// A socket client that gives the test control over the bytes sent and their timing.
class RawClient {
 public:
  /// Throws Error if nothing listens.
  explicit RawClient(int port);

  /// Returns false if the server has closed the connection.
  bool Send(std::string_view bytes);
  /// Returns the next response, with the raw header block as its only header. Status 0 means EOF.
  server::Response Receive();
  server::Response RoundTrip(std::string_view bytes) { return Send(bytes), Receive(); }

 private:
  bool ReadMore();

  FileDescriptor socket_;
  std::string unread_;
};

std::string FormatPostHeaders(std::string_view path, size_t length, std::string_view headers = {});
std::string FormatPostRequest(std::string_view path, std::string_view body);
inline constexpr std::string_view kHealthCheck = "GET /v2/health/ready HTTP/1.1\r\nHost: x\r\n\r\n";

}  // namespace catamount::testing
