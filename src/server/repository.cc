#include "server/repository.h"

#include <algorithm>
#include <exception>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/check.h"

namespace catamount::server {
namespace {

namespace fs = std::filesystem;
using scheduler::MemoryBudget;

constexpr size_t kMaxQueuedOperations = 64;
constexpr std::string_view kExtension = ".catm";

/// Reserves the whole file's size, because Load copies the file if it cannot get a lease on it.
Model LoadWithinBudget(const fs::path& path, std::optional<Task> task, MemoryBudget& budget) {
  const MemoryReservation memory(fs::file_size(path),
                                 budget.OpenAccount(MemoryBudget::Usage::kModel));
  return Load(path, {.cores = 1, .task = task});
}

/// Hides the server's directory names from clients.
std::string RemoveDirectory(std::string message, const fs::path& file) {
  if (const size_t offset = message.find(file.string()); offset != std::string::npos) {
    message.replace(offset, file.string().size(), file.filename().string());
  }
  return message;
}

}  // namespace

Repository::Repository(const fs::path& directory, std::optional<Task> task,
                       scheduler::ModelRegistry& registry)
    : task_(task), registry_(&registry) {
  std::error_code error;
  directory_ = fs::canonical(directory, error);
  Check<FileError>(!error && fs::is_directory(directory_), "the repository {} is not a directory",
                   directory.string());
  thread_ = std::jthread([this](const std::stop_token& stop) { RunWorker(stop); });
}

std::optional<fs::path> Repository::FindArtifact(const std::string& name) const {
  std::error_code error;
  const fs::path file = fs::canonical(directory_ / (name + std::string(kExtension)), error);
  const bool is_inside = std::ranges::mismatch(directory_, file).in1 == directory_.end();
  return !error && is_inside && fs::is_regular_file(file, error) ? std::optional(file)
                                                                 : std::nullopt;
}

std::set<std::string> Repository::ListModelNames() const {
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory_)) {
    const std::string name = entry.path().stem().string();
    if (entry.path().extension() == kExtension && !name.starts_with('.') && FindArtifact(name)) {
      names.insert(name);
    }
  }
  return names;
}

void Repository::Load(const std::string& name, std::shared_ptr<RequestContext> context) {
  scheduler::CheckModelName(name);
  const auto load = [this, name] {
    const std::optional<fs::path> file = FindArtifact(name);
    if (!file)
      ThrowHttpError(Status::kNotFound, "the repository has no file {}{}", name, kExtension);
    try {
      registry_->Load(name, LoadWithinBudget(*file, task_, registry_->budget()));
    } catch (const Error& error) {
      ThrowHttpError(Status::kBadRequest, "cannot load '{}': {}", name,
                     RemoveDirectory(error.what(), *file));
    }
  };
  Enqueue({std::move(context), load});
}

void Repository::Unload(const std::string& name, std::shared_ptr<RequestContext> context) {
  Enqueue({std::move(context), [this, name] { registry_->Unload(name); }});
}

void Repository::Enqueue(Operation operation) {
  const std::scoped_lock lock(mutex_);
  if (operations_.size() >= kMaxQueuedOperations) {
    ThrowHttpError(Status::kUnavailable, "{} loads and unloads are queued", operations_.size());
  }
  operations_.push_back(std::move(operation));
  enqueued_.notify_one();
}

void Repository::RunWorker(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (enqueued_.wait(lock, stop, [this] { return !operations_.empty(); })) {
    const Operation operation = std::move(operations_.front());
    operations_.pop_front();
    if (operation.context->has_responded()) continue;
    lock.unlock();
    try {
      operation.apply();
      operation.context->Respond(MakeJsonResponse({{"success", true}}));
    } catch (const std::exception&) {
      operation.context->Respond(ExceptionToResponse());
    }
    lock.lock();
  }
}

}  // namespace catamount::server
