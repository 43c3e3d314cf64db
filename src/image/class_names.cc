#include "image/class_names.h"

#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <numeric>

#include "base/check.h"
#include "base/text.h"

namespace catamount {
namespace {

constexpr std::string_view kWordSeparators = " \t_-.,:/'()";

/// Composes `text`, and applies utf8proc's further `options`. Invalid UTF-8 is left unchanged.
std::string ComposeUnicode(std::string_view text, int options = 0) {
  utf8proc_uint8_t* data = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &data,
                   static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<void, decltype(&std::free)> owner(data, std::free);
  return size < 0 ? std::string(text) : std::string(data, data + size);
}

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

/// A name such as "n01440764 tench", "0 red" or "001.Albatross", in two parts.
struct PrefixedName {
  explicit PrefixedName(std::string_view name) : stem(Trim(name)) {
    const std::string_view word = stem.substr(0, stem.find_first_of(kWordSeparators));
    const std::string_view rest = stem.substr(word.size());
    const size_t start = std::min(rest.find_first_not_of(" \t_-.,:)"), rest.size());
    if (word.size() == 9 && std::tolower(static_cast<uint8_t>(word[0])) == 'n' &&
        std::ranges::all_of(word.substr(1), IsDigit)) {
      synset = ToLowerCase(word);
    } else if (start < rest.size() && !IsDigit(rest[start])) {
      number = ParseNumber<int64_t>(word, 0);
    }
    if (number || !synset.empty()) stem = rest.substr(start);
  }

  std::string synset;
  std::optional<int64_t> number;
  std::string_view stem;
};

/// Whether the labels start with their own positions, counted from 0 or from 1.
bool AreLabelsNumbered(std::span<const std::string> labels) {
  int64_t next = !labels.empty() && PrefixedName(labels[0]).number == 0 ? 0 : 1;
  return std::ranges::all_of(
      labels, [&](const std::string& label) { return PrefixedName(label).number == next++; });
}

}  // namespace

std::string NormalizeClassName(std::string_view name) {
  const std::string folded =
      ComposeUnicode(name, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE | UTF8PROC_LUMP);
  const std::string_view text = Trim(folded, " \t_()");
  std::string key;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_not_of(kWordSeparators, start), text.size());
    if (end == start) {
      key += text[start++];
      continue;
    }
    // Punctuation distinguishes "-1" from "1", "A-" from "A", and "1.5" from "15".
    if (start == 0 || end == text.size()) {
      key += text.substr(start, end - start);
    } else if (IsDigit(text[start - 1]) && IsDigit(text[end])) {
      key += ' ';
    }
    start = end;
  }
  return key;
}

std::optional<int64_t> ParseWholeNumber(std::string_view text) {
  constexpr double kMaxExactInteger = 1e15;
  const std::optional<double> number = ParseNumber(text, -kMaxExactInteger, kMaxExactInteger);
  if (!number || *number != std::floor(*number)) return std::nullopt;
  return static_cast<int64_t>(*number);
}

ClassNames::ClassNames(std::span<const std::string> labels, int64_t class_count)
    : class_count_(class_count) {
  const bool is_numbered = AreLabelsNumbered(labels);
  for (int64_t index = 0; index < std::ssize(labels); ++index) {
    const std::string& label = labels[index];
    const std::string key = NormalizeClassName(label);
    has_labels_ =
        has_labels_ || (key != fmt::format("label{}", index) && key != std::to_string(index));
    exact_[ComposeUnicode(label)].insert(index);
    normalized_[key].insert(index);

    const PrefixedName name(label);
    if (!name.synset.empty()) stems_[name.synset].insert(index);
    std::string_view stem = name.number && !is_numbered ? label : name.stem;
    stems_[NormalizeClassName(stem)].insert(index);
    while (!stem.empty()) {
      const size_t end = std::min(stem.find(','), stem.size());
      synonyms_[NormalizeClassName(stem.substr(0, end))].insert(index);
      stem = Trim(stem.substr(end), ", ");
    }
  }
}

std::set<int64_t> ClassNames::FindCandidates(std::string_view name) const {
  const auto look_up = [](const Index& index, const std::string& key) {
    const auto found = index.find(key);
    return key.empty() || found == index.end() ? std::set<int64_t>() : found->second;
  };
  std::set<int64_t> found = look_up(exact_, ComposeUnicode(name));
  if (!found.empty()) return found;
  const PrefixedName prefixed(name);
  const std::string key = NormalizeClassName(name);
  found = look_up(stems_, prefixed.synset);
  for (const Index* index : {&normalized_, &stems_, &synonyms_}) {
    if (found.empty()) found = look_up(*index, key);
  }
  if (!found.empty() || (prefixed.synset.empty() && !prefixed.number)) return found;
  for (const Index* index : {&stems_, &synonyms_}) {
    if (found.empty()) found = look_up(*index, NormalizeClassName(prefixed.stem));
  }
  // Any other number belongs to the name, as in "50 euro".
  std::erase_if(found, [&](int64_t index) {
    return prefixed.number && prefixed.number != index && prefixed.number != index + 1;
  });
  return found;
}

