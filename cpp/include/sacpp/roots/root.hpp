#pragma once

#include <string>
#include <vector>

#include "sacpp/detail/base/quasi_random.hpp"
#include "sacpp/roots/problem.hpp"

namespace sacpp {

/// The estimate as a run went on, at draws that grow geometrically.
struct Trace {
  std::vector<Count> draws;
  std::vector<Vector> estimates;
  std::vector<Vector> std_errors;  ///< NaN where the method has none yet.

  /// Whether a point this far into the run would stand apart from the last.
  bool is_due(Count n_draws) const {
    return draws.empty() || n_draws - draws.back() > draws.back() / 16;
  }

  void add(Count n_draws, const Vector& estimate, const Vector& std_error) {
    if (!draws.empty() && draws.back() == n_draws)
      draws.pop_back(), estimates.pop_back(), std_errors.pop_back();
    draws.push_back(n_draws);
    estimates.push_back(estimate);
    std_errors.push_back(std_error);
  }
};

/// What `find_root` found. Unless it converged, the standard errors are infinite or NaN.
struct Root {
  Vector estimate;
  Vector std_error;
  double dof = infinity;  ///< Of the Student intervals.
  bool converged = false;
  bool at_bound = false;
  Count n_draws = 0;
  Count restarts = 0;
  std::string note;  ///< Why it did not converge.
  Trace trace;

  void give_up(std::string reason) {
    converged = false;
    std_error = Vector::Constant(estimate.size(), infinity);
    note = std::move(reason);
  }
};

/// Draws blocks for `find_root`, and keeps their count and shape.
class DrawSource {
 public:
  DrawSource(const RootProblem& problem, const RootOptions& options)
      : problem_(problem), options_(options), points_(options.noise) {}

  const Shape& shape() const { return shape_; }
  Count spent() const { return spent_; }

  /// The block is one quasi-random replicate, or with `go_on` more of the last one.
  Draws draw(Index rows, bool go_on = false) {
    poll_interrupt();
    if (!go_on) replicate_ = spent_;
    Request request{stream_seed(options_.seed, SeedFamily::draws, spent_), rows, RowMatrix(rows, 0),
                    RowMatrix(rows, options_.noise)};
    points_.fill(stream_seed(options_.seed, SeedFamily::noise, replicate_), spent_ - replicate_,
                 request.uniforms);
    const Draws draws = problem_.simulator->draw(std::move(request));
    shape_ = shape_with(shape_, draws, rows, problem_.field, options_);
    spent_ += rows;
    problem_.report(rows);
    return draws;
  }

 private:
  const RootProblem& problem_;
  const RootOptions& options_;
  QuasiRandom points_;
  Shape shape_;
  Count spent_ = 0;
  Count replicate_ = 0;
};

}  // namespace sacpp
