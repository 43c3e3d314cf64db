#include "formats/topological_sort.h"

#include <map>
#include <unordered_map>

#include "base/check.h"

namespace catamount {

NodeOrder SortTopologically(std::span<const NodeConnections> nodes, const TensorNames& outputs,
                            const TensorNames& inputs) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].outputs) {
      Check(name.empty() || producers.emplace(name, i).second, "two nodes produce the tensor '{}'",
            name);
    }
  }
  for (const std::string& name : inputs) producers.erase(name);

  // Find the nodes that are reachable from the outputs, and count their incoming edges.
  struct Edges {
    std::vector<size_t> consumers;
    size_t in_degree = 0;
  };
  NodeOrder order;
  std::map<size_t, Edges> reachable;
  std::vector<size_t> pending;
  const auto visit_producer = [&](const std::string& name) -> Edges* {
    const auto producer = producers.find(name);
    if (producer == producers.end()) {
      order.external_inputs.insert(name);
      return nullptr;
    }
    const auto [entry, is_new] = reachable.try_emplace(producer->second);
    if (is_new) pending.push_back(producer->second);
    return &entry->second;
  };
  for (const std::string& name : outputs) visit_producer(name);
  std::set<size_t> ready;
  while (!pending.empty()) {
    const size_t consumer = pending.back();
    pending.pop_back();
    for (const TensorNames* names : {&nodes[consumer].inputs, &nodes[consumer].control_inputs}) {
      for (const std::string& name : *names) {
        Edges* producer = name.empty() ? nullptr : visit_producer(name);
        if (producer == nullptr) continue;
        producer->consumers.push_back(consumer);
        ++reachable[consumer].in_degree;
      }
    }
    if (reachable[consumer].in_degree == 0) ready.insert(consumer);
  }

  // Kahn's algorithm, which takes the ready node with the lowest index first.
  while (!ready.empty()) {
    const size_t next = ready.extract(ready.begin()).value();
    order.nodes.push_back(next);
    for (const size_t consumer : reachable[next].consumers) {
      if (--reachable[consumer].in_degree == 0) ready.insert(consumer);
    }
  }
  for (const auto& [index, edges] : reachable) {
    Check(edges.in_degree == 0, "node '{}' depends on a cycle", nodes[index].name);
  }
  return order;
}

}  // namespace catamount
