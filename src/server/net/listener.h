#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "server/net/connection.h"

struct MHD_Daemon;

namespace catamount::server {

/// Serves a Service over HTTP/1.1. One thread does all network I/O and no inference, so health
/// checks and deadlines are timely under any load. It sleeps when idle.
class Listener {
 public:
  /// Binds and listens immediately. `service` must outlive the listener. Throws Error.
  Listener(Service& service, const ListenerOptions& options);

  /// Such as "http://127.0.0.1:5000".
  const std::string& url() const { return url_; }

  /// Serves until Drain has been called and all in-flight requests have completed.
  void Run();
  /// Starts a graceful shutdown. Thread-safe and async-signal-safe.
  void Drain();

 private:
  struct Callbacks;

  void WatchDescriptor(int descriptor, uint32_t events, uint64_t id);
  void EnforceConnectionLimit(Connection& new_connection);
  void WaitForEvents();
  void ExpireConnections();
  void StopListening();

  ConnectionSet connections_;
  FileDescriptor epoll_;
  std::string url_;
  uint64_t last_id_ = 0;
  bool just_closed_ = true;
  std::atomic<bool> drain_requested_ = false;
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_;
};

}  // namespace catamount::server
