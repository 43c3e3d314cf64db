// HTTP requests, responses and errors, independent of sockets.
#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/check.h"
#include "base/memory.h"
#include "base/text.h"
#include "server/json.h"
#include "server/options.h"

namespace catamount::server {

enum class Status : int {
  kOk = 200,
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kRequestTimeout = 408,
  kPayloadTooLarge = 413,
  kUnsupportedMedia = 415,
  kHeadersTooLarge = 431,
  kClientClosedRequest = 499,  ///< nginx's code. Appears only in the log and the metrics.
  kInternalError = 500,
  kUnavailable = 503,
  kGatewayTimeout = 504,
};

struct Request {
  using Fields = std::map<std::string, std::string, std::less<>>;

  /// Returns the header with the lower-case `name`, or "" if it is absent.
  std::string_view GetHeader(std::string_view name) const;

  std::string method;
  std::string path;  ///< URL-decoded, without the query string.
  Fields query;
  Fields headers;  ///< Keyed by lower-case name.
  std::string body;
  std::string client_address;  ///< Such as "127.0.0.1:40312" or "[::1]:40312".
};

/// Whether `address`, in the format of Request::client_address, is a loopback address.
bool IsLoopback(std::string_view address);

struct Response {
  /// Null for a small body. It is declared first, so that it is released after the body is freed.
  std::shared_ptr<MemoryReservation> body_memory;
  Status status = Status::kOk;
  std::string_view content_type = "application/json";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string error;  ///< The error message in the body, for the log.
};

Response MakeJsonResponse(const Json& json);
Response MakeErrorResponse(Status status, std::string_view message);
/// Maps the type of `exception` to an HTTP status. InputError becomes 400.
Response ExceptionToResponse(const std::exception_ptr& exception = std::current_exception());

/// An error with an explicit HTTP status.
class HttpError : public Error {
 public:
  HttpError(Status status, const std::string& message) : Error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

template <class... Args>
[[noreturn]] void ThrowHttpError(Status status, fmt::format_string<Args...> format,
                                 Args&&... args) {
  throw HttpError(status,
                  EscapeControlCharacters(fmt::format(format, std::forward<Args>(args)...)));
}

/// Returns the query parameter `name`, if present. Throws InputError if outside [`min`, `max`].
template <class T>
std::optional<T> ParseQueryNumber(const Request& request, std::string_view name, T min, T max) {
  const auto found = request.query.find(name);
  if (found == request.query.end()) return std::nullopt;
  const std::optional<T> value = ParseNumber(found->second, min, max);
  Check<InputError>(value.has_value(), "{} must be a number from {} to {}, but is '{}'", name, min,
                    max, found->second);
  return value;
}

/// A request and its single response. Inference, the deadline and a disconnect race to respond.
class RequestContext {
 public:
  using Callback = std::function<void(const RequestContext&, Response)>;

  RequestContext(Request headers, std::shared_ptr<MemoryAccount> body_account, Callback on_response)
      : body_memory(0, std::move(body_account)),
        request(std::move(headers)),
        on_response_(std::move(on_response)) {}

  /// Thread-safe. The first call delivers `response` and cancels any remaining work. Later calls
  /// have no effect.
  void Respond(Response response) {
    if (stop_source_.request_stop()) on_response_(*this, std::move(response));
  }
  bool has_responded() const { return stop_source_.stop_requested(); }
  std::stop_token stop_token() const { return stop_source_.get_token(); }

  // These are immutable once the request has been passed to another thread.
  MemoryReservation body_memory;  ///< The transport resizes it as the body arrives.
  Request request;
  std::string_view route;  ///< The matched path pattern, or empty.
  std::string model;       ///< The model that it was submitted to, or empty.
  size_t max_body_bytes = 0;
  Clock::time_point start = Clock::now();
  Clock::time_point deadline;  ///< For the response. Set when the body is complete.

 private:
  Callback on_response_;
  std::stop_source stop_source_;
};

}  // namespace catamount::server
