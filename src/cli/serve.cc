#include <fmt/ranges.h>
#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <set>
#include <system_error>

#include "base/file.h"
#include "cli/print.h"
#include "cli/remote.h"
#include "cli/subcommands.h"
#include "server/net/listener.h"

namespace catamount::cli {
namespace {

/// Returns the requested core groups, or else unpinned groups that divide the cores.
std::vector<CoreGroup> MakeCoreGroups(const ServeSubcommand& args) {
  const std::optional<int> cores = args.model.options.cores;
  std::vector<CoreGroup> groups;
  if (!cores && !args.threads) groups = CoreGroups();
  if (!groups.empty()) return groups;
  const int total = cores.value_or(AvailableCores());
  const int threads = args.threads.value_or(1);
  Check<UsageError>(threads <= total, "--threads is {}, but there are only {} cores", threads,
                    total);
  for (int used = threads; used <= total; used += threads) {
    groups.push_back(CoreGroup::Unpinned(threads));
  }
  return groups;
}

server::ServiceOptions MakeServiceOptions(const ServeSubcommand& args) {
  server::ServiceOptions options = args.service;
  options.token = args.token_file
                      ? ParseToken(MappedFile(*args.token_file).text(), args.token_file->string())
                      : GetEnvironmentToken();
  options.repository_task = args.model.options.task;
  options.scheduling.groups = MakeCoreGroups(args);
  if (args.log_requests) {
    const auto log = spdlog::stderr_logger_mt("requests");
    log->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %v", spdlog::pattern_time_type::utc);
    options.log = [log](std::string_view line) { log->info("{}", line); };
  }
  return options;
}

/// Loads MODEL or NAME=MODEL into `registry`, and adds its name to `names`, which must lack it.
void ServeModel(const ServeSubcommand& args, const std::string& text,
                scheduler::ModelRegistry& registry, std::set<std::string>& names) {
  ModelArgument argument = args.model;
  argument.path = text;
  argument.options.cores = argument.options.cores.value_or(AvailableCores());
  std::optional<std::string> explicit_name;
  std::error_code ignored_error;
  if (const size_t equals = text.find('=');
      equals != std::string::npos && !exists(argument.path, ignored_error)) {
    explicit_name = text.substr(0, equals);
    argument.path = text.substr(equals + 1);
  }
  const Model model = argument.Open();
  PrintTaskHint(model);
  const std::string name = explicit_name.value_or(model.name());
  Check<UsageError>(names.insert(name).second,
                    "two models are named '{}'; rename one with NAME=MODEL", name);
  registry.Load(name, model);
  if (names.size() == 1) registry.SetDefault(name);
}

void PrepareProcess() {
  // By default malloc returns a request's buffers to the kernel, and the next request page-faults
  // on them again. Large buffers are still returned, so memory use does not grow.
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  rlimit file_limit{};
  getrlimit(RLIMIT_NOFILE, &file_limit);
  file_limit.rlim_cur = file_limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &file_limit);
  std::signal(SIGPIPE, SIG_IGN);  // The log's reader may exit.
}

/// The first SIGTERM or SIGINT drains `listener`. The second terminates the process.
class DrainOnSignal {
 public:
  explicit DrainOnSignal(server::Listener& listener) {
    listener_ = &listener;
    Install([](int /*signal*/) {
      Install(SIG_DFL);
      listener_.load()->Drain();
    });
  }
  DrainOnSignal(const DrainOnSignal&) = delete;
  DrainOnSignal& operator=(const DrainOnSignal&) = delete;
  ~DrainOnSignal() { Install(SIG_DFL); }

 private:
  static void Install(void (*handler)(int)) {
    for (const int signal : {SIGTERM, SIGINT}) std::signal(signal, handler);
  }

  static inline std::atomic<server::Listener*> listener_;
};

void PrintStartupMessage(const std::string& url, const scheduler::ModelRegistry& registry,
                         bool json) {
  Json names = Json::array();
  for (const auto& [model, stats] : registry.ListModels()) {
    names.push_back(model.name);
    if (json) continue;
    PrintLine("{}: {} on group{} {}{}", model.name, model.target,
              model.groups.size() > 1 ? "s" : "", fmt::join(model.groups, ","),
              model.accepts_images ? "" : "; without --preprocess it accepts only tensors");
  }
  if (json) {
    PrintJson({{"url", url}, {"models", names}});
  } else {
    PrintLine("Serving at {}", url);
  }
  std::fflush(stdout);
}

}  // namespace

void Execute(const ServeSubcommand& args) {
  Check<UsageError>(!args.models.empty() || args.service.repository,
                    "expected a MODEL or a --repository; see 'catamount serve --help'");
  const server::ServiceOptions options = MakeServiceOptions(args);
  server::Service service(options);
  // Binds first, so that a port conflict is reported before a long compilation.
  server::Listener listener(service, args.listener);
  std::set<std::string> names;
  for (const std::string& text : args.models) ServeModel(args, text, service.registry(), names);
  for (const auto& [name, placement] : options.scheduling.placements) {
    Check<UsageError>(name.empty() || names.contains(name) || options.repository,
                      "--group or --replicas names '{}', but there is no such model", name);
  }

  const std::string& url = listener.url();
  if (options.token.empty() && !server::IsLoopback(url.substr(url.rfind('/') + 1))) {
    PrintError("other machines can reach this server, and it has no token");
  }
  PrepareProcess();
  const DrainOnSignal signals(listener);
  PrintStartupMessage(url, service.registry(), args.json);
  listener.Run();
}

}  // namespace catamount::cli
