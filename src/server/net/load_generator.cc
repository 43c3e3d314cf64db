#include "server/net/load_generator.h"

#include <sys/timerfd.h>

#include <algorithm>
#include <deque>
#include <map>
#include <memory>

#include "base/file_descriptor.h"
#include "server/net/libraries.h"

namespace catamount::server {
namespace {

class LoadGenerator {
 public:
  explicit LoadGenerator(const LoadOptions& options)
      : options_(&options), end_(scheduler::AddDuration(start_, options.duration)) {
    GetCurl().multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, long{options.concurrency});
  }
  LoadGenerator(const LoadGenerator&) = delete;
  LoadGenerator& operator=(const LoadGenerator&) = delete;
  ~LoadGenerator() {
    for (const auto& [handle, transfer] : transfers_)
      GetCurl().multi_remove_handle(multi_.get(), handle);
  }

  Seconds Run(const ResponseObserver& observe) {
    for (;;) {
      while (CanStartRequest() && GetNextStartTime() <= Clock::now()) StartRequest();
      int running_count = 0;
      Check<Error>(GetCurl().multi_perform(multi_.get(), &running_count) == CURLM_OK,
                   "libcurl has failed");
      const bool has_completions = CollectResponses(observe);
      if (transfers_.empty() && !CanStartRequest()) return Clock::now() - start_;
      if (!has_completions) WaitForEvents();
    }
  }

 private:
  struct Transfer {
    Client* client;
    size_t upload_index;
    Clock::time_point scheduled_time;
  };

  Clock::time_point GetNextStartTime() const {
    if (!options_->rate) return start_;
    return scheduler::AddDuration(start_,
                                  Seconds(static_cast<double>(started_count_) / *options_->rate));
  }

  bool CanStartRequest() const {
    return std::ssize(transfers_) < options_->concurrency &&
           (started_count_ == 0 || std::max(GetNextStartTime(), Clock::now()) < end_);
  }

  void StartRequest() {
    if (idle_clients_.empty())
      idle_clients_.push_back(&clients_.emplace_back(options_->url, options_->token));
    const Transfer transfer = {idle_clients_.back(), started_count_ % options_->uploads.size(),
                               options_->rate ? GetNextStartTime() : Clock::now()};
    idle_clients_.pop_back();
    ++started_count_;
    CURL* handle = transfer.client->BeginPost(options_->uploads[transfer.upload_index]);
    transfers_.emplace(handle, transfer);
    GetCurl().multi_add_handle(multi_.get(), handle);
  }

  /// Returns whether any request has completed.
  bool CollectResponses(const ResponseObserver& observe) {
    const size_t previous_count = transfers_.size();
    int remaining = 0;
    while (const CURLMsg* message = GetCurl().multi_info_read(multi_.get(), &remaining)) {
      const Transfer transfer = transfers_.extract(message->easy_handle).mapped();
      const Seconds latency = Clock::now() - transfer.scheduled_time;
      const ClientResponse response = transfer.client->EndPost(message->data.result);
      GetCurl().multi_remove_handle(multi_.get(), message->easy_handle);
      idle_clients_.push_back(transfer.client);
      observe(transfer.upload_index, response, latency);
    }
    return transfers_.size() < previous_count;
  }

  /// Sleeps until a socket is ready or a request is due. libcurl's own timeout is too coarse.
  void WaitForEvents() {
    itimerspec timer_setting{};
    if (CanStartRequest()) {
      const auto scheduled_time =
          std::chrono::nanoseconds(GetNextStartTime().time_since_epoch()).count();
      timer_setting.it_value = {scheduled_time / std::nano::den, scheduled_time % std::nano::den};
    }
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &timer_setting, nullptr);
    curl_waitfd timer = {.fd = timer_.get(), .events = CURL_WAIT_POLLIN};
    GetCurl().multi_poll(multi_.get(), &timer, 1, /*timeout_ms=*/1000, nullptr);
  }

  const LoadOptions* options_;
  std::deque<Client> clients_;
  std::vector<Client*> idle_clients_;
  std::map<CURL*, Transfer> transfers_;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{GetCurl().multi_init(),
                                                       GetCurl().multi_cleanup};
  FileDescriptor timer_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create a timer"};
  size_t started_count_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point end_;
};

}  // namespace

Seconds GenerateLoad(const LoadOptions& options, const ResponseObserver& observe) {
  return LoadGenerator(options).Run(observe);
}

}  // namespace catamount::server
