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

  Array quantile(const Array& levels) const override {
    return at_scores(levels.unaryExpr(&normal_quantile));
  }

  Array at_scores(const Array& z) const override { return mean_ + std_ * z; }
  Array score_edges() const override { return even_scores(-36, 36); }

  Rule quadrature(Index n) const override {
    const Rule rule = recurrence().gauss(n);
    return {at_scores(rule.nodes), rule.weights};
  }

  Index max_terms() const override { return recurrence().size(); }
  bool bounded() const override { return false; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("mean", mean_)("std", std_);
    archive.expect(is_valid());
  }

 private:
  bool is_valid() const { return std::isfinite(mean_) && std_ > 0 && std_ < infinity; }

  /// Higher degrees live where the normal density underflows.
  static const Recurrence& recurrence() {
    static const Recurrence known(Array::Zero(300), Array::LinSpaced(300, 1, 300).sqrt());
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
    normal_.evaluate((w.array() - shift_).max(least).log().matrix(), values);
  }

  Array quantile(const Array& levels) const override { return lift(normal_.quantile(levels)); }
  Array at_scores(const Array& z) const override { return lift(normal_.at_scores(z)); }
  Array score_edges() const override { return even_scores(-20, 20); }

  Rule quadrature(Index n) const override {
    const Rule rule = normal_.quadrature(n);
    return {lift(rule.nodes), rule.weights};
  }

  Index max_terms() const override { return 80; }
  bool bounded() const override { return false; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("normal", normal_)("shift", shift_);
    archive.expect(std::isfinite(shift_));
  }

 private:
  Array lift(const Array& logs) const { return shift_ + logs.exp(); }

  Hermite normal_;
  double shift_ = 0;
};

}  // namespace sacpp
