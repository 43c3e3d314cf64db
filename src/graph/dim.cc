#include "graph/dim.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <numeric>

#include "base/check.h"
#include "base/integer.h"
#include "base/option_names.h"

namespace catamount {
namespace {

using Atom = Dim::Atom;
using Term = Dim::Term;
using Factor = std::shared_ptr<const Atom>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Limits the term count of a polynomial, the factor count of a term, or an atom's text length.
void CheckComplexity(size_t size, size_t limit) {
  Check(size <= limit, "a dynamic dimension's expression is too complex; set static shapes with {}",
        kShapesOption);
}

bool IsFactorLess(const Factor& a, const Factor& b) {
  return std::tie(a->kind, a->text) < std::tie(b->kind, b->text);
}

/// Orders by degree, then by factors. Multiplying by a term keeps this order, as division needs.
bool IsTermLess(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() < b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, IsFactorLess);
}

bool HaveSameFactors(const Term& a, const Term& b) {
  return !IsTermLess(a, b) && !IsTermLess(b, a);
}

/// Returns the atom of `term` if its only factor is a division by a number, or else null.
const Atom* MatchQuotient(const Term& term) {
  const Atom& atom = *term.factors.front();
  const bool is_quotient = atom.kind == Atom::Kind::kFloorDiv && atom.right.is_number();
  return term.factors.size() == 1 && is_quotient ? &atom : nullptr;
}

double GetTermLowerBound(const Term& term) {
  auto lower_bound = static_cast<double>(term.coefficient);
  for (const Factor& factor : term.factors) {
    if (term.factors.size() > 1 && factor->lower_bound < 0) return -kInfinity;
    lower_bound *= term.coefficient > 0 ? factor->lower_bound : factor->upper_bound;
  }
  return lower_bound;
}

std::string Parenthesize(const Dim& dim) {
  return dim.is_number() || dim.symbol() ? ToString(dim) : fmt::format("({})", dim);
}

Atom MakeQuotient(const Dim& a, const Dim& b) {
  Atom atom{Atom::Kind::kFloorDiv, fmt::format("({}/{})", Parenthesize(a), Parenthesize(b)), a, b};
  if (b.is_number()) {
    atom.lower_bound = std::floor(a.GetLowerBound() / static_cast<double>(b.number()));
    atom.upper_bound = std::floor(a.GetUpperBound() / static_cast<double>(b.number()));
  } else {
    atom.lower_bound = a.GetLowerBound() >= 0 && b.GetLowerBound() >= 0 ? 0 : -kInfinity;
    atom.upper_bound = kInfinity;
  }
  return atom;
}

}  // namespace

