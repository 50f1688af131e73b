#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <utility>

#include "sacpp/core/method.hpp"
#include "sacpp/core/projections.hpp"
#include "sacpp/core/random.hpp"
#include "sacpp/core/schedules.hpp"
#include "sacpp/detail/linalg/rows.hpp"
#include "sacpp/roots/field.hpp"

namespace sacpp {

inline constexpr Index most_noise_dimensions = 10000;  ///< Of the quasi-random sequence.

/// A block of draws for a simulator to make.
struct Request {
  std::uint64_t seed = 0;  ///< Of this block's own random stream.
  Index rows = 0;
  RowMatrix w;         ///< A row for each draw; no columns in `find_root`.
  RowMatrix uniforms;  ///< Quasi-random points that drive the draws, if `RootOptions::noise` asks.
};

/// A view of a block of draws, one a row, whose last columns may be control variates of mean zero.
struct Draws {
  const double* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index controls = 0;

  Draws() = default;
  explicit Draws(const RowMatrix& x, Index n_controls = 0)
      : data(x.data()), rows(x.rows()), cols(x.cols()), controls(n_controls) {}

  Eigen::Map<const RowMatrix> values() const { return {data, rows, cols}; }

  /// Whether a draw has a NaN.
  bool has_failed(Index row) const {
    return std::any_of(data + row * cols, data + (row + 1) * cols,
                       [](double x) { return std::isnan(x); });
  }
};

class Simulator {
 public:
  virtual ~Simulator() = default;

  /// The view stays valid until the next call. The simulator may keep the request's arrays.
  virtual Draws draw(Request&& request) = 0;

  /// A simulator that works in parallel is told of so many requests before their turn.
  virtual Index lookahead() const { return 0; }
  virtual void announce(const Request& /*request*/) {}
};

/// The simulator of a function `(random, w, x)` that writes one draw of `width` entries to x.
template <class Function>
class Sampler final : public Simulator {
 public:
  Sampler(Index width, Function function) : x_(0, width), function_(std::move(function)) {}

  Draws draw(Request&& request) override {
    Random random(request.seed);
    x_.resize(request.rows, x_.cols());
    for (Index i = 0; i < request.rows; ++i) function_(random, request.w.row(i), x_.row(i));
    return Draws(x_);
  }

 private:
  RowMatrix x_;
  Function function_;
};

/// One step of a block of Markov chains or particles.
class Transition {
 public:
  virtual ~Transition() = default;

  /// Replaces each row of x by its next state. In `find_root`, theta has one row and w no column;
  /// otherwise they have a row for each chain. One seed must always give the same noise.
  virtual void advance(std::uint64_t seed, const RowMatrix& theta, const RowMatrix& w,
                       RowMatrix& x) = 0;
};

/// Called with the number of draws of each block, once it is made.
using Progress = std::function<void(Count)>;

/// The code of a problem, which no checkpoint holds.  A learner with neither source of draws has
/// an H with no noise.
struct RootProblem {
  const Field& field;
  Simulator* simulator = nullptr;
  Transition* transition = nullptr;
  Progress progress = {};
  bool omit_failed = false;  ///< A draw that has a NaN is left out. It still counts as spent.

  void report(Count draws) const {
    if (progress) progress(draws);
  }
};

/// The options that `find_root` and `ChaosLearner` share.
struct RootOptions {
  Vector theta0 = Vector::Zero(1);  ///< One entry stands for all, if the field knows its size.
  Method method = Method::newton;
  std::optional<PowerStep> step;
  PowerGrowth batch;
  Bounds bounds;
  /// A textbook run restarts at theta0 on leaving the ball of this radius around it, and the
  /// radius then doubles.
  double stabilize = infinity;
  Index noise = 0;  ///< The dimension of `Request::uniforms`.
  RowMatrix x0;     ///< The first states of a transition's chains; if empty, scalar zeros.
  std::uint64_t seed = 0;

  /// Whether the method measures its own gain.
  bool scales_itself() const { return method != Method::sgd && !step; }

  void validate() const {
    require(theta0.size() >= 1 && detail::kernel.are_finite(theta0.data(), theta0.size()),
            "theta0 must be finite and not empty");
    require(batch.scale() >= 1, "batch must start at 1 or more");
    require(stabilize > 0, "stabilize must be a positive radius, got ", stabilize);
    require(noise >= 0 && noise <= most_noise_dimensions, "noise can have at most ",
            most_noise_dimensions, " laws, got ", noise);
    require(method != Method::newton || !step,
            "method=\"newton\" chooses its own steps: give step with \"sgd\" or \"averaged\"");
    detail::require_finite_rows(x0, "x0");
  }

  /// The start, for a theta of so many entries.
  Vector start(Index size) const {
    require(theta0.size() == 1 || theta0.size() == size, "theta0 has ", theta0.size(),
            " entries, but the field needs ", size);
    const auto* box = std::get_if<Box>(&bounds);
    if (box != nullptr) {
      require(box->fits(size), "bounds has ", box->low().size(), " entries but theta has ", size);
    }
    return theta0.size() == size ? theta0 : Vector::Constant(size, theta0[0]);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("theta0", theta0)("method", method)("step", step)("batch", batch)
        .choice("bounds", bounds, {"unbounded", "box", "ball"})("stabilize", stabilize)(
            "noise", noise)("x0", x0)("seed", seed);
    archive.expect(theta0.size() >= 1 && method <= Method::sgd && batch.scale() >= 1 &&
                   stabilize > 0 && noise >= 0 && noise <= most_noise_dimensions);
  }
};

}  // namespace sacpp
