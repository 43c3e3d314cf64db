#include "scheduler/memory_budget.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <latch>
#include <utility>

namespace catamount::testing {
namespace {

using scheduler::MemoryBudget;
using scheduler::MemoryBudgetError;

constexpr size_t kMebibyte = size_t{1} << 20;
/// Gives a budget capacity of 32 MiB.
constexpr size_t kProcessLimit = 64 * kMebibyte;

enum class ChargeResult { kAccepted, kTransientFailure, kPermanentFailure };

ChargeResult TryCharge(MemoryBudget& budget, MemoryBudget::Usage usage, size_t mebibytes) {
  try {
    const MemoryReservation memory(mebibytes * kMebibyte, budget.OpenAccount(usage));
    return ChargeResult::kAccepted;
  } catch (const MemoryBudgetError& error) {
    return error.is_transient() ? ChargeResult::kTransientFailure : ChargeResult::kPermanentFailure;
  }
}

TEST(MemoryBudget, DistinguishesTransientFromPermanentFailures) {
  using enum MemoryBudget::Usage;
  const auto budget = std::make_shared<MemoryBudget>(kProcessLimit);
  ASSERT_EQ(budget->capacity(), 32 * kMebibyte);
  const MemoryReservation model(12 * kMebibyte, budget->OpenAccount(kModel));
  const MemoryReservation body(6 * kMebibyte, budget->OpenAccount(kBody));
  EXPECT_EQ(TryCharge(*budget, kInference, 14), ChargeResult::kAccepted);
  EXPECT_EQ(TryCharge(*budget, kInference, 15), ChargeResult::kTransientFailure);
  EXPECT_EQ(TryCharge(*budget, kInference, 21), ChargeResult::kPermanentFailure);
  EXPECT_EQ(TryCharge(*budget, kBody, 4), ChargeResult::kAccepted);
  EXPECT_EQ(TryCharge(*budget, kBody, 5), ChargeResult::kTransientFailure);
  EXPECT_EQ(TryCharge(*budget, kBody, 11), ChargeResult::kPermanentFailure);
  EXPECT_EQ(TryCharge(*budget, kModel, 15), ChargeResult::kTransientFailure);
  EXPECT_EQ(TryCharge(*budget, kModel, 21), ChargeResult::kPermanentFailure);
  EXPECT_EQ(budget->GetUsedBytes(), 18 * kMebibyte);
}

TEST(MemoryBudget, StepsThatDoNotFitTogetherRunOneAfterAnother) {
  const auto budget = std::make_shared<MemoryBudget>(kProcessLimit);
  std::latch both_hold_memory(2);
  std::atomic<int> attempt_count = 0;
  const auto run_step = [&] {
    bool is_first_attempt = true;
    budget->RunStep(budget->OpenAccount(MemoryBudget::Usage::kInference), [&] {
      ++attempt_count;
      const auto first = Allocate(12 * kMebibyte);
      if (std::exchange(is_first_attempt, false)) both_hold_memory.arrive_and_wait();
      const auto second = AllocatePages(12 * kMebibyte);
    });
  };
  auto other = std::async(std::launch::async, run_step);
  EXPECT_NO_THROW(run_step());
  EXPECT_NO_THROW(other.get());
  EXPECT_GT(attempt_count, 2);
  EXPECT_EQ(budget->GetUsedBytes(), 0);
}

}  // namespace
}  // namespace catamount::testing
