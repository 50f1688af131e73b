#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/basis/basis.hpp"
#include "sacpp/detail/linalg/products.hpp"

namespace sacpp {

/// Orthonormal polynomials, by b_k p_{k+1}(t) = (t - a_k) p_k(t) - b_{k-1} p_{k-1}(t), p_0 = 1.
class Recurrence {
 public:
  Recurrence() = default;
  Recurrence(Array a, Array b) : a_(std::move(a)), b_(std::move(b)) { prepare(); }

  /// The polynomials of a discrete law, by the Stieltjes procedure. It stops at `most` terms, or
  /// when rounding would spoil their orthogonality by more than the `law_error` that is there
  /// anyway.
  static Recurrence of(const Rule& law, Index most, double law_error = 0) {
    // Of a p_k. It should be 0, and moves E theta by so much times that term's coefficient.
    const double largest_mean = std::clamp(law_error, 1e-11, 1e-7);
    const Index n = law.nodes.size();
    const Array root = law.weights.sqrt();
    Array a(most);
    Array b = Array::Ones(most);
    Array now = root;  // p_k at the nodes, times `root`.
    Array before = Array::Zero(n);
    Index k = 0;
    for (;; ++k) {
      Array next = law.nodes * now;
      a[k] = detail::kernel.dot(next.data(), now.data(), n);
      if (k + 1 == most || k + 1 == n) break;
      next = (law.nodes - a[k]) * now - (k > 0 ? b[k - 1] : 0) * before;
      const double norm = std::sqrt(detail::kernel.dot(next.data(), next.data(), n));
      next /= norm;
      if (!(std::abs(detail::kernel.dot(next.data(), root.data(), n)) < largest_mean)) break;
      b[k] = norm;
      before.swap(now);
      now.swap(next);
    }
    a.conservativeResize(k + 1);
    b.conservativeResize(k + 1);
    return {std::move(a), std::move(b)};
  }

  Index size() const { return a_.size(); }

  /// Writes p_k((w_i - shift) / scale) to values(i, k).
  void evaluate(const VectorView& w, double shift, double scale, Eigen::Ref<Matrix> values) const {
    detail::kernel.polynomials(w.data(), shift, 1 / scale, steps_.data(), detail::strided(values));
  }

  /// The size of Gauss's rule that is exact to this degree; 0 if there is none or it is too slow.
  Index exact_nodes(Index degree) const {
    constexpr Index most = 300;  // The time grows as the square.
    return degree / 2 < std::min(size(), most) ? degree / 2 + 1 : 0;
  }

  /// Gauss's rule: the nodes are the eigenvalues of the Jacobi matrix, found by bisection on the
  /// count of negative pivots, and the weights are 1 / sum p_k^2.
  Rule gauss(Index n) const {
    require(n >= 1 && n <= size(), "this basis has Gauss rules of 1 to ", size(), " nodes, got ",
            n);
    constexpr int halvings = 60;  // Past the 53 bits of a number.
    double radius = 0;            // Of the spectrum, by Gershgorin's theorem.
    for (Index k = 0; k < n; ++k) {
      radius = std::max(radius, std::abs(a_[k]) + b_[k] + (k > 0 ? b_[k - 1] : 0));
    }
    Rule rule{Array::Zero(n), Array::Zero(n)};
    for (int halving = 1; halving <= halvings; ++halving) {
      Array pivots = Array::Ones(n);
      Array below = Array::Zero(n);
      for (Index k = 0; k < n; ++k) {
        pivots = a_[k] - rule.nodes - (k > 0 ? b_[k - 1] * b_[k - 1] : 0) / pivots;
        for (Index i = 0; i < n; ++i) below[i] += pivots[i] < 0 ? 1 : 0;
      }
      for (Index i = 0; i < n; ++i) {
        rule.nodes[i] += std::ldexp(below[i] > static_cast<double>(i) ? -radius : radius, -halving);
      }
    }
    Matrix values(n, n);
    evaluate(rule.nodes.matrix(), 0, 1, values);
    for (Index i = 0; i < n; ++i) {
      for (Index k = 0; k < n; ++k) rule.weights[i] += values(i, k) * values(i, k);
      rule.weights[i] = 1 / rule.weights[i];
    }
    return rule;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    constexpr Index most = 4096;  // A damaged size must not make `gauss` run for ever.
    archive("a", a_)("b", b_);
    archive.expect(size() >= 1 && size() <= most && b_.size() == size() && all_finite(a_) &&
                   all_finite(b_) && (b_ > 0).all());
    if (archive.loading()) prepare();
  }

 private:
  void prepare() {
    steps_.resize(3, size());
    for (Index k = 0; k < size(); ++k) {
      steps_(0, k) = 1 / b_[k];
      steps_(1, k) = -a_[k] / b_[k];
      steps_(2, k) = k > 0 ? -b_[k - 1] / b_[k] : 0;
    }
  }

  Array a_;
  Array b_;
  Matrix steps_;  ///< A column a degree, as the kernel takes them.
};

}  // namespace sacpp
