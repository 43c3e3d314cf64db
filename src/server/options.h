// Server configuration. docs/serving.md describes each option.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "catamount/task.h"
#include "scheduler/options.h"

namespace catamount::server {

using scheduler::Clock;
using scheduler::Seconds;

struct ServiceOptions {
  scheduler::SchedulerOptions scheduling;
  /// The directory that clients may load artifacts from.
  std::optional<std::filesystem::path> repository;
  /// Overrides the task of each artifact that is loaded from the repository.
  std::optional<Task> repository_task;

  Seconds timeout{30};  ///< From the end of a request's body to its response.
  size_t max_body_bytes = size_t{32} << 20;
  int64_t max_pixels = int64_t{1} << 26;

  std::string token;  ///< The bearer token; empty disables authentication.
  /// Receives one line per request, on any thread.
  std::function<void(std::string_view)> log;
};

struct ListenerOptions {
  std::string host = "127.0.0.1";
  int port = 5000;  ///< 0 selects an ephemeral port.
  int max_connections = 512;
  /// Applies separately to sending the headers, sending the body and reading the response.
  Seconds client_timeout{30};
  /// Limits the total size of all buffered request and response bodies.
  size_t max_buffered_bytes = size_t{512} << 20;
};

}  // namespace catamount::server
