// An HTTP load generator.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/net/client.h"
#include "server/options.h"

namespace catamount::server {

struct LoadOptions {
  std::string url;
  std::string token;
  std::vector<Upload> uploads;  ///< Sent round-robin.
  int concurrency = 1;          ///< The maximum number of in-flight requests.
  /// Requests per second (open loop). If unset, each response starts the next request (closed
  /// loop).
  std::optional<double> rate;
  Seconds duration{10};
};

/// Receives each response. At a fixed rate, `latency` is measured from the scheduled start time,
/// which avoids coordinated omission.
using ResponseObserver =
    std::function<void(size_t upload_index, const ClientResponse& response, Seconds latency)>;

/// Starts requests on this thread for `options.duration`. Returns the time until the last response.
Seconds GenerateLoad(const LoadOptions& options, const ResponseObserver& observe);

}  // namespace catamount::server
