// Load above the server's capacity, with truncated uploads, stalled and disconnecting clients, and
// model replacement. No assertion depends on speed. With CATAMOUNT_SOAK_SECONDS it runs that long,
// prints throughput and health check latency, and asserts that memory use does not grow.
#include <fmt/ranges.h>

#include <atomic>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <map>
#include <random>
#include <set>

#include "harness.h"
#include "server/net/load_generator.h"

namespace catamount::testing {
namespace {

constexpr int kValidImageCount = 14;
constexpr int kTruncatedImageCount = 2;

std::optional<server::Seconds> GetSoakDuration() {
  const char* seconds = std::getenv("CATAMOUNT_SOAK_SECONDS");
  return seconds == nullptr ? std::nullopt : std::optional(server::Seconds(std::stod(seconds)));
}

double GetResidentMegabytes() {
  int64_t size = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return static_cast<double>(resident * getpagesize()) / 1e6;
}

/// Calls `step` repeatedly, with a pause of `milliseconds`, until the returned thread is destroyed.
std::jthread StartPeriodicThread(int milliseconds, std::function<void(int)> step) {
  return std::jthread([milliseconds, step = std::move(step)](const std::stop_token& stop) {
    for (int round = 0; !stop.stop_requested(); ++round) {
      step(round);
      std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    }
  });
}

class Overload : public ::testing::Test {
 protected:
  Overload() {
    for (int i = 0; i < kValidImageCount + kTruncatedImageCount; ++i) {
      std::string image = MakePng(i, 96);
      if (i < kValidImageCount) {
        expected.push_back({ComputeExpectedPredictions(versions[0], image),
                            ComputeExpectedPredictions(versions[1], image)});
      } else {
        image.resize(image.size() / 2);
      }
      load.uploads.push_back({image, /*is_multipart=*/i % 2 == 0});
    }
    load.url = running.listener.url() + "/predict";
    ReplaceModel(0);
  }

  server::ServiceOptions MakeOptions() const {
    server::ServiceOptions options = MakeServiceOptions(2);
    options.repository = directory.path();
    options.scheduling.max_queue_size = 16;
    options.timeout = server::Seconds(120);
    return options;
  }

  void ReplaceModel(int round) {
    versions[round % 2].Save(directory / "net.catm");
    const server::Response response =
        RawClient(running.port())
            .RoundTrip(FormatPostRequest("/v2/repository/models/net/load", ""));
    EXPECT_EQ(response.status, Status::kOk) << response.body;
    ++load_count;
  }

  /// Sends the start of a request, or all of it, and then stalls or disconnects.
  void RunFaultyClient(int round) {
    const std::string request = FormatPostRequest(
        round % 3 == 0 ? "/predict?timeout=0.002" : "/predict", load.uploads[1].image);
    RawClient client(running.port());
    client.Send(request.substr(0, round % 4 < 2 ? random() % request.size() : request.size()));
    if (round % 2 == 0) stalled.push_back(std::move(client));
    if (stalled.size() > 150) stalled.pop_front();
  }

  void CheckHealth() {
    const server::Clock::time_point start = server::Clock::now();
    EXPECT_EQ(RawClient(running.port()).RoundTrip(kHealthCheck).status, Status::kOk);
    slowest_health = std::max<server::Seconds>(slowest_health, server::Clock::now() - start);
    EXPECT_EQ(SendRequest(running.service, MakeGet("/metrics")).status, Status::kOk);
    megabytes.push_back(GetResidentMegabytes());
  }

  /// Sends the load and checks every response. Returns the accepted requests per second.
  double RunLoad(server::Seconds duration) {
    load.duration = duration;
    statuses.clear();
    int64_t served_count = 0;
    const auto check_response = [&](size_t upload_index, const server::ClientResponse& response,
                                    server::Seconds /*latency*/) {
      ++statuses[response.status];
      served_count += response.status == 503 ? 0 : 1;
      if (response.status == 503) {
        EXPECT_THAT(response.GetErrorMessage(), ::testing::HasSubstr("queue"));
      } else if (upload_index >= kValidImageCount) {
        EXPECT_THAT(response.GetErrorMessage(), ::testing::EndsWith("truncated (status 400)"));
      } else {
        ASSERT_EQ(response.GetErrorMessage(), "");
        EXPECT_THAT(expected[upload_index],
                    ::testing::Contains(nlohmann::json::parse(response.body)["predictions"]));
      }
    };
    const server::Seconds elapsed = server::GenerateLoad(load, check_response);
    return static_cast<double>(served_count) / elapsed.count();
  }

  const TemporaryDirectory directory;
  const std::vector<Model> versions = {MakeClassifier({.version = 1, .side = 96, .channels = 96}),
                                       MakeClassifier({.version = 2, .side = 96, .channels = 96})};
  RunningServer running{MakeOptions(),
                        {.client_timeout = server::Seconds(GetSoakDuration() ? 2 : 120)}};
  server::LoadOptions load;
  std::vector<std::vector<nlohmann::json>> expected;  ///< Per image and model version.
  std::atomic<int> load_count = 0;

  // Each of these is used by only one thread.
  std::map<int, int64_t> statuses;
  std::mt19937 random{1};
  std::deque<RawClient> stalled;
  server::Seconds slowest_health{0};
  std::vector<double> megabytes;
};

TEST_F(Overload, ResponsesAreCorrectOrRejected) {
  const std::optional<server::Seconds> soak_duration = GetSoakDuration();
  load.concurrency = 8;
  const double capacity = RunLoad(server::Seconds(soak_duration ? 3 : 0.2));

  load.concurrency = 128;
  load.rate = 2 * capacity;
  double served = 0;
  {
    const std::jthread replacer =
        StartPeriodicThread(300, [this](int round) { ReplaceModel(round + 1); });
    const std::jthread faulty_clients =
        StartPeriodicThread(10, [this](int round) { RunFaultyClient(round); });
    const std::jthread health = StartPeriodicThread(50, [this](int /*round*/) { CheckHealth(); });
    // It continues until every outcome has been checked, on a machine of any speed.
    std::set<int> seen_statuses;
    while (!HasFailure() && (seen_statuses != std::set{200, 400, 503} || load_count < 4)) {
      served = RunLoad(soak_duration.value_or(server::Seconds(1)));
      for (const auto& [status, count] : statuses) seen_statuses.insert(status);
      if (!seen_statuses.contains(503)) *load.rate *= 2;
    }
  }
  stalled.clear();

  // The queue drains, and the server accepts requests again.
  server::Response response;
  WaitUntil([&] {
    response = SendRequest(running.service, MakePost("/predict", load.uploads[1].image));
    return response.status != Status::kUnavailable;
  });
  EXPECT_THAT(expected[1], ::testing::Contains(ParseOkResponse(response)["predictions"]));
  if (!soak_duration) return;

  const auto get_quarter_peak = [&](size_t i) {
    const size_t size = megabytes.size() / 4;
    return std::ranges::max(std::span(megabytes).subspan(i * size, size));
  };
  fmt::print("capacity {:.0f}/s, served {:.0f}/s, responses by status {}\n", capacity, served,
             statuses);
  fmt::print("slowest health check {:.1f} ms; peak MB by quarter {:.1f} {:.1f} {:.1f} {:.1f}\n",
             slowest_health.count() * 1e3, get_quarter_peak(0), get_quarter_peak(1),
             get_quarter_peak(2), get_quarter_peak(3));
  EXPECT_LT(get_quarter_peak(3), get_quarter_peak(1) + 10);
}

}  // namespace
}  // namespace catamount::testing
