#include "formats/symbols.h"

#include <cctype>

namespace catamount {

std::string Symbols::CreateName(std::string_view hint) {
  constexpr size_t kMaxLength = 48;
  std::string stem;
  for (const unsigned char c : hint.substr(0, kMaxLength)) {
    if (c < 0x80 && std::isalnum(c) != 0) {
      stem += static_cast<char>(c);
    } else if (!stem.empty() && !stem.ends_with('_')) {
      stem += '_';
    }
  }
  if (stem.ends_with('_')) stem.pop_back();
  if (stem.empty() || std::isdigit(stem.front()) != 0) stem.insert(0, "n");

  return names_.Allocate(stem);
}

void GraphSymbols::Update(const Graph& graph) {
  const auto& nodes = graph.nodes();
  auto node = last_seen_ != nullptr ? std::next(Graph::GetPosition(*last_seen_)) : nodes.begin();
  for (; node != nodes.end(); ++node) {
    last_seen_ = &*node;
    const bool defines =
        HoldsAny<op::Input, op::NonZero, op::Length, op::If, op::Loop, op::Custom>(node->op());
    CollectSymbols(node->op(), used);
    for (const TensorType& type : node->types()) {
      for (const Dim& dim : type.dims) {
        dim.CollectSymbols(used);
        if (const auto name = dim.symbol(); name && defines) defined.emplace(*name, dim);
      }
    }
  }
}

}  // namespace catamount
