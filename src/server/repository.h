// The model repository: the directory that clients may load models from.
#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "scheduler/model_registry.h"
#include "server/http.h"

namespace catamount::server {

/// Loads and unloads the artifacts NAME.catm of one directory, in order, on a worker thread.
class Repository {
 public:
  /// `registry` must outlive it. Throws FileError if `directory` is not a directory.
  Repository(const std::filesystem::path& directory, std::optional<Task> task,
             scheduler::ModelRegistry& registry);

  /// Returns the names of the artifacts that are in the directory now.
  std::set<std::string> ListModelNames() const;

  // Each responds to `context` on completion, or throws HttpError if the queue is full.
  void Load(const std::string& name, std::shared_ptr<RequestContext> context);
  void Unload(const std::string& name, std::shared_ptr<RequestContext> context);

 private:
  struct Operation {
    std::shared_ptr<RequestContext> context;
    std::function<void()> apply;
  };

  /// Returns the artifact's path, if it exists and is inside the directory after resolving links.
  std::optional<std::filesystem::path> FindArtifact(const std::string& name) const;
  void Enqueue(Operation operation);
  void RunWorker(const std::stop_token& stop);

  std::filesystem::path directory_;
  std::optional<Task> task_;
  scheduler::ModelRegistry* registry_;

  std::mutex mutex_;
  std::condition_variable_any enqueued_;
  std::deque<Operation> operations_;
  std::jthread thread_;
};

}  // namespace catamount::server
