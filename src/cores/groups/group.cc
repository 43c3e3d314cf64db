#include "cores/groups/group.h"

#include <array>

#include "base/check.h"
#include "cores/groups/topology.h"

namespace catamount {
namespace {

constexpr std::string_view kClosedMessage = "the core group has been replaced by others";

}  // namespace

CoreGroup::Impl::ProcessState::~ProcessState() {
  if (scheduler != nullptr) scheduler->Close();
}

CoreGroup::Impl::Impl(int size) : thread_pool_(std::make_shared<ThreadPool>(size)) {}

CoreGroup::Impl::Impl(std::shared_ptr<Lease> lease, size_t index)
    : thread_pool_(std::make_shared<ThreadPool>(lease->cpus(index).size())), is_pinned_(true) {
  thread_pool_->Pin(lease->cpus(index));
  state_->lease = std::move(lease);
  state_->index = index;
}

std::shared_ptr<TaskScheduler> CoreGroup::Impl::GetScheduler(bool create) {
  ProcessState& state = *state_;
  const std::scoped_lock lock(state.mutex);
  if (state.scheduler != nullptr || !create) return state.scheduler;
  if (!is_pinned_ || is_closed_)
    return state.scheduler = std::make_shared<TaskScheduler>(std::nullopt);

  if (state.lease == nullptr) {
    state.lease = WithErrorContext("a forked process needs cores of its own", [this] {
      return std::make_shared<Lease>(GetLeaseDirectory(), ReadTopology(),
                                     std::array{thread_pool_->size()});
    });
    state.lease->PublishModels(0, GetMemberNames());
    const auto pool_lock = thread_pool_->AcquireLock();
    thread_pool_->Pin(state.lease->cpus(0));
  }
  return state.scheduler = std::make_shared<TaskScheduler>(state.lease->cpus(state.index)[0]);
}

void CoreGroup::Impl::CheckOpen() {
  Check<InputError>(!is_closed_, kClosedMessage);
  GetScheduler();
}

void CoreGroup::Impl::Add(const Member& member) {
  CheckOpen();
  {
    const auto lock = BlockForks();
    Check<InputError>(!is_closed_, kClosedMessage);
    members_.push_back(&member);
  }
  PublishModels();
}

void CoreGroup::Impl::Remove(const Member& member) {
  {
    const auto lock = BlockForks();
    std::erase(members_, &member);
  }
  PublishModels();
}

GroupStatus CoreGroup::Impl::Status() {
  GroupStatus status = {.cores = thread_pool_->size(), .models = GetMemberNames()};
  ProcessState& state = *state_;
  const std::scoped_lock lock(state.mutex);
  if (state.lease != nullptr) status.cpus = state.lease->cpus(state.index);
  if (state.scheduler != nullptr) state.scheduler->FillStatus(status);
  return status;
}

void CoreGroup::Impl::Close() {
  {
    const auto lock = BlockForks();
    if (!members_.empty()) return;
    is_closed_ = true;
  }
  ProcessState& state = *state_;
  const std::scoped_lock lock(state.mutex);
  state.lease.reset();
}

std::vector<std::string> CoreGroup::Impl::GetMemberNames() const {
  const auto lock = BlockForks();
  std::vector<std::string> names;
  names.reserve(members_.size());
  for (const Member* member : members_) names.push_back(member->name);
  return names;
}

void CoreGroup::Impl::PublishModels() {
  ProcessState& state = *state_;
  const std::scoped_lock lock(state.mutex);
  if (state.lease != nullptr) state.lease->PublishModels(state.index, GetMemberNames());
}

CoreGroup CoreGroup::Unpinned(std::optional<int> cores) {
  return CoreGroup(std::make_shared<Impl>(cores ? *cores : AvailableCores()));
}

int CoreGroup::cores() const { return impl_->thread_pool()->size(); }
GroupStatus CoreGroup::Status() const { return impl_->Status(); }

GroupMembership::GroupMembership(CoreGroup group, std::string name)
    : group_(std::move(group)), member_{.name = std::move(name)} {
  group_.impl().Add(member_);
}

GroupMembership::~GroupMembership() { group_.impl().Remove(member_); }

void GroupMembership::CheckLoaded() const {
  if (member_.state == Member::State::kUnloaded) member_.CheckStarted();
}

void GroupMembership::Post(std::function<void()> task) const {
  group_.impl().GetScheduler()->Post(member_, std::move(task));
}

void GroupMembership::Call(const std::function<void()>& task) const {
  group_.impl().GetScheduler()->Call(member_, task);
}

void GroupMembership::Start() {
  auto stopped = Member::State::kStopped;
  member_.state.compare_exchange_strong(stopped, Member::State::kStarted);
  CheckLoaded();
}

void GroupMembership::Stop() {
  auto started = Member::State::kStarted;
  member_.state.compare_exchange_strong(started, Member::State::kStopped);
  Drain();
}

void GroupMembership::Leave() {
  member_.state = Member::State::kUnloaded;
  Drain();
  group_.impl().Remove(member_);
}

void GroupMembership::Drain() const {
  if (const auto scheduler = group_.impl().GetScheduler(/*create=*/false))
    scheduler->Drain(member_);
}

}  // namespace catamount
