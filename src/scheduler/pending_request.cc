#include "scheduler/pending_request.h"

#include <utility>

#include "base/check.h"

namespace catamount::scheduler {

PendingRequest::PendingRequest(Request request, MemoryBudget* budget)
    : request_(std::move(request)),
      budget_(budget),
      item_outputs_(request_.pipeline->item_count()),
      unfinished_item_count_(request_.pipeline->item_count()) {
  Check<InputError>(!item_outputs_.empty(), "a request needs at least 1 item, but has 0");
  if (budget != nullptr) {
    account_ = budget->OpenAccount(MemoryBudget::Usage::kInference, request_.body_bytes);
  }
}

void PendingRequest::RunWithinBudget(const std::function<void()>& stage) const {
  return budget_ == nullptr ? stage() : budget_->RunStep(account_, stage);
}

bool PendingRequest::RunStage(const std::function<void()>& stage) {
  try {
    // The checks are inside the step, since the budget may delay or retry it.
    RunWithinBudget([&] {
      if (!IsActive()) return;
      Check<DeadlineExceededError>(Clock::now() < request_.deadline, "the deadline has expired");
      stage();
    });
  } catch (const std::exception&) {
    Complete(std::current_exception());
  }
  return IsActive();
}

void PendingRequest::FinishItem(const Model& model, int item_index, Outputs outputs) {
  item_outputs_[item_index] = std::move(outputs);
  if (--unfinished_item_count_ > 0) return;
  if (RunStage([&] { request_.pipeline->Postprocess(model, item_outputs_); })) Complete(nullptr);
}

void PendingRequest::Complete(const std::exception_ptr& error) {
  if (!is_complete_.exchange(true)) request_.on_complete(error);
}

}  // namespace catamount::scheduler
