#include "formats/caffe/ssa.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/check.h"
#include "formats/caffe/data_layers.h"

namespace catamount::caffe {
namespace {

/// Gives a unique name to each version of a blob, as the layers write it in file order.
class BlobVersions {
 public:
  explicit BlobVersions(const TestNet& net) {
    for (const Layer& layer : net.layers) {
      for (const std::string& top : layer.spec.top()) ++remaining_write_counts_[top];
    }
  }

  const std::string& Read(const std::string& blob) const {
    const auto found = current_names_.find(blob);
    Check(found != current_names_.end(), "no earlier layer produces the blob '{}'", blob);
    return found->second;
  }

  const std::string& Write(const schema::Layer& layer, const std::string& blob, bool is_input) {
    Check(!blob.empty(), "a top has no name");
    Check(!current_names_.contains(blob) || std::ranges::count(layer.bottom(), blob) > 0,
          "an earlier layer also produces the blob '{}'", blob);
    const bool is_last = --remaining_write_counts_[blob] == 0;
    std::string name = blob;
    if (!(is_input || is_last) || used_names_.contains(name)) name += "@" + layer.name();
    if (used_names_.contains(name)) name += fmt::format("#{}", used_names_.size());
    used_names_.insert(name);
    return current_names_[blob] = name;
  }

 private:
  std::map<std::string, int> remaining_write_counts_;
  std::map<std::string, std::string> current_names_;
  std::set<std::string> used_names_;
};

}  // namespace

SsaNet ConvertToSsa(const TestNet& net) {
  // DummyData is a constant, unless the network has no other data layer.
  const auto is_dummy = [](const Layer& layer) { return layer.spec.type() == "DummyData"; };
  const bool has_data = std::ranges::any_of(
      net.layers, [&](const Layer& layer) { return IsDataLayer(layer.spec) && !is_dummy(layer); });

  SsaNet ssa;
  BlobVersions versions(net);
  for (const Layer& layer : net.layers) {
    const schema::Layer& spec = layer.spec;
    const bool is_input = IsDataLayer(spec) && !(has_data && is_dummy(layer));
    NodeConnections connections = {spec.name()};
    WithErrorContext(fmt::format("layer '{}' ({})", spec.name(), spec.type()), [&] {
      for (const std::string& blob : spec.bottom())
        connections.inputs.push_back(versions.Read(blob));
      for (const std::string& blob : spec.top()) {
        connections.outputs.push_back(versions.Write(spec, blob, is_input));
      }
    });
    if (is_input) {
      for (int i = 0; i < spec.top_size(); ++i)
        ssa.inputs.push_back({connections.outputs[i], &layer, i});
    } else {
      ssa.nodes.push_back(std::move(connections));
      ssa.layers.push_back(&layer);
    }
  }
  for (const std::string& blob : net.outputs) ssa.outputs.push_back(versions.Read(blob));
  return ssa;
}

}  // namespace catamount::caffe
