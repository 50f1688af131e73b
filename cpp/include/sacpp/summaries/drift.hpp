#pragma once

#include "sacpp/solvers/problem.hpp"

namespace sacpp {

/// Follows the Newton step that the rows since an anchor ask for, and notices when it grows too
/// long for expansions at the anchor to stay good.
class Drift {
 public:
  Drift() = default;

  /// `hessian` is the lower triangle of the problem's at the anchor, with the penalty's.
  Drift(const Problem& problem, Matrix hessian)
      : pull_(Vector::Zero(problem.size())),
        anchor_weight_(problem.weight),
        weight_(problem.weight) {
    if (problem.moments.size() > 0) hessian += 1e-9 * problem.moments;
    inverse_ = Cholesky(hessian, problem.collinear).inverse();
    choose_digits();
  }

  /// What a correction to this Hessian needs.
  Digits digits() const { return digits_; }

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
  void watch(const Vector& gradient, double weight, const Design& regressors, double reach,
             bool is_regression) {
    pull_ += gradient;
    weight_ += weight;
    const Vector step = correction(pull_.size());
    double movement = step.squaredNorm();
    if (is_regression) {
      const Index probes = std::min<Index>(regressors.rows(), 32);
      Array moves;
      regressors.part(regressors.rows() - probes, probes).times(step, moves);
      movement = moves.square().mean();
    }
    found_ = found_ || !(movement <= tolerance * tolerance * reach * reach);
  }

  bool has_size(Index size) const { return pull_.size() == size; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("inverse", inverse_)("pull", pull_)("anchor_weight", anchor_weight_)("weight", weight_)(
        "found", found_);
    archive.expect(inverse_.rows() == pull_.size() && inverse_.cols() == pull_.size());
    if (archive.loading()) choose_digits();
  }

 private:
  static constexpr double tolerance = 0.1;

  void choose_digits() { digits_ = digits_for(inverse_, Mask::Zero(pull_.size())); }

  Digits digits_ = Digits::full;
  Matrix inverse_;
  Vector pull_;
  double anchor_weight_ = 0;
  double weight_ = 0;
  bool found_ = false;
};

}  // namespace sacpp
