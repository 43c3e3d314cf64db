#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace catamount {

class Dim;

/// Values for symbols, by name.
using Bindings = std::map<std::string, Dim, std::less<>>;

/// A symbolic integer expression, such as a dynamic dimension or an amount of padding.
///
/// It is stored as a canonical polynomial over atoms, so common shape arithmetic cancels:
/// `FloorDiv(n * c * h, n * h) == c`. `==` means "provably equal": unequal Dims may become equal
/// once their symbols are bound. Arithmetic throws ModelError on overflow.
class Dim {
 public:
  struct Atom;

  /// coefficient * factors[0] * factors[1] * ...
  struct Term {
    int64_t coefficient = 0;
    std::vector<std::shared_ptr<const Atom>> factors;
  };

  Dim(int64_t number = 0) : constant_(number) {}  // NOLINT(google-explicit-constructor)

  /// Creates a symbol. `lower_bound` is 1 for an input dimension, and 0 for a data-dependent count.
  static Dim Symbol(std::string name, int64_t lower_bound = 1);

  bool is_number() const { return terms_ == nullptr; }
  /// Throws a ModelError that asks for static input shapes unless is_number().
  int64_t number() const;
  /// Returns the name if the expression is a single symbol.
  std::optional<std::string> symbol() const;

  /// The value is constant() plus the sum of terms().
  int64_t constant() const { return constant_; }
  std::span<const Term> terms() const;

  /// Return bounds over all values of the symbols, or infinity if no bound is known.
  double GetLowerBound() const;
  double GetUpperBound() const { return -(-*this).GetLowerBound(); }

  Dim Substitute(const Bindings& bindings) const;
  /// Inserts the names of the expression's symbols into `names`.
  void CollectSymbols(std::set<std::string>& names) const;
  /// For each symbol that a top-level quotient divides by a number, records the largest such
  /// number.
  void CollectDivisors(std::map<std::string, int64_t>& divisors) const;

  Dim operator-() const { return *this * -1; }
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
  friend Dim operator*(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b);

  friend Dim FloorDiv(const Dim& a, const Dim& b);
  friend Dim CeilDiv(const Dim& a, const Dim& b);
  friend Dim Max(const Dim& a, const Dim& b);
  friend Dim Min(const Dim& a, const Dim& b) { return -Max(-a, -b); }

 private:
  /// Constructs the sum of `terms`, which may be unordered, repeated or without factors.
  explicit Dim(std::vector<Term> terms);
  explicit Dim(const Term& term) : Dim(std::vector{term}) {}
  explicit Dim(Atom atom);

  /// Returns the terms in ascending order, starting with the constant unless it is zero.
  std::vector<Term> GetAllTerms() const;
  Dim DivideByNumber(int64_t divisor) const;
  std::optional<Dim> DivideExactly(const Dim& divisor) const;

  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

/// A non-polynomial factor: a symbol, FloorDiv(left, right) or Max(left, right).
struct Dim::Atom {
  enum class Kind : uint8_t { kSymbol, kFloorDiv, kMax };

  Kind kind = Kind::kSymbol;
  std::string text;  ///< The symbol's name or the printed expression; the sort key.
  Dim left;
  Dim right;
  double lower_bound = 0;
  double upper_bound = 0;
};

std::string ToString(const Dim& dim);

}  // namespace catamount

template <>
struct fmt::formatter<catamount::Dim> : formatter<string_view> {
  auto format(const catamount::Dim& dim, format_context& context) const {
    return formatter<string_view>::format(ToString(dim), context);
  }
};
