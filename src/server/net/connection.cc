#include "server/net/connection.h"

#include <algorithm>

#include "base/text.h"
#include "server/net/libraries.h"
#include "server/net/sockets.h"

namespace catamount::server {
namespace {

constexpr size_t kMaxHeaderBytes = size_t{16} << 10;
/// A client whose upload is aborted may never read the response, so a rejected body is read and
/// discarded, up to this many bytes beyond the body limit.
constexpr size_t kMaxDiscardedBytes = size_t{64} << 20;
/// A response up to this size is sent even if the buffers are full. A request body up to this size
/// is not charged to the memory budget.
constexpr size_t kSmallBodyBytes = size_t{64} << 10;
/// The time allowed for bytes in transit after a client hangs up or the server starts to drain.
constexpr Seconds kGracePeriod{0.1};

Request::Fields GetFields(MHD_Connection* handle, MHD_ValueKind kind) {
  Request::Fields fields;
  const MHD_KeyValueIterator add = [](void* target, MHD_ValueKind, const char* key,
                                      const char* value) {
    static_cast<Request::Fields*>(target)->emplace(ToLowerCase(key),
                                                   Trim(value == nullptr ? "" : value));
    return MHD_YES;
  };
  GetMhd().get_connection_values(handle, kind, add, &fields);
  return fields;
}

const MHD_ConnectionInfo& GetConnectionInfo(MHD_Connection* handle, MHD_ConnectionInfoType what) {
  return *GetMhd().get_connection_info(handle, what);
}

Response MakeClientClosedResponse() {
  return MakeErrorResponse(Status::kClientClosedRequest, "the client closed the connection");
}

Response MakeBuffersFullResponse() {
  return MakeErrorResponse(Status::kUnavailable, "the server's body buffers are full");
}

/// Bypasses libmicrohttpd, which cannot respond in the middle of a request body.
void WriteResponseToSocket(int socket, const Response& response) {
  const auto status = static_cast<unsigned>(response.status);
  std::string text = fmt::format(
      "HTTP/1.1 {} {}\r\nConnection: close\r\nContent-Type: {}\r\nContent-Length: {}\r\n", status,
      GetMhd().get_reason_phrase_for(status), response.content_type, response.body.size());
  for (const auto& [name, value] : response.headers) text += fmt::format("{}: {}\r\n", name, value);
  text += "\r\n" + response.body;
  send(socket, text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace

void ConnectionSet::DispatchCompletions() {
  for (auto& [id, response] : completions->PopAll()) {
    if (const auto found = by_id.find(id); found != by_id.end()) {
      found->second.OnResponse(std::move(response));
    }
  }
}

Connection::Connection(ConnectionSet& set, uint64_t id, MHD_Connection* handle)
    : set_(&set),
      id_(id),
      handle_(handle),
      socket_(GetConnectionInfo(handle, MHD_CONNECTION_INFO_CONNECTION_FD).connect_fd),
      client_address_(FormatAddress(
          GetConnectionInfo(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS).client_addr)) {
  EnterState(State::kIdle);
}

void Connection::EnterState(State state) {
  state_ = state;
  state_start_time_ = Clock::now();
  const bool is_closing = hung_up_ || (set_->draining && state == State::kIdle);
  deadline_ = scheduler::AddDuration(state_start_time_,
                                     is_closing ? kGracePeriod : set_->options.client_timeout);
  if (state == State::kWaiting) deadline_ = context_->deadline;
  if (state == State::kClosing) deadline_ = Clock::time_point::max();
  set_->next_deadline = std::min(set_->next_deadline, deadline_);
}

bool Connection::OnRequest(const char* method, const char* path, std::string_view chunk) {
  if (state_ == State::kClosing) return false;
  if (state_ == State::kIdle) {
    ReadHeaders(method, path);
    return state_ != State::kSending || QueueResponse();
  }
  if (!chunk.empty()) {
    ReadBodyChunk(chunk);
    return true;
  }
  if (state_ == State::kReceiving) {
    set_->service->HandleRequest(context_);
    if (hung_up_) context_->Respond(MakeClientClosedResponse());
    set_->DispatchCompletions();
    EnterState(response_ ? State::kSending : State::kWaiting);
  }
  if (response_) return QueueResponse();
  GetMhd().suspend_connection(handle_);
  return true;
}

void Connection::ReadHeaders(const char* method, const char* path) {
  Request parsed = {.method = method,
                    .path = path,
                    .query = GetFields(handle_, MHD_GET_ARGUMENT_KIND),
                    .headers = GetFields(handle_, MHD_HEADER_KIND),
                    .client_address = client_address_};
  context_ = set_->service->BeginRequest(std::move(parsed),
                                         [target = set_->completions, id = id_](Response response) {
                                           target->Push({id, std::move(response)});
                                         });
  EnterState(State::kReceiving);
  if (GetConnectionInfo(handle_, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE).header_size >
      kMaxHeaderBytes) {
    RejectRequest(MakeErrorResponse(Status::kHeadersTooLarge,
                                    fmt::format("the headers exceed {} bytes", kMaxHeaderBytes)));
  }
  Request& request = context_->request;
  const size_t length = ParseNumber<size_t>(request.GetHeader("content-length")).value_or(0);
  if (length > context_->max_body_bytes) RejectAsTooLarge();
  const std::string encoding = ToLowerCase(request.GetHeader("transfer-encoding"));
  const bool has_unknown_length = !encoding.empty() && encoding != "chunked";
  if (has_unknown_length) {
    RejectRequest(MakeErrorResponse(
        Status::kBadRequest, fmt::format("the Transfer-Encoding '{}' is not supported", encoding)));
  }
  if (!context_->has_responded()) {
    request.body.reserve(length);
    return;
  }
  set_->DispatchCompletions();
  if (has_unknown_length || !request.GetHeader("expect").empty() ||
      length > context_->max_body_bytes + kMaxDiscardedBytes) {
    EnterState(State::kSending);
  }
}

void Connection::ReadBodyChunk(std::string_view chunk) {
  received_ += chunk.size();
  if (context_->has_responded()) {
    if (received_ > context_->max_body_bytes + kMaxDiscardedBytes) Close({});
    return;
  }
  if (received_ > context_->max_body_bytes) return RejectAsTooLarge();
  if (set_->buffered_bytes + chunk.size() > set_->options.max_buffered_bytes) {
    return RejectRequest(MakeBuffersFullResponse());
  }
  try {
    if (received_ > kSmallBodyBytes) context_->body_memory.Resize(received_);
  } catch (const scheduler::MemoryBudgetError&) {
    return RejectRequest(ExceptionToResponse());
  }
  context_->request.body += chunk;
  SetBufferedBytes(received_);
}

void Connection::RejectRequest(Response response) {
  std::string().swap(context_->request.body);
  context_->body_memory.Resize(0);
  SetBufferedBytes(0);
  context_->Respond(std::move(response));
  set_->DispatchCompletions();
}

void Connection::RejectAsTooLarge() {
  RejectRequest(MakeErrorResponse(Status::kPayloadTooLarge, fmt::format("the body exceeds {} bytes",
                                                                        context_->max_body_bytes)));
}

void Connection::OnResponse(Response response) {
  SetBufferedBytes(0);
  const size_t size = response.body.size();
  // A response of any size is admitted while the buffers are not full, or it could never be sent.
  const bool fits =
      size <= kSmallBodyBytes || set_->buffered_bytes < set_->options.max_buffered_bytes;
  response_ = fits ? std::move(response) : MakeBuffersFullResponse();
  SetBufferedBytes(response_->body.size());
  if (state_ != State::kWaiting) return;
  EnterState(State::kSending);
  GetMhd().resume_connection(handle_);
}

bool Connection::QueueResponse() {
  Response& response = *response_;
  response.headers.emplace_back("Content-Type", response.content_type);
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  if (set_->draining) response.headers.emplace_back("Connection", "close");
  // libmicrohttpd does not copy the body; response_ owns it until the request completes.
  const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> mhd_response(
      GetMhd().create_response_from_buffer(response.body.size(), response.body.data(),
                                           MHD_RESPMEM_PERSISTENT),
      GetMhd().destroy_response);
  if (mhd_response == nullptr) return false;
  for (const auto& [name, value] : response.headers) {
    GetMhd().add_response_header(mhd_response.get(), name.c_str(), value.c_str());
  }
  const auto status = static_cast<unsigned>(response.status);
  return GetMhd().queue_response(handle_, status, mhd_response.get()) == MHD_YES;
}

void Connection::OnRequestCompleted() {
  ResetRequest();
  if (state_ != State::kClosing) EnterState(State::kIdle);
}

void Connection::OnHangUp() {
  hung_up_ = true;
  if (state_ == State::kWaiting) {
    context_->Respond(MakeClientClosedResponse());
  } else {
    EnterState(state_);
  }
}

void Connection::OnDeadline() {
  if (state_ == State::kWaiting) {
    deadline_ = Clock::time_point::max();
    context_->Respond(MakeErrorResponse(
        Status::kGatewayTimeout, fmt::format("the deadline expired after {:.3f} s",
                                             Seconds(Clock::now() - state_start_time_).count())));
    return;
  }
  Close(hung_up_ ? MakeClientClosedResponse()
                 : MakeErrorResponse(Status::kRequestTimeout,
                                     fmt::format("the body did not arrive within {:g} s",
                                                 set_->options.client_timeout.count())));
}

void Connection::OnDrain() {
  if (state_ == State::kIdle) EnterState(state_);
}

void Connection::Close(Response final_response) {
  if (state_ == State::kReceiving) {
    RejectRequest(std::move(final_response));
    WriteResponseToSocket(socket_, *response_);
  }
  // libmicrohttpd sees this as an error on the socket, and closes it.
  shutdown(socket_, SHUT_RDWR);
  EnterState(State::kClosing);
}

void Connection::RejectConnection(const Response& response) {
  WriteResponseToSocket(socket_, response);
  Close({});
}

void Connection::SetBufferedBytes(size_t bytes) {
  set_->buffered_bytes = set_->buffered_bytes - buffered_bytes_ + bytes;
  buffered_bytes_ = bytes;
}

void Connection::ResetRequest() {
  if (context_ != nullptr && !context_->has_responded())
    context_->Respond(MakeClientClosedResponse());
  context_.reset();
  response_.reset();
  received_ = 0;
  SetBufferedBytes(0);
}

}  // namespace catamount::server
