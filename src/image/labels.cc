#include "image/labels.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/file.h"
#include "base/text.h"
#include "image/class_names.h"
#include "image/python_literal.h"

namespace catamount {
namespace {

using Json = nlohmann::json;

std::vector<std::string> ParseLines(std::string_view text) {
  std::vector<std::string_view> lines = SplitLines(text);
  // If a blank line represents a class, the model rejects the resulting label count.
  std::erase(lines, "");
  return {lines.begin(), lines.end()};
}

std::string ParseLabelEntry(const Json& entry, size_t index) {
  if (entry.is_string()) return entry.get<std::string>();
  Check<InputError>(
      entry.is_array() && !entry.empty() && std::ranges::all_of(entry, &Json::is_string),
      "label {} is not a string or a list of strings", index);
  std::string label = entry[0].get<std::string>();
  for (size_t i = 1; i < entry.size(); ++i) label += ' ' + entry[i].get<std::string>();
  return label;
}

Json ParseJsonOrPython(std::string_view text) {
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  if (!json.is_discarded()) return json;
  try {
    return Json::parse(ConvertPythonLiteralToJson(text), nullptr, true, true);
  } catch (const Json::exception& error) {
    // The message starts with a code, and ends with an excerpt that may split a character.
    std::string_view what = error.what();
    what = what.substr(0, what.find("; last read"));
    Fail<InputError>("the labels are not valid JSON or Python: {}",
                     what.substr(what.find(' ') + 1));
  }
}

/// The member of a model config that holds the labels, or null.
const Json* FindLabelMember(const Json& json) {
  for (const char* key : {"id2label", "label_names", "label2id", "names", "labels", "classes"}) {
    const auto member = json.find(key);
    if (member != json.end() && member->is_structured()) return &*member;
  }
  return nullptr;
}

std::optional<int64_t> ParseIndexValue(const Json& value) {
  if (value.is_structured()) return std::nullopt;
  return ParseWholeNumber(value.is_string() ? value.get<std::string>() : value.dump());
}

std::vector<std::string> ReadLabelMapping(const Json& mapping) {
  // {"0": "7"} goes from index to label, and {"7": 0} and {"cat": "0"} from label to index.
  bool are_keys_indices = !std::ranges::all_of(mapping, &Json::is_number);
  for (const auto& entry : mapping.items()) {
    are_keys_indices = are_keys_indices && ParseNumber<int64_t>(entry.key());
  }
  std::map<int64_t, std::string> by_index;
  for (const auto& entry : mapping.items()) {
    const std::optional<int64_t> index =
        are_keys_indices ? ParseNumber<int64_t>(entry.key()) : ParseIndexValue(entry.value());
    Check<InputError>(
        index.has_value(),
        "the entry '{}' has no class index; expected a mapping from index to label or "
        "from label to index, or a config with id2label",
        entry.key());
    const std::string label =
        are_keys_indices ? ParseLabelEntry(entry.value(), *index) : entry.key();
    const auto [existing, is_new] = by_index.emplace(*index, label);
    Check<InputError>(is_new, "the labels '{}' and '{}' both have the index {}", existing->second,
                      label, *index);
  }
  std::vector<std::string> labels;
  for (auto& [index, label] : by_index) {
    Check<InputError>(index == std::ssize(labels),
                      "the labels lack the index {}; expected the indices 0 to {}", labels.size(),
                      by_index.size() - 1);
    labels.push_back(std::move(label));
  }
  return labels;
}

std::vector<std::string> ParseStructuredLabels(std::string_view text) {
  Check<InputError>(IsUtf8Text(text), "the labels are not UTF-8 text; save them as UTF-8");
  const Json document = ParseJsonOrPython(text);
  const Json* member = FindLabelMember(document);
  const Json& json = member != nullptr ? *member : document;
  if (json.is_object()) return ReadLabelMapping(json);
  std::vector<std::string> labels;
  for (const Json& entry : json) labels.push_back(ParseLabelEntry(entry, labels.size()));
  return labels;
}

/// Returns `text` from the start of its list or mapping, or nullopt if it has one label per line.
std::optional<std::string_view> FindStructuredLabels(std::string_view text) {
  std::string_view rest = Trim(text);
  if (rest.starts_with("//") || rest.starts_with("/*") || rest.starts_with("```")) return text;
  while (rest.starts_with('#')) {
    rest = Trim(rest.substr(std::min(rest.find_first_of("\r\n"), rest.size())));
  }
  const auto is_in_name = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == ' ';
  };
  const std::string_view after_name(std::ranges::find_if_not(rest, is_in_name), rest.end());
  const bool is_assignment = after_name.starts_with('=');
  if (is_assignment) rest = Trim(after_name.substr(1));

  // A first line such as "[background]" is a label.
  const bool word_follows = rest.size() > 2 && std::isalpha(static_cast<uint8_t>(rest[1])) != 0 &&
                            rest.substr(1, 2) != "u'";
  const bool is_tuple = rest.starts_with('(') && (is_assignment || rest.starts_with("('"));
  if (word_follows || !(rest.starts_with('[') || rest.starts_with('{') || is_tuple)) {
    return std::nullopt;
  }
  return is_assignment ? rest : text;
}

}  // namespace

std::vector<std::string> ParseLabels(std::string_view text) {
  text = StripByteOrderMark(text);
  const std::optional<std::string_view> structured = FindStructuredLabels(text);
  std::vector<std::string> labels =
      structured ? ParseStructuredLabels(*structured) : ParseLines(text);
  Check<InputError>(!labels.empty(), "there are no labels");
  return labels;
}

std::vector<std::string> ReadLabels(const std::filesystem::path& path) {
  const MappedFile file(path);
  return WithErrorContext(path.string(), [&] { return ParseLabels(file.text()); });
}

}  // namespace catamount
