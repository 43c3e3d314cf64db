#pragma once

#include <fmt/core.h>

#include <string>
#include <unordered_map>

namespace catamount {

/// Allocates unique names by appending a number to a duplicate: "conv", "conv_2", "conv_3".
class UniqueNames {
 public:
  UniqueNames() = default;
  explicit UniqueNames(int first_number) : first_number_(first_number) {}

  bool IsTaken(const std::string& name) const { return next_numbers_.contains(name); }

  std::string Allocate(const std::string& requested) {
    std::string name = requested;
    while (!next_numbers_.try_emplace(name, first_number_).second) {
      name = fmt::format("{}_{}", requested, next_numbers_[requested]++);
    }
    return name;
  }

 private:
  int first_number_ = 2;
  std::unordered_map<std::string, int> next_numbers_;
};

}  // namespace catamount
