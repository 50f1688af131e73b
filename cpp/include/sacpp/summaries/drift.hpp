#pragma once

#include "sacpp/solvers/problem.hpp"

namespace sacpp {

/// Follows the Newton step that the rows since an anchor ask for, and notices when it grows too
/// long for expansions at the anchor to stay good.
class Drift {
 public:
  Drift() = default;

  /// `hessian` is the lower triangle of the problem's at the anchor.
  Drift(const Problem& problem, Matrix hessian)
      : pull_(Vector::Zero(problem.size())),
        anchor_weight_(problem.weight),
        weight_(problem.weight) {
    if (problem.moments.size() > 0) hessian += 1e-9 * problem.moments;
    inverse_ = Cholesky(problem.penalised(hessian), problem.collinear).inverse();
  }

  bool found() const { return found_; }
  void declare() { found_ = true; }

  /// Starts again from the corrected anchor.
  void restart() { pull_.setZero(); }

  /// Where the minimum has moved to, relative to the anchor; 0 if that is too far to tell.
  Vector correction(Index size) const {
    Vector step = Vector::Zero(size);
    if (found_ || pull_.size() == 0) return step;
    step.noalias() -= inverse_ * pull_;
    return step * (anchor_weight_ / weight_);
  }

  /// Takes a block's summed gradient. For a regression, `regressors` turn the step into changes of
  /// fitted value.
  void watch(const Vector& gradient, double weight, const MatrixView& regressors, double reach,
             bool is_regression) {
    pull_ += gradient;
    weight_ += weight;
    const Vector step = correction(pull_.size());
    const Index probes = std::min<Index>(regressors.rows(), 32);
    const double movement =
        is_regression ? (regressors.bottomRows(probes) * step).squaredNorm() / double(probes)
                      : step.squaredNorm();
    found_ = found_ || !(movement <= tolerance * tolerance * reach * reach);
  }

  bool has_size(Index size) const { return pull_.size() == size; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(inverse_, pull_, anchor_weight_, weight_, found_);
    archive.expect(inverse_.rows() == pull_.size() && inverse_.cols() == pull_.size());
  }

 private:
  static constexpr double tolerance = 0.1;

  Matrix inverse_;
  Vector pull_;
  double anchor_weight_ = 0;
  double weight_ = 0;
  bool found_ = false;
};

}  // namespace sacpp
