// The implementation of CoreGroup, and a model's membership of one.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "catamount/cores.h"
#include "cores/fork.h"
#include "cores/groups/lease.h"
#include "cores/groups/task_scheduler.h"
#include "cores/thread_pool.h"

namespace catamount {

/// A forked child starts with an empty task queue. There, a pinned group leases its own cores on
/// first use, which throws if too few are free.
class CoreGroup::Impl {
 public:
  /// An unpinned group. Throws InputError if `size` is out of range.
  explicit Impl(int size);
  /// A group pinned to the CPUs of group `index` of `lease`.
  Impl(std::shared_ptr<Lease> lease, size_t index);

  const std::shared_ptr<ThreadPool>& thread_pool() const { return thread_pool_; }
  bool is_pinned() const { return is_pinned_; }

  /// Returns this process's scheduler. Without `create`, it is null if the group is unused here.
  std::shared_ptr<TaskScheduler> GetScheduler(bool create = true);

  /// Throws the Error that Add would throw.
  void CheckOpen();
  void Add(const Member& member);
  void Remove(const Member& member);
  GroupStatus Status();

  /// Releases the lease and rejects new members, even if handles remain. No-op if it has members.
  void Close();

 private:
  struct ProcessState {
    ~ProcessState();

    std::mutex mutex;
    std::shared_ptr<Lease> lease;
    size_t index = 0;
    std::shared_ptr<TaskScheduler> scheduler;
  };

  std::vector<std::string> GetMemberNames() const;
  void PublishModels();

  std::shared_ptr<ThreadPool> thread_pool_;
  bool is_pinned_ = false;
  std::vector<const Member*> members_;   ///< Guarded by BlockForks.
  std::atomic<bool> is_closed_ = false;  ///< Written under BlockForks.
  PerProcess<ProcessState> state_;
};

/// Registers a model with a group. See Model for the methods' contracts.
class GroupMembership {
 public:
  GroupMembership(CoreGroup group, std::string name);
  GroupMembership(const GroupMembership&) = delete;
  GroupMembership& operator=(const GroupMembership&) = delete;
  ~GroupMembership();

  const CoreGroup& group() const { return group_; }
  const std::string& name() const { return member_.name; }
  /// Throws InputError after Leave.
  void CheckLoaded() const;

  /// `task` must keep this object alive.
  void Post(std::function<void()> task) const;
  void Call(const std::function<void()>& task) const;

  void Start();
  void Stop();
  void Leave();

 private:
  void Drain() const;

  CoreGroup group_;
  Member member_;
};

/// Selects the group for a new model, as LoadOptions documents. Throws InputError.
CoreGroup ChooseGroup(std::optional<int> cores, const std::optional<GroupChoice>& group);

}  // namespace catamount
