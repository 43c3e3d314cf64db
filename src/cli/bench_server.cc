// `bench` with a URL.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "cli/input_files.h"
#include "cli/latencies.h"
#include "cli/remote.h"
#include "server/net/load_generator.h"

namespace catamount::cli {
namespace {

/// The default limit on in-flight requests with --rate.
constexpr int kOpenLoopConcurrency = 256;

server::LoadOptions MakeLoadOptions(const BenchSubcommand& args) {
  const LoadArguments& requested = args.load;
  Check<UsageError>(!args.runs && !args.profile, "--runs and --profile cannot be used with a URL");
  Check<UsageError>(!requested.images.empty(), "a URL needs --image");
  server::LoadOptions load = {
      .url = GetRemoteUrl(args.model),
      .token = GetEnvironmentToken(),
      .concurrency = requested.concurrency.value_or(requested.rate ? kOpenLoopConcurrency : 1),
      .rate = requested.rate};
  if (requested.seconds) load.duration = server::Seconds(*requested.seconds);
  const InputFiles files = FindInputFiles(requested.images, /*recursive=*/false);
  ReportSkippedFiles(files);
  for (const std::filesystem::path& file : files.paths) {
    load.uploads.push_back({std::string(MappedFile(file).text()), !requested.raw});
  }
  return load;
}

}  // namespace

void BenchServer(const BenchSubcommand& args) {
  const server::LoadOptions load = MakeLoadOptions(args);
  // Fails fast on a wrong address, model or token.
  const server::ClientResponse first = server::Client(load.url, load.token).Post(load.uploads[0]);
  Check<Error>(first.status == 200 || first.status >= 503, "{}: {}", load.url,
               first.GetErrorMessage());

  std::vector<double> seconds;
  std::map<int, int64_t> failures;
  std::map<int, std::string> messages;
  const server::Seconds elapsed = server::GenerateLoad(
      load, [&](size_t /*upload_index*/, const server::ClientResponse& response,
                server::Seconds latency) {
        if (response.status == 200) {
          seconds.push_back(latency.count());
        } else if (++failures[response.status] == 1) {
          messages[response.status] = response.GetErrorMessage();
        }
      });
  if (seconds.empty()) Fail<Error>("no request succeeded: {}", messages.begin()->second);
  std::ranges::sort(seconds);
  const double throughput = static_cast<double>(seconds.size()) / elapsed.count();

  if (args.json) {
    Json json = {{"url", load.url},
                 {"concurrency", load.concurrency},
                 {"succeeded", seconds.size()},
                 {"failed", Json::object()},
                 {"requests_per_second", throughput},
                 {"latency_ms", LatenciesToJson(seconds)}};
    for (const auto& [status, count] : failures) json["failed"][std::to_string(status)] = count;
    return PrintJson(json);
  }
  Table rows = {{"url", load.url},
                {"concurrency", std::to_string(load.concurrency)},
                {"succeeded", std::to_string(seconds.size())}};
  for (const auto& [status, count] : failures) {
    rows.push_back({"failed", fmt::format("{}: {}", count, messages[status])});
  }
  rows.push_back(FormatLatencyRow(seconds));
  rows.push_back({"throughput", fmt::format("{:.1f} requests/s", throughput)});
  PrintTable(rows, "<<");
}

}  // namespace catamount::cli