std::optional<int64_t> ClassNames::FindLabel(std::string_view name) const {
  const std::set<int64_t> candidates = FindCandidates(name);
  return candidates.size() == 1 ? std::optional(*candidates.begin()) : std::nullopt;
}

std::optional<int64_t> ClassNames::FindIndex(std::string_view text) const {
  const std::optional<int64_t> number = ParseWholeNumber(text);
  return number >= 0 && number < class_count_ ? number : std::nullopt;
}

int64_t ClassNames::GetLabel(std::string_view name) const {
  const std::set<int64_t> candidates = FindCandidates(name);
  if (candidates.size() == 1) return *candidates.begin();
  Check<InputError>(candidates.empty(),
                    "several of the model's classes are called '{}'; give the index instead", name);
  Check<InputError>(has_labels_,
                    "the model has no labels to look '{}' up in; compile it with labels", name);
  Fail<InputError>("none of the model's labels is '{}'", name);
}

int64_t ClassNames::GetIndex(std::string_view text) const {
  if (const std::optional<int64_t> index = FindIndex(text)) return *index;
  Fail<InputError>("there is no class {}; the model's classes are 0 to {}", text, class_count_ - 1);
}

// Most ImageNet labels lack the identifiers that name its directories. They are in the identifiers'
// order if they start and end as that order does.
bool ClassNames::IsImageNetInOrder(std::span<const std::string> names) const {
  constexpr int64_t kImageNetClasses = 1000;
  return class_count_ == kImageNetClasses && std::ssize(names) == kImageNetClasses &&
         names.front() == "n01440764" && names.back() == "n15075141" && !FindLabel(names.front()) &&
         FindLabel("tench") == 0 &&
         (FindLabel("toilet tissue") == class_count_ - 1 ||
          FindLabel("toilet paper") == class_count_ - 1);
}

DirectoryClasses ClassNames::MatchDirectories(std::span<const std::string> names) const {
  DirectoryClasses result = {std::vector<int64_t>(names.size())};
  std::iota(result.classes.begin(), result.classes.end(), 0);
  if (IsImageNetInOrder(names)) return result;
  const auto is_index = [this](const std::string& name) { return FindIndex(name).has_value(); };
  if (!has_labels_ && std::ssize(names) == class_count_ && std::ranges::none_of(names, is_index) &&
      !FindLabel(names.front())) {
    result.is_order_assumed = true;
    return result;
  }
  WithErrorContext(
      fmt::format("cannot match {} subdirectories to {} classes", names.size(), class_count_), [&] {
        std::ranges::transform(names, result.classes.begin(), [this](const std::string& name) {
          return ParseWholeNumber(name) && !FindLabel(name) ? GetIndex(name) : GetLabel(name);
        });
      });
  return result;
}

std::vector<int64_t> ClassNames::MatchLabels(std::span<const std::string> labels) const {
  std::vector<int64_t> classes(labels.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::vector<std::string_view> unmatched;
  int64_t moved_count = 0;
  for (int64_t index = 0; index < std::ssize(labels); ++index) {
    std::set<int64_t> candidates = FindCandidates(labels[index]);
    const std::string_view stem = PrefixedName(labels[index]).stem;
    if (candidates.empty()) candidates = FindCandidates(stem.substr(0, stem.find(',')));
    if (candidates.contains(index)) continue;
    if (candidates.size() == 1) {
      classes[index] = *candidates.begin();
      ++moved_count;
    } else {
      unmatched.emplace_back(labels[index]);
    }
  }
  const bool is_permutation = std::set(classes.begin(), classes.end()).size() == classes.size();
  if (unmatched.empty() && is_permutation) return classes;

  // Published lists of the same classes word some labels differently, in the same order.
  constexpr int64_t kMinMatchedPercent = 90;
  const int64_t matched_count = std::ssize(labels) - std::ssize(unmatched) - moved_count;
  bool has_swap = false;
  for (int64_t index = 0; index < std::ssize(classes); ++index) {
    has_swap = has_swap || (classes[index] != index && classes[classes[index]] == index);
  }
  if (!has_swap && 100 * matched_count >= kMinMatchedPercent * class_count_) {
    std::iota(classes.begin(), classes.end(), 0);
    return classes;
  }
  Check<InputError>(!unmatched.empty(), "several of its labels match the same class of the model");
  Fail<InputError>("its label '{}' does not match exactly one of the model's labels", unmatched[0]);
}

}  // namespace catamount
