#pragma once

#include "sacpp/detail/coreset/thinning.hpp"
#include "sacpp/detail/objective/problem.hpp"

namespace sacpp::detail {

/// Follows the Newton step that the rows since an expansion point ask for, and notices when it
/// grows too long for expansions there to stay good. With J the Hessian of the weight W0 seen up to
/// that point, g the gradient of the rows since, and W the weight of all, it is -(J W / W0)^-1 g.
class Drift {
 public:
  Drift() = default;

  /// Follows only the weight, for a loss whose expansions are exact.
  explicit Drift(double weight) : weight_before_(weight), weight_(weight) {}

  /// `hessian` is the lower triangle of the problem's at the point, with the penalty's.
  Drift(const Problem& problem, Matrix hessian)
      : gradient_(Vector::Zero(problem.size())),
        weight_before_(problem.weight),
        weight_(problem.weight) {
    problem.add_least_curvature(hessian);
    inverse_hessian_ = BlockCholesky(hessian, problem.collinear).inverse();
    if (!problem.spec().layout) choose_digits();
  }

  /// What a correction to this Hessian needs. Sparse rows are always summed in full.
  Digits digits() const { return digits_; }

  bool found() const { return found_; }
  void declare() { found_ = true; }

  /// Whether that step can be the next expansion point: the rows have followed this one, and the
  /// stream has not outgrown the rows that J and the sampling rule were measured on.
  bool can_step(double trust_radius) const {
    // Each thinning doubles the stream, so every third one solves.
    constexpr double most_growth = 6;
    return !found_ && weight_ < most_growth * weight_before_ && is_tame(step(size()), trust_radius);
  }

  /// The probed rows do not show the step of a rare regressor, which is wild where its loss is
  /// flat.
  static bool is_tame(const Vector& step, double trust_radius) {
    constexpr double most_radii = 4;
    return step.size() == 0 || step.lpNorm<Eigen::Infinity>() <= most_radii * trust_radius;
  }

  /// Starts again from there.
  void restart() { gradient_.setZero(); }

  /// Where the minimum has moved to, relative to the point; 0 if that is too far to tell.
  Vector step(Index size) const {
    Vector step = Vector::Zero(size);
    if (found_ || gradient_.size() == 0) return step;
    add_product(-weight_before_ / weight_, inverse_hessian_, gradient_, step);
    return step;
  }

  void add_weight(double weight) { weight_ += weight; }

  void add_gradient(const Vector& gradient) { gradient_ += gradient; }

  /// Tries the step on the last rows of a block. Those that are sure to be kept need no expansion.
  void watch(const Thinning& block, const Objective& objective, double trust_radius) {
    // Of the radius. The gradient's error is its square.
    constexpr double usual_tolerance = 0.1;
    // A smooth loss's sparse rows cost so much less to stream than to solve again.
    constexpr double sparse_tolerance = 0.2;
    const bool lenient = block.derivatives.directions.sparse() && !objective.has_kink();
    const double tolerance = lenient ? sparse_tolerance : usual_tolerance;
    constexpr Index probed_rows = 32;  // Enough to tell a typical change of fitted value.
    const Derivatives& rows = block.derivatives;
    const Vector move = step(gradient_.size());
    double square = move.squaredNorm();
    if (objective.spec().is_regression()) {
      const Index count = std::min(rows.rows(), probed_rows);
      const Index first = rows.rows() - count;
      const Design last = rows.directions.part(first, count);
      Array changes(count);
      square = 0;
      for (Index k = 0; k < rows.predictors; ++k) {
        last.times(&move[k * rows.width], rows.width, changes.data());
        for (Index i = 0; last.sparse() && i < count; ++i)
          changes[i] *= block.probabilities[first + i] < 1 ? 1 : 0;
        square += kernel.dot(changes.data(), changes.data(), count) / static_cast<double>(count);
      }
    }
    found_ = found_ || !(std::sqrt(square) <= tolerance * trust_radius);
  }

  Index size() const { return gradient_.size(); }

  template <class Archive>
  void serialize(Archive& archive, bool sparse) {
    archive("inverse_hessian", inverse_hessian_)("gradient", gradient_);
    archive("weight_before", weight_before_)("weight", weight_)("found", found_);
    archive.expect(inverse_hessian_.rows() == size() && inverse_hessian_.cols() == size());
    if (archive.loading() && !sparse) choose_digits();
  }

 private:
  void choose_digits() { digits_ = digits_for(inverse_hessian_, Mask::Constant(size(), false)); }

  Matrix inverse_hessian_;
  Vector gradient_;
  double weight_before_ = 0;
  double weight_ = 0;
  bool found_ = false;
  Digits digits_ = Digits::full;
};

}  // namespace sacpp::detail
