#pragma once

#include <memory>
#include <span>
#include <string>

#include "scheduler/model_registry.h"
#include "server/http.h"

namespace catamount::server {

/// Prometheus metrics. No label contains client input, so cardinality is bounded. Thread-safe.
class Metrics {
 public:
  Metrics();
  Metrics(const Metrics&) = delete;
  Metrics& operator=(const Metrics&) = delete;
  ~Metrics();

  void RecordResponse(const RequestContext& context, Status status, Seconds latency);
  /// Returns all metrics in the Prometheus text format.
  std::string Render(const scheduler::ModelRegistry& models,
                     std::span<const CoreGroup> groups) const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace catamount::server
