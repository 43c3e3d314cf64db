#include "formats/tensorflow/operation.h"

#include <fmt/core.h>

#include "base/text.h"

namespace catamount::tensorflow {

Port Port::Parse(std::string_view tensor) {
  const size_t colon = tensor.rfind(':');
  if (colon == std::string_view::npos) return {std::string(tensor)};
  const auto index = ParseNumber<uint16_t>(tensor.substr(colon + 1));
  if (!index) return {std::string(tensor)};
  return {std::string(tensor.substr(0, colon)), *index};
}

std::string Port::name() const {
  return index == 0 ? operation : fmt::format("{}:{}", operation, index);
}

const schema::Attribute& GetAttributeOrEmpty(const schema::Node& node, std::string_view name) {
  for (const auto& attribute : node.attributes()) {
    if (attribute.name() == name) return attribute.value();
  }
  return schema::Attribute::default_instance();
}

}  // namespace catamount::tensorflow
