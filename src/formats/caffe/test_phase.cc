#include "formats/caffe/test_phase.h"

#include <algorithm>
#include <set>
#include <string>

#include "base/check.h"
#include "formats/caffe/data_layers.h"

namespace catamount::caffe {
namespace {

using BlobNames = std::set<std::string>;

bool MatchesRule(const schema::Rule& rule, const schema::State& state) {
  const auto has_stage = [&](const std::string& stage) {
    return std::ranges::count(state.stage(), stage) > 0;
  };
  return (!rule.has_phase() || rule.phase() == schema::TEST) &&
         (!rule.has_min_level() || state.level() >= rule.min_level()) &&
         (!rule.has_max_level() || state.level() <= rule.max_level()) &&
         std::ranges::all_of(rule.stage(), has_stage) &&
         std::ranges::none_of(rule.not_stage(), has_stage);
}

bool IsInTestPhase(const schema::Layer& layer, const schema::State& state) {
  Check(layer.include().empty() || layer.exclude().empty(),
        "layer '{}' has both 'include' and 'exclude'", layer.name());
  const auto matches = [&](const schema::Rule& rule) { return MatchesRule(rule, state); };
  return layer.include().empty() ? std::ranges::none_of(layer.exclude(), matches)
                                 : std::ranges::any_of(layer.include(), matches);
}

/// Whether `layer` is a loss or a metric, whose first bottom is a prediction.
bool IsCriterion(const schema::Layer& layer) {
  const std::string& type = layer.type();
  return type.ends_with("Loss") || type == "Accuracy" || type == "DetectionEvaluate";
}

bool IsSink(const schema::Layer& layer) {
  return IsCriterion(layer) || layer.type() == "Silence" || layer.type() == "HDF5Output";
}

/// Ranks a softmax loss above other losses and those above metrics, then by loss weight.
std::pair<int, float> GetPriority(const Layer* criterion) {
  const schema::Layer& spec = criterion->spec;
  const int type_rank =
      spec.type() == "SoftmaxWithLoss" ? 2 : static_cast<int>(spec.type().ends_with("Loss"));
  return {type_rank, spec.loss_weight().empty() ? 1 : spec.loss_weight(0)};
}

/// Returns the blobs that no later layer consumes, except for the model's inputs.
BlobNames FindUnconsumedBlobs(const std::vector<Layer>& layers) {
  BlobNames unconsumed;
  for (const Layer& layer : layers) {
    for (const std::string& bottom : layer.spec.bottom()) unconsumed.erase(bottom);
    if (!IsDataLayer(layer.spec))
      unconsumed.insert(layer.spec.top().begin(), layer.spec.top().end());
  }
  return unconsumed;
}

BlobNames CollectTops(const std::vector<Layer>& layers) {
  BlobNames tops;
  for (const Layer& layer : layers) tops.insert(layer.spec.top().begin(), layer.spec.top().end());
  return tops;
}

/// Returns the blob that `criterion` evaluates. If the criterion includes an activation, that is
/// appended to `layers`, unless they already have it.
std::string AddPrediction(const Layer& criterion, std::vector<Layer>& layers) {
  const std::string& scores = criterion.spec.bottom(0);
  const bool is_softmax = criterion.spec.type() == "SoftmaxWithLoss";
  if (!is_softmax && criterion.spec.type() != "SigmoidCrossEntropyLoss") return scores;
  const std::string type = is_softmax ? "Softmax" : "Sigmoid";
  for (const Layer& layer : layers) {
    const schema::Layer& spec = layer.spec;
    if (spec.type() == type && std::ranges::count(spec.bottom(), scores) > 0 &&
        spec.top_size() == 1) {
      return spec.top(0);
    }
  }
  const std::string name = CollectTops(layers).contains("prob") ? scores + "/prob" : "prob";
  Layer activation = criterion;
  activation.spec.set_type(type);
  activation.spec.mutable_bottom()->DeleteSubrange(1, criterion.spec.bottom_size() - 1);
  activation.spec.clear_top();
  activation.spec.add_top(name);
  layers.push_back(std::move(activation));
  return name;
}

/// Returns the criteria of the highest priority. Among softmax losses, only the last is returned.
std::vector<const Layer*> SelectMainCriteria(std::vector<const Layer*> criteria) {
  if (criteria.empty()) return criteria;
  const auto max_priority = GetPriority(std::ranges::max(criteria, {}, GetPriority));
  std::erase_if(criteria,
                [&](const Layer* criterion) { return GetPriority(criterion) < max_priority; });
  if (!criteria.empty() && criteria.back()->spec.type() == "SoftmaxWithLoss")
    return {criteria.back()};
  return criteria;
}

}  // namespace

TestNet ExtractTestNet(const Prototxt& prototxt) {
  TestNet net;
  for (const Layer& layer : prototxt.layers) {
    if (IsInTestPhase(layer.spec, prototxt.state) && !IsSink(layer.spec)) {
      net.layers.push_back(layer);
    }
  }

  // A loss that exists only in the training phase still identifies the prediction.
  const BlobNames tops = CollectTops(net.layers);
  BlobNames outputs = FindUnconsumedBlobs(net.layers);
  std::vector<const Layer*> criteria;
  for (const Layer& layer : prototxt.layers) {
    const schema::Layer& spec = layer.spec;
    if (!IsCriterion(spec) && spec.type() != "Silence") continue;
    for (const std::string& bottom : spec.bottom()) outputs.erase(bottom);
    if (IsCriterion(spec) && spec.bottom_size() > 0 && tops.contains(spec.bottom(0))) {
      criteria.push_back(&layer);
    }
  }
  for (const Layer* criterion : SelectMainCriteria(criteria))
    outputs.insert(AddPrediction(*criterion, net.layers));

  for (const Layer& layer : net.layers) {
    for (const std::string& top : layer.spec.top()) {
      if (outputs.erase(top) > 0) net.outputs.push_back(top);
    }
  }
  return net;
}

}  // namespace catamount::caffe
