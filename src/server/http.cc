#include "server/http.h"

#include <new>
#include <nlohmann/json.hpp>

#include "scheduler/memory_budget.h"
#include "scheduler/request.h"

namespace catamount::server {

std::string_view Request::GetHeader(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

bool IsLoopback(std::string_view address) {
  return address.starts_with("127.") || address.starts_with("[::1]") ||
         address.starts_with("[::ffff:127.");
}

Response MakeJsonResponse(const Json& json) { return {.body = SerializeJson(json) + '\n'}; }

Response MakeErrorResponse(Status status, std::string_view message) {
  // Truncated, because a message may quote the request.
  constexpr size_t kMaxMessageBytes = 1000;
  message = message.substr(0, kMaxMessageBytes);
  Response response = MakeJsonResponse({{"success", false}, {"error", message}});
  response.status = status;
  response.error = message;
  if (status == Status::kUnavailable) response.headers = {{"Retry-After", "1"}};
  if (status == Status::kUnauthorized) response.headers = {{"WWW-Authenticate", "Bearer"}};
  return response;
}

Response ExceptionToResponse(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const HttpError& error) {
    return MakeErrorResponse(error.status(), error.what());
  } catch (const InputError& error) {
    return MakeErrorResponse(Status::kBadRequest, error.what());
  } catch (const scheduler::ModelNotFoundError& error) {
    return MakeErrorResponse(Status::kNotFound, error.what());
  } catch (const scheduler::QueueFullError& error) {
    return MakeErrorResponse(Status::kUnavailable, error.what());
  } catch (const scheduler::DeadlineExceededError& error) {
    return MakeErrorResponse(Status::kGatewayTimeout, error.what());
  } catch (const scheduler::MemoryBudgetError& error) {
    return MakeErrorResponse(error.is_transient() ? Status::kUnavailable : Status::kPayloadTooLarge,
                             error.what());
  } catch (const std::bad_alloc&) {
    return MakeErrorResponse(Status::kUnavailable, "the server is out of memory");
  } catch (const std::exception& error) {
    return MakeErrorResponse(Status::kInternalError, error.what());
  }
}

}  // namespace catamount::server
