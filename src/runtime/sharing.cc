// The Model methods that concern its core group: queued tasks, stopping, and replicas.
#include <exception>

#include "runtime/model_impl.h"

namespace catamount {

const CoreGroup& Model::group() const { return impl_->membership().group(); }
const std::string& Model::name() const { return impl_->membership().name(); }

std::future<std::vector<Tensor>> Model::Submit(const NamedTensors& inputs) const {
  const auto promise = std::make_shared<std::promise<std::vector<Tensor>>>();
  std::future<std::vector<Tensor>> future = promise->get_future();
  impl_->membership().Post([impl = impl_, ordered = impl_->OrderInputs(inputs), promise]() mutable {
    try {
      // Release the model first, so that it leaves its group as soon as the caller drops it.
      const std::vector<Tensor> outputs = std::exchange(impl, nullptr)->Run(ordered);
      promise->set_value(outputs);
    } catch (...) {
      promise->set_exception(std::current_exception());
    }
  });
  return future;
}

void Model::Post(std::function<void()> task) const {
  impl_->membership().Post([impl = impl_, task = std::move(task)] { task(); });
}

void Model::ForEach(int count, const std::function<void(int)>& task) const {
  impl_->membership().Call([&] {
    ThreadPool& thread_pool = *impl_->plan_cache().thread_pool();
    const auto lock = thread_pool.AcquireLock();
    thread_pool.ForEach(count, task);
  });
}

void Model::Stop() const { impl_->membership().Stop(); }
void Model::Start() const { impl_->membership().Start(); }

void Model::Unload() const {
  impl_->membership().Leave();
  impl_->plan_cache().DropPlans();
}

Model Model::Replicate(const GroupChoice& group, std::optional<std::string> name) const {
  impl_->membership().CheckLoaded();
  return Model(std::make_shared<Impl>(
      impl_->artifact(), impl_->plan_cache().backend(), ChooseGroup({}, group),
      std::move(name).value_or(this->name()), impl_->plan_cache().weights()));
}

}  // namespace catamount
