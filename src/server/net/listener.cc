#include "server/net/listener.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <exception>
#include <limits>
#include <span>

#include "server/net/libraries.h"
#include "server/net/sockets.h"

namespace catamount::server {
namespace {

/// The epoll id of events that only wake the I/O thread.
constexpr uint64_t kNoConnection = 0;
/// libmicrohttpd's buffer per connection. The library itself rejects larger headers with 431.
constexpr size_t kConnectionBufferBytes = size_t{128} << 10;
/// The minimum time in one state after which a connection may be evicted for a new one.
constexpr Seconds kMinEvictionAge{1};

Connection* GetConnection(MHD_Connection* handle) {
  return static_cast<Connection*>(
      GetMhd().get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context);
}

}  // namespace

/// Exceptions must not propagate through libmicrohttpd, so one closes its connection instead.
struct Listener::Callbacks {
  static void OnConnection(void* self, MHD_Connection* handle, void** context,
                           MHD_ConnectionNotificationCode code) {
    Listener& listener = *static_cast<Listener*>(self);
    ConnectionSet& set = listener.connections_;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
      const auto* connection = static_cast<Connection*>(*context);
      if (connection != nullptr) set.by_id.erase(connection->id());
      listener.just_closed_ = true;
      return;
    }
    try {
      const uint64_t id = ++listener.last_id_;
      Connection& connection = set.by_id.try_emplace(id, set, id, handle).first->second;
      *context = &connection;
      listener.WatchDescriptor(connection.socket(), EPOLLRDHUP | EPOLLONESHOT, id);
      listener.EnforceConnectionLimit(connection);
    } catch (const std::exception&) {
      shutdown(GetMhd().get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
               SHUT_RDWR);
    }
  }

  static MHD_Result OnRequest(void* /*self*/, MHD_Connection* handle, const char* path,
                              const char* method, const char* /*version*/, const char* chunk,
                              size_t* size, void** /*context*/) {
    Connection* connection = GetConnection(handle);
    try {
      const std::string_view data(chunk, std::exchange(*size, 0));
      return connection != nullptr && connection->OnRequest(method, path, data) ? MHD_YES : MHD_NO;
    } catch (const std::exception&) {
      return MHD_NO;
    }
  }

  static void OnRequestCompleted(void* /*self*/, MHD_Connection* handle, void** /*context*/,
                                 MHD_RequestTerminationCode /*code*/) {
    if (Connection* connection = GetConnection(handle)) connection->OnRequestCompleted();
  }
};

Listener::Listener(Service& service, const ListenerOptions& options)
    : connections_{.service = &service, .options = options},
      epoll_(epoll_create1(EPOLL_CLOEXEC), "watch sockets"),
      daemon_(nullptr, GetMhd().stop_daemon) {
  FileDescriptor socket = Listen(options.host, options.port);
  url_ = "http://" + GetLocalAddress(socket.get());
  // The library stops accepting at its limit. One extra connection lets EnforceConnectionLimit run.
  const auto limit = static_cast<unsigned>(options.max_connections) + 1;
  // clang-format off
  daemon_.reset(GetMhd().start_daemon(
      MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, nullptr, nullptr, &Callbacks::OnRequest, nullptr,
      MHD_OPTION_LISTEN_SOCKET, socket.Release(),
      MHD_OPTION_CONNECTION_LIMIT, limit,
      MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBufferBytes,
      MHD_OPTION_NOTIFY_CONNECTION, &Callbacks::OnConnection, this,
      MHD_OPTION_NOTIFY_COMPLETED, &Callbacks::OnRequestCompleted, this,
      MHD_OPTION_END));
  // clang-format on
  Check<Error>(daemon_ != nullptr, "cannot start libmicrohttpd");
  WatchDescriptor(GetMhd().get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
                  EPOLLIN, kNoConnection);
  WatchDescriptor(connections_.completions->event_descriptor(), EPOLLIN | EPOLLET, kNoConnection);
}

void Listener::Run() {
  while (!connections_.draining || !connections_.by_id.empty()) {
    WaitForEvents();
    ExpireConnections();
    connections_.DispatchCompletions();
    just_closed_ = false;
    Check<Error>(GetMhd().run(daemon_.get()) == MHD_YES, "libmicrohttpd has failed");
    if (drain_requested_ && !connections_.draining) StopListening();
  }
}

void Listener::Drain() {
  drain_requested_ = true;
  connections_.completions->Notify();
}

void Listener::WatchDescriptor(int descriptor, uint32_t events, uint64_t id) {
  epoll_event event = {.events = events, .data = {.u64 = id}};
  CheckSystemCall(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event), "watch a socket");
}

void Listener::EnforceConnectionLimit(Connection& new_connection) {
  const int limit = connections_.options.max_connections;
  if (std::ssize(connections_.by_id) <= limit) return;
  Connection* oldest = &new_connection;
  for (auto& [id, connection] : connections_.by_id) {
    if (connection.state() == Connection::State::kClosing) return;
    if (connection.state() != Connection::State::kWaiting &&
        connection.state_start_time() < oldest->state_start_time()) {
      oldest = &connection;
    }
  }
  const Response full = MakeErrorResponse(
      Status::kUnavailable, fmt::format("the server is at its limit of {} connections", limit));
  if (new_connection.state_start_time() - oldest->state_start_time() >= kMinEvictionAge) {
    oldest->Close(full);
  } else {
    new_connection.RejectConnection(full);
  }
}

void Listener::WaitForEvents() {
  int64_t milliseconds = -1;
  if (connections_.next_deadline != Clock::time_point::max()) {
    const auto remaining = connections_.next_deadline - Clock::now();
    milliseconds =
        std::clamp<int64_t>(std::chrono::ceil<std::chrono::milliseconds>(remaining).count(), 0,
                            std::numeric_limits<int>::max());
  }
  // The library has no timers here, so it reports a timeout only if it has pending work. At its
  // connection limit, it resumes listening only in the run after the one that closed a connection.
  MHD_UNSIGNED_LONG_LONG unused = 0;
  if (just_closed_ || GetMhd().get_timeout(daemon_.get(), &unused) == MHD_YES) milliseconds = 0;

  std::array<epoll_event, 64> events;
  const int count =
      epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(milliseconds));
  if (count < 0 && errno == EINTR) return;
  for (const epoll_event& event :
       std::span(events).first(CheckSystemCall(count, "watch sockets"))) {
    const auto found = connections_.by_id.find(uint64_t{event.data.u64});
    if (found != connections_.by_id.end()) found->second.OnHangUp();
  }
}

void Listener::ExpireConnections() {
  const Clock::time_point now = Clock::now();
  if (now < connections_.next_deadline) return;
  connections_.next_deadline = Clock::time_point::max();
  for (auto& [id, connection] : connections_.by_id) {
    if (connection.deadline() <= now) connection.OnDeadline();
    connections_.next_deadline = std::min(connections_.next_deadline, connection.deadline());
  }
}

void Listener::StopListening() {
  close(GetMhd().quiesce_daemon(daemon_.get()));
  connections_.draining = true;
  connections_.service->BeginDraining();
  for (auto& [id, connection] : connections_.by_id) connection.OnDrain();
}

}  // namespace catamount::server
