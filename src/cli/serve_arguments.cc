// The argument parser of `serve`.
#include <algorithm>
#include <memory>
#include <ranges>
#include <string>
#include <utility>

#include "base/check.h"
#include "base/text.h"
#include "cli/argument_parser.h"

namespace catamount::cli {
namespace {

/// Parses "[NAME=]1,2".
std::pair<std::string, std::vector<int>> ParseNamedIntegers(const char* flag,
                                                            const std::string& text) {
  const size_t equals = text.rfind('=');
  const bool is_named = equals != std::string::npos;
  std::vector<int> numbers;
  for (const auto digits : std::views::split(std::string_view(text).substr(equals + 1), ',')) {
    const std::string_view number(digits.begin(), digits.end());
    numbers.push_back(ParseNumber(number, 0, 1 << 20).value_or(-1));
  }
  Check<UsageError>(!numbers.empty() && std::ranges::count(numbers, -1) == 0,
                    "{}: expected [NAME=] and non-negative integers; got '{}'", flag, text);
  return {is_named ? text.substr(0, equals) : "", numbers};
}

void AddSchedulingOptions(const OptionGroup& group, ServeSubcommand& args) {
  auto& placements = args.service.scheduling.placements;
  scheduler::BatchingOptions& batching = args.service.scheduling.batching;
  group.Add("--threads", "N", args.threads, "Threads per core group; the default is 1")
      ->check(MakeIntegerValidator())
      ->excludes("--core-groups");
  const auto parse_groups = [&placements](const std::string& text) {
    const auto [name, indices] = ParseNamedIntegers("--group", text);
    placements[name].groups = indices;
  };
  group.AddRepeatable("--group", "[NAME=]0,1", parse_groups,
                      "The core groups that a model may use; the default is all");
  const auto parse_replicas = [&placements](const std::string& text) {
    const auto [name, counts] = ParseNamedIntegers("--replicas", text);
    Check<UsageError>(counts.size() == 1, "--replicas: expected one number; got '{}'", text);
    placements[name].replica_count = counts.front();
  };
  group.AddRepeatable("--replicas", "[NAME=]N", parse_replicas,
                      "A model's replica count; the default is one per group");
  group.Add("--max-batch", "N", batching.max_batch_size, "The maximum batch size")
      ->capture_default_str()
      ->check(MakeIntegerValidator(1, 1024));
  group.app.add_flag("--inexact-batches", batching.allow_inexact, "Let batching change rounding")
      ->group(group.name);
}

void AddLimitOptions(const OptionGroup& group, ServeSubcommand& args) {
  const auto add_count = [&](const char* flag, auto& value, const char* help) {
    group.Add(flag, "N", value, help)->capture_default_str()->check(MakeIntegerValidator());
  };
  const auto add_timeout = [&](const char* flag, server::Seconds& value, const char* help) {
    const auto store = [&value](double seconds) { value = server::Seconds(seconds); };
    group.Add(flag, "SECONDS", store, help)
        ->default_str(fmt::format("{:g}", value.count()))
        ->check(MakeRangeValidator(0.001, 1e6));
  };
  add_count("--queue", args.service.scheduling.max_queue_size, "Queued requests per model");
  add_timeout("--timeout", args.service.timeout, "From a request's last byte to its response");
  add_timeout("--client-timeout", args.listener.client_timeout,
              "For each of: sending headers, sending the body, reading the response");
  const auto store_body = [&args](double mebibytes) {
    constexpr size_t kMinBufferedBodies = 4;
    size_t& max_buffered_bytes = args.listener.max_buffered_bytes;
    const size_t bytes = args.service.max_body_bytes = static_cast<size_t>(mebibytes * (1 << 20));
    max_buffered_bytes = std::max(max_buffered_bytes, kMinBufferedBodies * bytes);
  };
  group.Add("--max-body", "MIB", store_body, "The size of a request body")
      ->default_str(std::to_string(args.service.max_body_bytes >> 20))
      ->check(MakeRangeValidator(0.001, 1e5));
  const auto store_memory = [&args](double mebibytes) {
    args.service.scheduling.max_memory = static_cast<uint64_t>(mebibytes * (1 << 20));
  };
  group.Add("--max-memory", "MIB", store_memory, "Process memory; the default is the cgroup limit")
      ->check(MakeRangeValidator(32, 1e9));
  add_count("--max-pixels", args.service.max_pixels, "Pixels per image");
  add_count("--max-connections", args.listener.max_connections, "Open connections");
}

void AddMlSuiteOptions(const OptionGroup& group, ServeSubcommand& args) {
  const auto add_model = [&args](const std::string& file) { args.models.push_back(file); };
  group.Add("--prototxt", "FILE", add_model, "The same as MODEL");
  const auto add_alias = [&](const char* flag, const std::string& original, auto& target) {
    const auto store = [&args, &target, flag](const std::string& file) {
      target = std::filesystem::path(file);
      args.model.source_only_flags.emplace_back(flag);
    };
    group.Add(flag, "FILE", store, ("The same as " + original).c_str())->excludes(original);
  };
  add_alias("--caffemodel", "--weights", args.model.options.weights);
  add_alias("--synset_words", "--labels", args.model.options.labels);
}

}  // namespace

void AddServeSubcommand(CLI::App& root) {
  const auto args = std::make_shared<ServeSubcommand>();
  CLI::App& app = *root.add_subcommand("serve", "Serve models over HTTP");
  app.footer(
      "Example:\n  catamount serve resnet50.catm\n  curl -F image=@cat.jpg localhost:5000/predict");
  const OptionGroup group = {app};
  group.Add("MODEL", "", args->models, "Each as MODEL or NAME=MODEL; /predict uses the first");
  group.Add("--host", "HOST", args->listener.host, "The address to bind")->capture_default_str();
  group.Add("--port", "N", args->listener.port, "0 selects an unused port")
      ->capture_default_str()
      ->check(MakeIntegerValidator(0, 65535));
  group.Add("--repository", "DIR", MakePathParser(args->service.repository),
            "Let clients load and unload the artifacts NAME.catm in this directory");
  group.Add("--token-file", "FILE", MakePathParser(args->token_file),
            "Require the bearer token in this file; the default is CATAMOUNT_TOKEN");
  app.add_flag("--log-requests", args->log_requests, "Log each request to standard error");
  AddModelOptions(app, *args, /*uses_sample_inputs=*/false, [args] { Execute(*args); });
  AddSchedulingOptions({app, "Replicas and dynamic batching"}, *args);
  AddLimitOptions({app, "Limits"}, *args);
  AddMlSuiteOptions({app, "ml-suite compatibility"}, *args);
}

}  // namespace catamount::cli
