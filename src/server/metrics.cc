#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace catamount::server {

struct Metrics::Families {
  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& requests = prometheus::BuildCounter()
                                                          .Name("catamount_requests_total")
                                                          .Help("Responses sent.")
                                                          .Register(registry);
  prometheus::Family<prometheus::Histogram>& durations =
      prometheus::BuildHistogram()
          .Name("catamount_request_duration_seconds")
          .Help("Latency of successful inferences, from the request's headers to the response.")
          .Register(registry);
  prometheus::Histogram::BucketBoundaries buckets = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                                     0.25,  0.5,    1,     2.5,  5,     10,   30};
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {}
Metrics::~Metrics() = default;

void Metrics::RecordResponse(const RequestContext& context, Status status, Seconds latency) {
  families_->requests
      .Add({{"route", std::string(context.route)},
            {"model", context.model},
            {"status", std::to_string(static_cast<int>(status))}})
      .Increment();
  if (status == Status::kOk && !context.model.empty()) {
    families_->durations.Add({{"model", context.model}}, families_->buckets)
        .Observe(latency.count());
  }
}

std::string Metrics::Render(const scheduler::ModelRegistry& models,
                            std::span<const CoreGroup> groups) const {
  // Models and groups keep their own counters, which are copied into a temporary registry.
  prometheus::Registry snapshot;
  prometheus::Labels labels;
  const auto add = [&](auto builder, const char* name, const char* help, auto value) {
    builder.Name(name).Help(help).Register(snapshot).Add(labels).Increment(
        static_cast<double>(value));
  };
  using prometheus::BuildCounter;
  using prometheus::BuildGauge;
  add(BuildGauge(), "catamount_memory_budget_bytes", "Memory budget capacity.",
      models.budget().capacity());
  add(BuildGauge(), "catamount_memory_used_bytes", "Memory budget in use.",
      models.budget().GetUsedBytes());
  for (const auto& [info, stats] : models.ListModels()) {
    labels = {{"model", info.name}};
    add(BuildGauge(), "catamount_model_replicas", "Replicas.", info.groups.size());
    add(BuildGauge(), "catamount_model_waiting", "Queued requests.", stats.queued_requests);
    add(BuildCounter(), "catamount_model_runs_total", "Images and tensor sets run.",
        stats.dispatched_items);
    add(BuildCounter(), "catamount_model_merged_runs_total", "Runs combined by dynamic batching.",
        stats.batched_items);
    add(BuildCounter(), "catamount_model_waited_seconds_total", "Total queue time of all runs.",
        stats.queue_seconds);
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    const GroupStatus status = groups[i].Status();
    labels = {{"group", std::to_string(i)}};
    add(BuildGauge(), "catamount_group_cores", "Threads.", status.cores);
    add(BuildCounter(), "catamount_group_busy_seconds_total", "Busy time.", status.busy_seconds);
  }
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(families_->registry.Collect()) +
         serializer.Serialize(snapshot.Collect());
}

}  // namespace catamount::server
