#pragma once

#include "sacpp/basis/recurrence.hpp"

namespace sacpp {

/// Polynomials for a normal law.
class Hermite final : public Basis {
 public:
  Hermite() = default;

  Hermite(double mean, double std) : mean_(mean), std_(std) {
    require(is_valid(), "mean must be finite and std positive and finite, got ", mean, " and ",
            std);
  }

  double mean() const { return mean_; }
  double std() const { return std_; }

  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const override {
    recurrence().evaluate(w, mean_, std_, values);
  }

  Array quantile(const Array& levels) const override { return at_scores(scores_of(levels)); }
  Array at_scores(const Array& z) const override { return mean_ + std_ * z; }
  Array score_edges() const override { return even_scores(-reach, reach); }

  Rule quadrature(Index n) const override {
    const Rule rule = recurrence().gauss(n);
    return {at_scores(rule.nodes), rule.weights};
  }

  Index exact_nodes(Index degree) const override { return recurrence().exact_nodes(degree); }
  Index max_terms() const override { return terms; }
  bool bounded() const override { return false; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("mean", mean_)("std", std_);
    archive.expect(is_valid());
  }

 private:
  /// B_k^2 has its mass within 2 sqrt(k) of 0, and the normal density underflows past the reach.
  static constexpr Index terms = 300;
  static constexpr double reach = 36;

  bool is_valid() const { return std::isfinite(mean_) && std_ > 0 && std_ < infinity; }

  /// a_k = 0 and b_{k-1} = sqrt(k).
  static const Recurrence& recurrence() {
    static const Recurrence known(Array::Zero(terms), Array::LinSpaced(terms, 1, terms).sqrt());
    return known;
  }

  double mean_ = 0;
  double std_ = 1;
};

/// Hermite polynomials in log(w - shift), for a lognormal law: those in w are not complete.
class LogHermite final : public Basis {
 public:
  LogHermite() = default;

  LogHermite(double mean, double std, double shift = 0) : normal_(mean, std), shift_(shift) {
    require(std::isfinite(shift), "shift must be finite, got ", shift);
  }

  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const override {
    const double least = std::max(std::abs(shift_) * epsilon, std::numeric_limits<double>::min());
    require((w.array() >= shift_).all(), "w must be at least ", shift_,
            " under this lognormal law");
    Vector logs = w;
    for (double& value : logs) value = std::max(value - shift_, least);
    detail::kernel.log(logs.data(), logs.size());
    normal_.evaluate(logs, values);
  }

  Array quantile(const Array& levels) const override { return from_logs(normal_.quantile(levels)); }
  Array at_scores(const Array& z) const override { return from_logs(normal_.at_scores(z)); }
  Array score_edges() const override { return even_scores(-reach, reach); }

  Rule quadrature(Index n) const override {
    const Rule rule = normal_.quadrature(n);
    return {from_logs(rule.nodes), rule.weights};
  }

  Index exact_nodes(Index degree) const override { return normal_.exact_nodes(degree); }
  Index max_terms() const override { return terms; }
  bool bounded() const override { return false; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("normal", normal_)("shift", shift_);
    archive.expect(std::isfinite(shift_));
  }

 private:
  /// Fewer than Hermite's, so that a simulator is not asked for values past exp(reach * std).
  static constexpr Index terms = 80;
  static constexpr double reach = 20;

  Array from_logs(Array values) const {
    detail::kernel.exp(values.data(), values.size());
    values += shift_;
    return values;
  }

  Hermite normal_;
  double shift_ = 0;
};

}  // namespace sacpp
