// Requests for the scheduler's tests.
#pragma once

#include <gmock/gmock.h>

#include <future>
#include <memory>
#include <string>
#include <typeindex>
#include <vector>

#include "scheduler/request.h"

namespace catamount::testing {

/// What Request::on_complete received.
struct RequestOutcome {
  std::vector<float> values;  ///< The first output element of each item.
  std::type_index error_type = typeid(void);
  std::string error_message;
};

MATCHER_P(SucceededWith, values, "") {
  *result_listener << ::testing::PrintToString(arg.values) << arg.error_message;
  return arg.error_message.empty() && arg.values == values;
}

template <class... Values>
auto HasValues(Values... values) {
  return SucceededWith(std::vector<float>{static_cast<float>(values)...});
}

template <class E>
auto HasError(const std::string& text) {
  return ::testing::AllOf(
      ::testing::Field(&RequestOutcome::error_type, std::type_index(typeid(E))),
      ::testing::Field(&RequestOutcome::error_message, ::testing::HasSubstr(text)));
}

/// Feeds one tensor per item to the input "x".
struct TensorPipeline : scheduler::Pipeline {
  int item_count() const override { return static_cast<int>(items.size()); }

  NamedTensors Preprocess(const Model& /*model*/, int item_index) override {
    on_preprocess();
    return {{"x", items[item_index]}};
  }

  void Postprocess(const Model& /*model*/,
                   std::span<const scheduler::Outputs> item_outputs) override {
    for (const auto& outputs : item_outputs) values.push_back(outputs[0].values<float>()[0]);
  }

  std::vector<Tensor> items;
  std::function<void()> on_preprocess = [] {};
  std::vector<float> values;
};

/// Returns an input of MakeScalingModel that is filled with `value`.
inline Tensor MakeRow(float value) {
  return Tensor::Of<float>({1, 4}, std::vector<float>(4, value));
}

/// A request and the future of its outcome. A second completion terminates the test program.
struct TestRequest {
  explicit TestRequest(std::vector<Tensor> items) {
    pipeline->items = std::move(items);
    const auto promise = std::make_shared<std::promise<RequestOutcome>>();
    outcome = promise->get_future();
    request.pipeline = pipeline;
    request.on_complete = [promise, source = pipeline](const std::exception_ptr& error) {
      if (!error) return promise->set_value({source->values});
      try {
        std::rethrow_exception(error);
      } catch (const std::exception& exception) {
        promise->set_value({{}, typeid(exception), exception.what()});
      }
    };
  }

  std::shared_ptr<TensorPipeline> pipeline = std::make_shared<TensorPipeline>();
  scheduler::Request request;
  std::future<RequestOutcome> outcome;
};

inline bool IsReady(const std::future<RequestOutcome>& outcome) {
  return outcome.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace catamount::testing
