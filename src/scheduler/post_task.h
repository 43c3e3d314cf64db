#pragma once

#include <future>
#include <memory>
#include <utility>

#include "base/memory.h"
#include "catamount/model.h"

namespace catamount::scheduler {

/// Posts `body` as a task of `model`, charged to the caller's active memory account. Returns the
/// future of its result.
template <class Body>
auto PostTask(const Model& model, Body body) {
  using Result = decltype(body());
  const auto task = std::make_shared<std::packaged_task<Result()>>(std::move(body));
  std::future<Result> result = task->get_future();
  model.Post([task, account = MemoryAccountScope::GetActiveAccount()] {
    const MemoryAccountScope scope(account);
    (*task)();
  });
  return result;
}

}  // namespace catamount::scheduler
