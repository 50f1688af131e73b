#pragma once

#include <cmath>

#include "sacpp/basis/recurrence.hpp"

namespace sacpp::detail {

/// t = (w - centre) / scale, or asinh of that if `compressed`. In w, the polynomials of a law that
/// spans many decades spend themselves on its largest values; asinh is a logarithm there.
struct Variable {
  double centre = 0;
  double scale = 1;
  bool compressed = false;

  Array at(Array w) const {
    for (double& value : w) {
      value = (value - centre) / scale;
      if (compressed) value = std::asinh(value);
    }
    return w;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("centre", centre)("scale", scale)("compressed", compressed);
    archive.expect(std::isfinite(centre) && scale > 0);
  }
};

/// The orthonormal polynomials of a law in such a variable.
class LawPolynomials {
 public:
  LawPolynomials() = default;

  LawPolynomials(const Rule& law, const Variable& variable, Index most, double law_error = 0)
      : variable_(variable),
        recurrence_(Recurrence::of({variable.at(law.nodes), law.weights}, most, law_error)) {}

  const Variable& variable() const { return variable_; }
  const Recurrence& recurrence() const { return recurrence_; }

  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const {
    if (variable_.compressed) {
      recurrence_.evaluate(variable_.at(w).matrix(), 0, 1, values);
    } else {
      recurrence_.evaluate(w, variable_.centre, variable_.scale, values);
    }
  }

  Rule gauss(Index n) const {
    Rule rule = recurrence_.gauss(n);
    for (double& t : rule.nodes) {
      t = variable_.centre + variable_.scale * (variable_.compressed ? std::sinh(t) : t);
    }
    return rule;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("variable", variable_)("recurrence", recurrence_);
  }

 private:
  Variable variable_;
  Recurrence recurrence_;
};

/// The mean absolute deviation of a law from `centre`, or 1 if it has none.
inline double deviation_from(const Rule& law, double centre) {
  double sum = 0;
  for (Index k = 0; k < law.nodes.size(); ++k) {
    sum += law.weights[k] * std::abs(law.nodes[k] - centre);
  }
  return sum > 0 ? sum : 1;
}

/// The least tabulation error: the rounding of the Stieltjes procedure's long sums.
inline constexpr double summation_error = 1e-13;

}  // namespace sacpp::detail