Dim::Dim(std::vector<Term> terms) {
  std::ranges::sort(terms, IsTermLess);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant_ = CheckedAdd(constant_, term.coefficient);
    } else if (!merged.empty() && HaveSameFactors(merged.back(), term)) {
      merged.back().coefficient = CheckedAdd(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return;
  CheckComplexity(merged.size(), 256);
  CheckComplexity(merged.back().factors.size(), 32);
  terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
}

Dim::Dim(Atom atom) : Dim(Term{1, {std::make_shared<const Atom>(std::move(atom))}}) {
  CheckComplexity(terms().front().factors.front()->text.size(), 8192);
}

Dim Dim::Symbol(std::string name, int64_t lower_bound) {
  return Dim(Atom{.text = std::move(name),
                  .lower_bound = static_cast<double>(lower_bound),
                  .upper_bound = kInfinity});
}

int64_t Dim::number() const {
  Check(is_number(), "the dimension '{}' must be static here; set the input's shape with {}", *this,
        kShapesOption);
  return constant_;
}

std::optional<std::string> Dim::symbol() const {
  if (constant_ != 0 || terms().size() != 1) return std::nullopt;
  const auto& [coefficient, factors] = terms().front();
  if (coefficient != 1 || factors.size() != 1 || factors[0]->kind != Atom::Kind::kSymbol) {
    return std::nullopt;
  }
  return factors[0]->text;
}

std::span<const Term> Dim::terms() const { return terms_ ? *terms_ : std::span<const Term>(); }

std::vector<Term> Dim::GetAllTerms() const {
  std::vector<Term> all;
  if (constant_ != 0) all.push_back({constant_, {}});
  all.insert(all.end(), terms().begin(), terms().end());
  return all;
}

double Dim::GetLowerBound() const {
  auto lower_bound = static_cast<double>(constant_);
  for (const Term& term : terms()) lower_bound += GetTermLowerBound(term);

  // Per-term bounds miss that 2*(h/2) - h >= -1. So also rewrite a quotient a/c as (a - r)/c, with
  // the worst-case remainder r.
  const auto term = std::ranges::find_if(terms(), MatchQuotient);
  if (term == terms().end() || terms().size() == 1) return lower_bound;
  const Atom& quotient = *MatchQuotient(*term);
  const int64_t divisor = quotient.right.number();
  const int64_t remainder = term->coefficient > 0 ? divisor - 1 : 0;
  const Dim scaled =
      (*this - Dim(*term)) * divisor + (quotient.left - remainder) * term->coefficient;
  return std::max(lower_bound, std::ceil(scaled.GetLowerBound() / static_cast<double>(divisor)));
}

Dim Dim::Substitute(const Bindings& bindings) const {
  Dim sum = constant_;
  for (const Term& term : terms()) {
    Dim product = term.coefficient;
    for (const Factor& atom : term.factors) {
      if (atom->kind == Atom::Kind::kSymbol) {
        const auto bound = bindings.find(atom->text);
        product = product * (bound == bindings.end() ? Dim(Term{1, {atom}}) : bound->second);
      } else {
        const Dim left = atom->left.Substitute(bindings);
        const Dim right = atom->right.Substitute(bindings);
        product =
            product * (atom->kind == Atom::Kind::kMax ? Max(left, right) : FloorDiv(left, right));
      }
    }
    sum = sum + product;
  }
  return sum;
}

void Dim::CollectSymbols(std::set<std::string>& names) const {
  for (const Term& term : terms()) {
    for (const Factor& atom : term.factors) {
      if (atom->kind == Atom::Kind::kSymbol) names.insert(atom->text);
      atom->left.CollectSymbols(names);
      atom->right.CollectSymbols(names);
    }
  }
}

void Dim::CollectDivisors(std::map<std::string, int64_t>& divisors) const {
  for (const Term& term : terms()) {
    const Atom* quotient = MatchQuotient(term);
    if (quotient == nullptr) continue;
    std::set<std::string> names;
    quotient->left.CollectSymbols(names);
    for (const auto& name : names)
      divisors[name] = std::max(divisors[name], quotient->right.number());
  }
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_number() && b.is_number()) return CheckedAdd(a.constant_, b.constant_);
  std::vector<Term> terms = a.GetAllTerms();
  std::ranges::move(b.GetAllTerms(), std::back_inserter(terms));
  return Dim(std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_number() && b.is_number()) return CheckedMul(a.constant_, b.constant_);
  std::vector<Term> terms;
  const std::vector<Term> right_terms = b.GetAllTerms();
  for (const Term& left : a.GetAllTerms()) {
    for (const Term& right : right_terms) {
      Term& term = terms.emplace_back(Term{CheckedMul(left.coefficient, right.coefficient), {}});
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors),
                         IsFactorLess);
    }
  }
  return Dim(std::move(terms));
}

bool operator==(const Dim& a, const Dim& b) {
  return a.constant_ == b.constant_ &&
         std::ranges::equal(a.terms(), b.terms(), [](const Term& left, const Term& right) {
           return left.coefficient == right.coefficient && HaveSameFactors(left, right);
         });
}

