#pragma once

namespace sacpp::detail {

/// Joins the means and the centred sums of products of two samples, by the formula of Chan, Golub
/// and LeVeque, which never cancels. A gap is the second sample's mean less the first's. The
/// arguments are numbers or Eigen expressions.
class Pooling {
 public:
  /// The samples' weights, which must not both be 0.
  Pooling(double first, double second)
      : share_(second / (first + second)), cross_(first * share_) {}

  /// What the first mean gains.
  template <class Gap>
  auto mean_shift(const Gap& gap) const {
    return share_ * gap;
  }

  /// What the sum of products of two variables gains, beyond the two samples' own sums.
  template <class Gap, class Other>
  auto between(const Gap& gap, const Other& other_gap) const {
    return cross_ * gap * other_gap;
  }

 private:
  double share_;
  double cross_;
};

}  // namespace sacpp::detail
