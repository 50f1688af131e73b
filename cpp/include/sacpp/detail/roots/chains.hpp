#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <utility>

#include "sacpp/detail/roots/common_sample.hpp"
#include "sacpp/detail/stats/mixing.hpp"
#include "sacpp/roots/problem.hpp"

namespace sacpp::detail {

/// The first states of so many chains: the rows of x0 in turn, or scalar zeros.
inline RowMatrix first_states(const RowMatrix& x0, Index chains) {
  RowMatrix states(chains, x0.size() == 0 ? 1 : x0.cols());
  std::fill_n(states.data(), states.size(), 0.0);
  for (Index i = 0; x0.size() > 0 && i < chains; ++i) copy_rows(x0, i % x0.rows(), states, i);
  return states;
}

/// A stretch of a block of chains. One seed always gives the same noise.
struct ChainRun {
  Count burn_in = 0;
  Count steps = 0;  ///< After the burn-in.
  std::uint64_t seed = 0;
  /// A search may try a theta at which the chains blow up, and then backs away from their NaN.
  bool may_diverge = false;
};

/// Drives the chains of every method: states <- transition(theta(), states, w). After each step
/// past the burn-in, it calls `use` with that step's number from 0.
inline void run_chains(Transition& transition, const ChainRun& run, const RowMatrix& w,
                       RowMatrix& states, const std::function<const RowMatrix&()>& theta,
                       const std::function<void(Count)>& use) {
  for (Count t = 0; t < run.burn_in + run.steps; ++t) {
    poll_interrupt();
    transition.advance(Random(run.seed, t)(), theta(), w, states);
    if (!run.may_diverge) require_finite_rows(states, "the states that transition returns");
    if (t >= run.burn_in) use(t - run.burn_in);
  }
}

/// The budget cannot pay for another evaluation.
struct OutOfDraws : std::exception {};

/// Chains that are run again from the same states, with the same seeds, at each theta. A row of H
/// is the mean over a group's chains after one step.
class ChainSample final : public CommonSample {
 public:
  /// The rows of `states` are shared equally among the groups, which have a row of w each.
  ChainSample(const Field& field, Transition& transition, const Shape& shape,
              const RowMatrix& states, RowMatrix w, const ChainRun& run, Count budget)
      : CommonSample(shape),
        field_(field),
        transition_(transition),
        start_(states),
        end_(states),
        w_(std::move(w)),
        chains_(states.rows() / w_.rows()),
        run_(run),
        budget_(budget) {}

  /// If set, it is given H of the chains at each step of a central call.
  std::function<void(const Matrix&)> watch;

  Count spent() const { return spent_; }
  const RowMatrix& states() const { return end_; }
  Index rows(Index /*group*/) const override { return static_cast<Index>(run_.steps); }
  bool is_serial() const override { return true; }

  void evaluate(const Indices& groups, const Matrix& theta, bool central, Matrix& h) override {
    const Index count = theta.cols();
    const Count cost = count * chains_ * (run_.burn_in + run_.steps);
    if (cost > budget_ - spent_) throw OutOfDraws();
    spent_ += cost;
    RowMatrix thetas(count, theta.rows());
    std::copy_n(theta.data(), theta.size(), thetas.data());
    RowMatrix x(count * chains_, shape().x);
    RowMatrix w(count, w_.cols());
    for (Index k = 0; k < count; ++k) {
      copy_rows(start_, groups[k] * chains_, x, k * chains_, chains_);
      copy_rows(w_, groups[k], w, k);
    }
    Runs runs(count);
    Matrix each(x.rows(), shape().theta);
    h.resize(count * rows(0), shape().theta);
    const auto average = [&](Count t) {
      for (Index k = 0; k < count; ++k) {
        runs[k] = {&thetas(k, 0), w.data() + k * w.cols(), &x(k * chains_, 0), chains_};
      }
      field_.evaluate(shape(), runs, each);
      if (central && watch) watch(each);
      for (Index j = 0; j < h.cols(); ++j) {
        for (Index k = 0; k < count; ++k) {
          const double* values = &each(k * chains_, j);
          h(k * rows(0) + static_cast<Index>(t), j) =
              std::accumulate(values, values + chains_, 0.0) / static_cast<double>(chains_);
        }
      }
    };
    run_.may_diverge = !central;
    run_chains(transition_, run_, w, x, [&]() -> const RowMatrix& { return thetas; }, average);
    for (Index k = 0; central && k < count; ++k) {
      copy_rows(x, k * chains_, end_, groups[k] * chains_, chains_);
    }
  }

 private:
  const Field& field_;
  Transition& transition_;
  RowMatrix start_;
  RowMatrix end_;
  RowMatrix w_;
  Index chains_;  ///< Of each group.
  ChainRun run_;
  Count budget_;
  Count spent_ = 0;
};

/// The stored path of a block of chains whose law does not depend on theta, step after step.
class ChainPath final : public CommonSample {
 public:
  /// The field is given `block` rows at a call.
  ChainPath(const Field& field, const Shape& shape, RowMatrix x, Index chains, Index block)
      : CommonSample(shape), field_(field), x_(std::move(x)), chains_(chains), block_(block) {}

  Index rows(Index /*group*/) const override { return x_.rows(); }

  void evaluate(const Indices& /*groups*/, const Matrix& theta, bool /*central*/,
                Matrix& h) override {
    poll_interrupt();
    h.resize(x_.rows(), shape().theta);
    for (Index first = 0; first < h.rows(); first += block_) {
      const Index rows = std::min(block_, h.rows() - first);
      field_.evaluate(shape(), {{theta.data(), nullptr, &x_(first, 0), rows}},
                      h.middleRows(first, rows));
    }
  }

  SampleMean mean_of(const double* column, Index /*group*/) const override {
    SampleMean found = sample_mean(column, x_.rows());
    if (found.std_error > 0 && x_.rows() > chains_)
      found.std_error = serial_mean(column, x_.rows() / chains_, chains_).std_error;
    return found;
  }

 private:
  const Field& field_;
  RowMatrix x_;
  Index chains_;
  Index block_;
};

}  // namespace sacpp::detail
