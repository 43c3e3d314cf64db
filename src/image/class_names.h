// Matching a data set's class names to a model's labels.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace catamount {

/// `name` in Unicode NFKC, case-folded, and without the spaces and punctuation between its words.
std::string NormalizeClassName(std::string_view name);

/// An integer, which may be written as "3.0" or "3e+00".
std::optional<int64_t> ParseWholeNumber(std::string_view text);

struct DirectoryClasses {
  std::vector<int64_t> classes;
  /// Whether the model has no labels, so that the directories' sorted order was assumed.
  bool is_order_assumed = false;
};

/// A name matches a label exactly; else after NormalizeClassName; else a part of it, such as
/// "n01440764" or "tench" in "n01440764 tench, Tinca tinca", or "red" in "0 red".
class ClassNames {
 public:
  /// `labels` may be empty. Placeholders such as "LABEL_0" count as no labels.
  ClassNames(std::span<const std::string> labels, int64_t class_count);

  bool has_labels() const { return has_labels_; }

  /// Returns the class that `name` matches, if it is unique.
  std::optional<int64_t> FindLabel(std::string_view name) const;
  /// Returns `text` as a number, if that is a valid class index.
  std::optional<int64_t> FindIndex(std::string_view text) const;
  /// Like the two above, but they throw InputError instead of returning nullopt.
  int64_t GetLabel(std::string_view name) const;
  int64_t GetIndex(std::string_view text) const;

  /// The class of each of a data set's sorted subdirectories: its label, or else its index. For a
  /// model without labels and with a class for each, the sorted order is assumed, as in training
  /// frameworks. Throws InputError.
  DirectoryClasses MatchDirectories(std::span<const std::string> names) const;

  /// Returns the class of each of another model's `labels`, of the same count. Throws InputError.
  std::vector<int64_t> MatchLabels(std::span<const std::string> labels) const;

 private:
  /// Returns the classes with the closest kind of match.
  std::set<int64_t> FindCandidates(std::string_view name) const;
  bool IsImageNetInOrder(std::span<const std::string> names) const;

  using Index = std::map<std::string, std::set<int64_t>, std::less<>>;
  Index exact_;
  Index normalized_;
  Index stems_;  ///< Labels without their identifier, and WordNet identifiers alone.
  Index synonyms_;
  int64_t class_count_;
  bool has_labels_ = false;
};

}  // namespace catamount
