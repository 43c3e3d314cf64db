#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/net/completion_queue.h"
#include "server/service.h"

struct MHD_Connection;

namespace catamount::server {

struct ConnectionSet;

/// One client socket and its current request. Each state has a fixed deadline, which a slow trickle
/// of bytes does not extend. Only the I/O thread may use it.
class Connection {
 public:
  enum class State : uint8_t {
    kIdle,       ///< Waiting for request headers.
    kReceiving,  ///< Receiving the body.
    kWaiting,    ///< Waiting for the response, and suspended in libmicrohttpd.
    kSending,
    kClosing,
  };

  Connection(ConnectionSet& set, uint64_t id, MHD_Connection* handle);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { ResetRequest(); }  // NOLINT(bugprone-exception-escape): its JSON is constant.

  uint64_t id() const { return id_; }
  int socket() const { return socket_; }
  State state() const { return state_; }
  Clock::time_point state_start_time() const { return state_start_time_; }
  Clock::time_point deadline() const { return deadline_; }

  /// Called for the headers, for each body chunk, and then with an empty `chunk` until there is a
  /// response. Returns false to close the connection.
  bool OnRequest(const char* method, const char* path, std::string_view chunk);
  void OnResponse(Response response);
  /// Called when the response has been sent or the request was aborted.
  void OnRequestCompleted();
  void OnHangUp();
  void OnDeadline();
  void OnDrain();

  /// Must not be called in kWaiting. A client that is sending a body receives `final_response`.
  void Close(Response final_response);
  /// Sends `response` to a new client without reading a request, and closes the connection.
  void RejectConnection(const Response& response);

 private:
  void EnterState(State state);
  void ReadHeaders(const char* method, const char* path);
  void ReadBodyChunk(std::string_view chunk);
  /// Responds to a request whose body is incomplete, and discards the body.
  void RejectRequest(Response response);
  void RejectAsTooLarge();
  bool QueueResponse();
  void SetBufferedBytes(size_t bytes);
  void ResetRequest();

  ConnectionSet* set_;
  uint64_t id_;
  MHD_Connection* handle_;
  int socket_;
  std::string client_address_;
  bool hung_up_ = false;

  State state_ = State::kIdle;
  Clock::time_point state_start_time_;
  Clock::time_point deadline_;

  std::shared_ptr<RequestContext> context_;
  std::optional<Response> response_;
  size_t received_ = 0;
  size_t buffered_bytes_ = 0;  ///< Its contribution to ConnectionSet::buffered_bytes.
};

/// A listener's connections and their shared state.
struct ConnectionSet {
  /// Passes each queued response to its connection.
  void DispatchCompletions();

  Service* service;
  ListenerOptions options;
  /// Shared, because a request may complete after the listener is destroyed.
  std::shared_ptr<CompletionQueue> completions = std::make_shared<CompletionQueue>();
  size_t buffered_bytes = 0;
  bool draining = false;
  /// A lower bound on the deadlines of all connections.
  Clock::time_point next_deadline = Clock::time_point::max();
  std::map<uint64_t, Connection> by_id;
};

}  // namespace catamount::server
