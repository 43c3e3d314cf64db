#include "formats/mxnet/attributes.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/check.h"
#include "base/limits.h"
#include "base/text.h"

namespace catamount::mxnet {
namespace {

/// Whether the attribute only affects training, device assignment or tuning, on any operator.
bool IsAnnotation(std::string_view name) {
  constexpr auto kSuffixes = std::to_array<std::string_view>(
      {"ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "workspace",
       "cudnn_tune", "cudnn_off", "num_args"});
  const auto has_suffix = [&](std::string_view suffix) { return name.ends_with(suffix); };
  return (name.starts_with("__") && name.ends_with("__")) ||
         std::ranges::any_of(kSuffixes, has_suffix);
}

}  // namespace

std::vector<std::string_view> AttributeDecoder::SplitTuple(std::string_view text) {
  std::vector<std::string_view> elements;
  for (text = Trim(text, " ()[],"); !text.empty();) {
    const size_t comma = std::min(text.find(','), text.size());
    elements.push_back(Trim(text.substr(0, comma)));
    text.remove_prefix(std::min(comma + 1, text.size()));
  }
  return elements;
}

void AttributeDecoder::Parse(std::string_view text, bool& value) {
  const std::string word = ToLowerCase(Trim(text));
  value = word == "true" || word == "1";
  Check(value || word == "false" || word == "0", "expected True or False, but got '{}'", text);
}

void AttributeDecoder::Parse(std::string_view text, int64_t& value) {
  double number = 0;
  Parse(text, number);
  Check(number == std::trunc(number), "expected an integer, but got '{}'", text);
  // Larger than any dimension, and small enough that arithmetic on it cannot overflow.
  constexpr auto kMaxMagnitude = static_cast<double>(2 * kMaxElements);
  value = static_cast<int64_t>(std::clamp(number, -kMaxMagnitude, kMaxMagnitude));
}

void AttributeDecoder::Parse(std::string_view text, float& value) {
  double number = 0;
  Parse(text, number);
  value = static_cast<float>(number);
}

void AttributeDecoder::Parse(std::string_view text, double& value) {
  const std::string_view digits = Trim(text, " L");  // Python 2 prints long integers as 3L.
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  Check(error == std::errc() && end == digits.data() + digits.size(),
        "expected a number, but got '{}'", text);
}

Attributes::Attributes(const Layer& layer) : layer_(&layer) {
  for (const auto& [name, text] : layer.attributes) {
    if (text == "None" || AttributeDecoder::SplitTuple(text).empty()) continue;
    AddAttribute(name, text);
    if (IsAnnotation(name)) IgnoreAttribute(name);
  }
}

}  // namespace catamount::mxnet