Dim Dim::DivideByNumber(int64_t divisor) const {
  Check(divisor != 0, "a size is divided by zero");
  if (divisor < 0) return (-*this).DivideByNumber(CheckedMul(divisor, -1));
  if (is_number()) return FloorDiv(constant_, divisor);

  // Factor out multiples of the divisor: (5*h + 3)/2 = 2*h + 1 + (h + 1)/2.
  std::vector<Term> multiples = GetAllTerms();
  for (Term& term : multiples) term.coefficient = FloorDiv(term.coefficient, divisor);
  Dim integral_part(std::move(multiples));
  const Dim remainder = *this - integral_part * divisor;
  if (remainder.is_number()) return integral_part;

  // (a/b + r)/d = (a + b*r)/(b*d), so that consecutive strided layers yield a single quotient.
  int64_t common_divisor = divisor;
  for (const Term& term : remainder.terms()) {
    if (const Atom* inner = MatchQuotient(term); inner != nullptr && term.coefficient == 1) {
      return integral_part +
             FloorDiv(inner->left + inner->right * (remainder - Dim(term)), inner->right * divisor);
    }
    common_divisor = std::gcd(common_divisor, term.coefficient);
  }
  std::vector<Term> reduced = remainder.GetAllTerms();
  for (Term& term : reduced) term.coefficient /= common_divisor;
  const Dim numerator(std::move(reduced));
  return integral_part + (common_divisor > 1 ? FloorDiv(numerator, divisor / common_divisor)
                                             : Dim(MakeQuotient(remainder, divisor)));
}

std::optional<Dim> Dim::DivideExactly(const Dim& divisor) const {
  const Term& leading_term = divisor.terms().back();
  // Negation checks for overflow, whereas dividing INT64_MIN by -1 would trap.
  if (leading_term.coefficient < 0) return (-*this).DivideExactly(-divisor);
  Dim quotient;
  Dim remainder = *this;
  while (remainder != 0) {
    const Term highest_term = remainder.GetAllTerms().back();
    if (highest_term.coefficient % leading_term.coefficient != 0 ||
        !std::ranges::includes(highest_term.factors, leading_term.factors, IsFactorLess)) {
      return std::nullopt;
    }
    Term quotient_term{highest_term.coefficient / leading_term.coefficient, {}};
    std::ranges::set_difference(highest_term.factors, leading_term.factors,
                                std::back_inserter(quotient_term.factors), IsFactorLess);
    quotient = quotient + Dim(quotient_term);
    remainder = remainder - divisor * Dim(quotient_term);
  }
  return quotient;
}

Dim FloorDiv(const Dim& a, const Dim& b) {
  if (b.is_number()) return a.DivideByNumber(b.number());
  if (const std::optional<Dim> exact = a.DivideExactly(b)) return *exact;
  return Dim(MakeQuotient(a, b));
}

Dim CeilDiv(const Dim& a, const Dim& b) {
  return b.GetLowerBound() > 0 ? FloorDiv(a + b - 1, b) : -FloorDiv(-a, b);
}

Dim Max(const Dim& a, const Dim& b) {
  if (a.is_number() && b.is_number()) return std::max(a.number(), b.number());
  const Dim difference = a - b;
  if (difference.GetLowerBound() >= 0) return a;
  if (difference.GetUpperBound() <= 0) return b;
  for (const auto& [outer, other] : {std::tie(a, b), std::tie(b, a)}) {
    if (outer.is_number()) continue;
    const Factor& atom = outer.terms().front().factors.front();
    const bool absorbs = atom->kind == Atom::Kind::kMax && outer == Dim(Term{1, {atom}}) &&
                         (atom->left == other || atom->right == other);
    if (absorbs) return outer;
  }
  const auto [left, right] = ToString(a) > ToString(b) ? std::tie(a, b) : std::tie(b, a);
  return Dim(Atom{Atom::Kind::kMax, fmt::format("max({}, {})", left, right), left, right,
                  std::max(a.GetLowerBound(), b.GetLowerBound()),
                  std::max(a.GetUpperBound(), b.GetUpperBound())});
}

std::string ToString(const Dim& dim) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& factors) {
    std::string number = fmt::format("{:+}", coefficient);
    if (!factors.empty()) number += '*';
    if (number == "+1*" || number == "-1*") number.resize(1);
    text += number + factors;
  };
  for (const Term& term : dim.terms()) {
    std::string factors;
    for (const Factor& atom : term.factors) factors += (factors.empty() ? "" : "*") + atom->text;
    append(term.coefficient, factors);
  }
  if (dim.constant() != 0 || dim.is_number()) append(dim.constant(), "");
  return text.starts_with('+') ? text.substr(1) : text;
}

}  // namespace catamount
