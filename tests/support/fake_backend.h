// A fake back end for tests of the runtime, and helpers that wrap a graph in a Model.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "graph/builder.h"
#include "graph/interpreter.h"
#include "runtime/model_impl.h"

namespace catamount::testing {

/// It packs each constant by reversing its bytes, and interprets the graph with the packed values.
class FakeBackend : public Backend {
 public:
  std::string name = "fake";
  std::string packing_name = "reversed 1";
  /// Layer names: those that it does not support; one that it miscomputes; and one that it
  /// miscomputes only if it is the sole consumer of its input, as a faulty fusion would.
  std::set<std::string> unsupported;
  std::string wrong;
  std::string wrong_when_fused;
  /// Layers, by name, whose float results it multiplies by a factor.
  std::map<std::string, double> gains;

  mutable int plan_count = 0;
  mutable int packed_weight_count = 0;
  long CountLivePlans() const { return token_.use_count() - 1; }

  std::string_view device() const override { return "fake"; }
  std::string_view target() const override { return name; }
  bool IsAvailable() const override { return true; }
  std::string packing() const override { return packing_name; }
  std::string GetUnsupportedReason(const Node& node) const override {
    return unsupported.contains(node.name()) ? "it is listed" : "";
  }

  std::unique_ptr<Plan> MakePlan(const Graph& graph, int /*cores*/,
                                 WeightStore& weights) const override {
    Check<Error>(graph.GetSymbols().empty(), "a back end was given symbols");
    ++plan_count;
    auto plan = std::make_unique<FakePlan>();
    plan->token = token_;
    Builder builder(plan->graph);
    std::map<const Node*, Value> copies;
    for (const Node& node : graph.nodes()) {
      builder.set_name(node.name());
      std::vector<Value> operands;
      for (const Value input : node.inputs()) operands.push_back(copies.at(&input.node()));
      const auto* constant = node.As<op::Constant>();
      Value copy =
          builder.Add(constant != nullptr ? Pack(*constant, weights, *plan) : node.op(), operands);
      const bool is_fused = !operands.empty() && node.input(0).has_one_use();
      if (!node.types().empty() && !node.name().empty() && !operands.empty() &&
          (node.name() == wrong || (node.name() == wrong_when_fused && is_fused))) {
        copy = builder.Binary(op::Binary::Kind::kAdd, copy, 1.0);
      }
      if (gains.contains(node.name()) && !operands.empty() && node.As<op::Output>() == nullptr) {
        copy = builder.Binary(op::Binary::Kind::kMul, copy, gains.at(node.name()));
      }
      copies[&node] = copy;
    }
    return plan;
  }

 private:
  struct FakePlan : Plan {
    Graph graph;
    std::vector<std::shared_ptr<const Blob>> packed;
    std::shared_ptr<int> token;

    void Run(std::span<const Tensor> inputs, std::span<Tensor> outputs, ThreadPool& /*thread_pool*/,
             std::vector<StepTime>* times) const override {
      const std::vector<Tensor> results = Interpret(graph, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        Check<Error>(GetTensorType(results[i]) == GetTensorType(outputs[i]),
                     "an output has the wrong type");
        std::ranges::copy(results[i].bytes(), outputs[i].bytes().begin());
      }
      if (times != nullptr) times->push_back({"all", "fake", 100, 0.5});
    }
  };

  Op Pack(const op::Constant& constant, WeightStore& weights, FakePlan& plan) const {
    const auto pack = [&](std::span<std::byte> bytes) {
      ++packed_weight_count;
      std::ranges::reverse_copy(constant.data.bytes(), bytes.begin());
    };
    const std::string key = std::to_string(constant.data.checksum());
    const Blob& packed =
        *plan.packed.emplace_back(weights.GetOrPack(key, constant.data.size(), pack));
    Tensor unpacked(constant.type.dtype, ToShape(constant.type.dims));
    std::ranges::reverse_copy(packed.bytes(), unpacked.bytes().begin());
    return op::Constant::FromTensor(unpacked);
  }

  std::shared_ptr<int> token_ = std::make_shared<int>();
};

inline Artifact MakeArtifact(Graph graph, Artifact rest = {}) {
  rest.graph = std::make_shared<const Graph>(std::move(graph));
  return rest;
}

/// A null `backend` selects the interpreter.
inline Model MakeModel(Artifact artifact, const std::shared_ptr<const Backend>& backend = nullptr) {
  return Model(
      std::make_shared<Model::Impl>(std::move(artifact), backend, CoreGroup::Unpinned(1), "model"));
}

}  // namespace catamount::testing
