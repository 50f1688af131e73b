#pragma once

#include <cmath>
#include <utility>

#include "sacpp/basis/basis.hpp"
#include "sacpp/detail/kernels/attributes.hpp"

namespace sacpp {

/// Orthonormal polynomials, by b_k p_{k+1}(t) = (t - a_k) p_k(t) - b_{k-1} p_{k-1}(t), p_0 = 1.
class Recurrence {
 public:
  Recurrence() = default;
  Recurrence(Array a, Array b) : a_(std::move(a)), b_(std::move(b)) { prepare(); }

  /// The polynomials of a discrete law, by the Stieltjes procedure. It stops at `most` terms, or
  /// when rounding would spoil their orthogonality, or when one leans on an end marked `cut`,
  /// where the rule stands for a law that goes on.
  static Recurrence of(const Rule& law, Index most, bool cut_low = false, bool cut_high = false) {
    const Array root = law.weights.sqrt();
    const Index last = root.size() - 1;
    Array a(most);
    Array b = Array::Ones(most);
    Array before = Array::Zero(root.size());
    Array now = root;
    Index k = 0;
    for (;; ++k) {
      a[k] = (law.nodes * now.square()).sum();
      if (k + 1 == most || k == last) break;
      before = (law.nodes - a[k]) * now - (k > 0 ? b[k - 1] : 0) * before;
      const double norm = before.matrix().norm();
      before /= norm;
      const double leaning = std::max(cut_low ? std::abs(before[0]) : 0,  //
                                      cut_high ? std::abs(before[last]) : 0);
      if (!(std::abs((before * root).sum()) < 1e-11 && leaning < 1e-6)) break;
      b[k] = norm;
      before.swap(now);
    }
    return {a.head(k + 1), b.head(k + 1)};
  }

  Index size() const { return a_.size(); }

  /// Writes p_k((w_i - shift) / scale) to values(i, k).
  SACPP_KERNEL void evaluate(const VectorView& w, double shift, double scale,
                             Eigen::Ref<Matrix> values) const {
    const double factor = 1 / scale;
    Index i = 0;
    for (; i < w.size() && w.size() >= 16; i += 16) {
      const Index first = std::min(i, w.size() - 16);
      rows<16>((w.segment<16>(first).array() - shift) * factor, first, values);
    }
    for (; i < w.size(); ++i) rows<1>((w.segment<1>(i).array() - shift) * factor, i, values);
  }

  /// Gauss's rule: the nodes are the eigenvalues of the Jacobi matrix, found by bisection on the
  /// count of negative pivots, and the weights are 1 / sum p_k^2.
  Rule gauss(Index n) const {
    require(n >= 1 && n <= size(), "this basis has Gauss rules of 1 to ", size(), " nodes, got ",
            n);
    const double reach = a_.head(n).abs().maxCoeff() + 2 * b_.head(n).maxCoeff();
    const Array rank = Array::LinSpaced(n, 0, static_cast<double>(n - 1));
    Array nodes = Array::Zero(n);
    Array pivot(n);
    Array below(n);
    for (int halving = 1; halving <= 60; ++halving) {
      below.setZero();
      pivot.setOnes();
      for (Index k = 0; k < n; ++k) {
        pivot = a_[k] - nodes - (k > 0 ? b_[k - 1] * b_[k - 1] : 0) / pivot;
        below += (pivot < 0).cast<double>();
      }
      nodes += std::ldexp(reach, -halving) * (1 - 2 * (below > rank).cast<double>());
    }
    Matrix values(n, n);
    evaluate(nodes.matrix(), 0, 1, values);
    return {nodes, values.rowwise().squaredNorm().array().inverse()};
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("a", a_)("b", b_);
    archive.expect(size() >= 1 && size() <= 4096 && b_.size() == size() && all_finite(a_) &&
                   all_finite(b_) && (b_ > 0).all());
    if (archive.loading()) prepare();
  }

 private:
  void prepare() {
    forward_ = b_.inverse();
    backward_ = Array::Zero(size());
    backward_.tail(size() - 1) = b_.head(size() - 1) * forward_.tail(size() - 1);
  }

  /// A few rows at once, so that the recurrence stays in registers.
  template <int Rows>
  void rows(const Eigen::Array<double, Rows, 1>& t, Index first, Eigen::Ref<Matrix>& values) const {
    using Lanes = Eigen::Array<double, Rows, 1>;
    Lanes before = Lanes::Zero();
    Lanes now = Lanes::Ones();
    for (Index k = 0; k < values.cols(); ++k) {
      Eigen::Map<Lanes>(&values(first, k)) = now;
      const Lanes next = (t * forward_[k] - a_[k] * forward_[k]) * now - backward_[k] * before;
      before = now;
      now = next;
    }
  }

  Array a_;
  Array b_;
  Array forward_;
  Array backward_;
};

}  // namespace sacpp
