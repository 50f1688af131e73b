#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/chaos/scale_model.hpp"
#include "sacpp/detail/basis/tilted_law.hpp"
#include "sacpp/detail/kernels/lanes.hpp"
#include "sacpp/roots/recursion.hpp"

namespace sacpp {

/// The learner of Crépey, Fort, Gobet and Stazhynski: u_k -= step * mean of H(theta(W), X, W)
/// B_k(W), for k up to a truncation that may grow. On an unbounded support W is drawn from a
/// `TiltedLaw`, without which the recursion explodes.
class TextbookLearner {
 public:
  /// Starts from a pilot's expansion, with H divided by its models of the slope. `memory` is the
  /// number of draws whose mean is within the range where H is linear.
  void take_over(const LearnerSetup& setup, const ChaosExpansion& pilot,
                 std::vector<ScaleModel> slopes, double memory) {
    slopes_ = std::move(slopes);
    const Vector start = first_coefficients(setup, {pilot.terms(), pilot.coefficients()}, 1000);
    recursion_ = Recursion::scaled(setup.options, start, ball_of(setup),
                                   memory * static_cast<double>(terms_at(setup, 1)));
  }

  /// `rows` draws, from draw number `position`, which come `ahead` of those taken.
  Request request(const LearnerSetup& setup, Count position, Count ahead, Index rows) {
    const Inputs& inputs = setup.inputs;
    Request request{0, rows, RowMatrix(rows, inputs.size()), RowMatrix(rows, setup.options.noise)};
    QuasiRandom(setup.options.noise)
        .fill(stream_seed(setup.options.seed, SeedFamily::noise, position), 0, request.uniforms);
    const std::uint64_t seed = stream_seed(setup.options.seed, SeedFamily::inputs, 0);
    const bool tilted = is_tilted(setup);
    Array picks(tilted ? rows : 0);
    for (Index i = 0; i < rows; ++i) {
      Random random(seed, position + i);
      for (Index j = 0; j < inputs.size(); ++j) request.w(i, j) = random.uniform();
      if (tilted) picks[i] = random.uniform();
    }
    if (!tilted) {
      for (Index first = 0; first < rows; first += 4096) {  // Small temporaries stay in the cache.
        auto part = request.w.middleRows(first, std::min<Index>(4096, rows - first));
        const RowMatrix points = inputs.quantile(part);
        std::copy_n(points.data(), points.size(), part.data());
      }
      return request;
    }
    Clock clock = recursion_ ? recursion_->clock() : Clock();
    const PowerGrowth batch = recursion_ ? recursion_->batch() : setup.options.batch;
    clock.advance(batch, ahead, Count{1} << 61);
    for (Index first = 0, count = 0; first < rows; first += count) {
      const Index terms = terms_at(setup, clock.step);
      count = clock.advance(batch, rows - first, next_change(truncation(setup), clock.step));
      std::vector<const Term*> chosen(count);
      for (Index i = 0; i < count; ++i)
        chosen[i] = &order_[static_cast<Index>(picks[first + i] * static_cast<double>(terms))];
      request.w.middleRows(first, count) =
          tilted_.draw(inputs, chosen, request.w.middleRows(first, count));
    }
    return request;
  }

  /// Takes draws at the rows of w, all of them or, after an error, none.
  void absorb(const LearnerSetup& setup, const Shape& shape, const Field& field, const RowView& w,
              const Draws& draws) {
    Recursion recursion = recursion_ ? *recursion_ : begin(setup, shape, setup.options.batch);
    feed(setup, shape, field, w, draws.data, recursion);
    recursion_ = std::move(recursion);
  }

  /// Chains keep their w for a spell, whose first third brings them to their law and is not used.
  /// Spells lengthen, so that what is left of the start fades. Returns the draws spent.
  Count run_chains(const LearnerSetup& setup, const Shape& shape, const RootProblem& problem,
                   Count position, Count budget) {
    const Index chains = std::max<Count>({setup.options.batch(1), setup.options.x0.rows(), 64});
    const Count steps =
        std::min<Count>(12 + static_cast<Count>(std::sqrt(static_cast<double>(position) /
                                                          static_cast<double>(chains))),
                        budget / chains);
    if (steps < 3) return 0;
    const PowerGrowth batch(static_cast<double>(chains), 0);
    Recursion recursion = recursion_ ? *recursion_ : begin(setup, shape, batch);
    const RowMatrix w = request(setup, position, 0, chains).w;
    RowMatrix states = first_states(states_.size() > 0 ? states_ : setup.options.x0, chains);
    const Limits limits = setup.limits(shape.theta);
    Matrix features;
    for (Count t = 0; t < steps; ++t) {
      poll_interrupt();
      const Matrix coefficients = by_term(recursion.solver().theta(), shape.theta);
      if (features.cols() != coefficients.rows())
        features = design(setup.inputs, first_terms(setup.inputs, coefficients.rows()), w);
      RowMatrix theta = features * coefficients;
      for (Index i = 0; i < chains; ++i)
        theta.row(i) = limits.clip(theta.row(i).transpose()).transpose();
      problem.transition->advance(
          stream_seed(setup.options.seed, SeedFamily::chains, position + t * chains), theta, w,
          states);
      require_finite_rows(states, "the states that transition returns");
      if (3 * t >= steps) feed(setup, shape, problem.field, w, states.data(), recursion);
    }
    recursion_ = std::move(recursion);
    states_ = std::move(states);
    return steps * chains;
  }

  /// Averaged iterates get errors by batch means, and the last terms stand for those left out.
  ChaosExpansion expansion(const LearnerSetup& setup, Index size) {
    const Recursion recursion =
        recursion_ ? *recursion_ : begin(setup, {size}, setup.options.batch);
    Matrix coefficients = by_term(recursion.solver().estimate(), size);
    Terms order = first_terms(setup.inputs, coefficients.rows());
    const Index terms = length(order);
    ExpansionErrors errors;
    if (!recursion.solver().average().empty() && terms * terms * size <= most_coefficients) {
      const StandardErrors batches = recursion.solver().average().std_error();
      const Matrix deviations = by_term(batches.values * (1 + 1.3 / batches.dof), size);
      for (Index j = 0; j < size; ++j) errors.factors.emplace_back(deviations.col(j).asDiagonal());
      errors.correlation.setIdentity(size, size);
      errors.lack_of_fit.setZero(size);
      errors.truncated = {order.back()};
      errors.truncation_variance = coefficients.bottomRows(1).cwiseAbs2() * (terms > 1 ? 0.25 : 0);
    }
    return {setup.inputs, std::move(order), std::move(coefficients), std::move(errors),
            setup.options.bounds};
  }

  bool fits(const LearnerSetup& setup, const Shape& shape) const {
    const auto is_usable = [&](const ScaleModel& model) { return model.fits(setup.inputs); };
    return (!recursion_ || recursion_->fits(shape)) &&
           (slopes_.empty() || length(slopes_) == shape.theta) &&
           std::all_of(slopes_.begin(), slopes_.end(), is_usable) && least_terms_ >= 1 &&
           least_terms_ <= most_terms && (states_.size() == 0 || states_.cols() == shape.x) &&
           (!recursion_ || (recursion_->solver().theta().size() >= shape.theta &&
                            recursion_->solver().theta().size() <= most_coefficients));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("recursion", recursion_)("least_terms", least_terms_)("slopes", slopes_)("states",
                                                                                     states_);
  }

 private:
  static Matrix by_term(const Vector& flat, Index size) {
    return Eigen::Map<const RowMatrix>(flat.data(), flat.size() / size, size);
  }

  /// rows = columns, in rows that are padded to whole registers.
  static void by_rows(const MatrixView& columns, RowMatrix& rows) {
    using kernels::lanes;
    rows.resize(columns.rows(), (columns.cols() + lanes - 1) / lanes * lanes);
    transpose(columns.data(), columns.outerStride(), rows.transpose().topRows(columns.cols()));
  }

  static Bounds ball_of(const LearnerSetup& setup) {
    return std::holds_alternative<Ball>(setup.options.bounds) ? setup.options.bounds : Bounds();
  }

  PowerGrowth truncation(const LearnerSetup& setup) const {
    const auto inputs = static_cast<double>(setup.inputs.size());
    return setup.truncation.value_or(PowerGrowth(inputs, slopes_.empty() ? 0.3 : 0.12));
  }

  /// Also makes `order_` that long.
  Index terms_at(const LearnerSetup& setup, Count step) {
    const Index count = std::max(setup.terms_at(truncation(setup), step), least_terms_);
    if (count > listed_)
      order_ = first_terms(setup.inputs, listed_ = std::min(2 * count, most_terms));
    return std::min(count, length(order_));
  }

  bool is_tilted(const LearnerSetup& setup) {
    bool wanted = !slopes_.empty();
    for (Index i = 0; i < setup.inputs.size(); ++i) wanted = wanted || !setup.inputs[i].bounded();
    return wanted && tilted_.possible(setup.inputs);
  }

  /// The series on the first terms, with as many as it takes to hold it, unless their number is
  /// fixed.
  Vector first_coefficients(const LearnerSetup& setup, const Series& series, Index most) {
    const Terms order = first_terms(setup.inputs, length(series.terms) > 1 ? most : 1);
    std::vector<Index> places;
    const bool fixed = setup.truncation && setup.truncation->exponent() == 0;
    for (const Term& term : series.terms) {
      const auto place = std::lower_bound(order.begin(), order.end(), term, precedes);
      places.push_back(place != order.end() && *place == term ? place - order.begin() : most_terms);
      if (!fixed && places.back() < most_terms)
        least_terms_ = std::max(least_terms_, places.back() + 1);
    }
    const Index size = series.coefficients.cols();
    Vector start = Vector::Zero(checked_count(terms_at(setup, 1), size));
    for (Index k = 0; k < length(places); ++k) {
      if (places[k] * size < start.size())
        start.segment(places[k] * size, size) = series.coefficients.row(k);
    }
    return start;
  }

  static Index checked_count(Index terms, Index size) {
    require(terms * size <= most_coefficients, "a learner can hold at most ", most_coefficients,
            " coefficients, but truncation asks for ", terms * size);
    return terms * size;
  }

  Recursion begin(const LearnerSetup& setup, const Shape& shape, const PowerGrowth& batch) {
    RootOptions options = setup.options;
    options.batch = batch;
    return {options, first_coefficients(setup, setup.first_series(shape.theta), most_terms),
            ball_of(setup)};
  }

  void feed(const LearnerSetup& setup, const Shape& shape, const Field& field, const RowView& w,
            const double* x, Recursion& recursion) {
    const Limits limits = setup.limits(shape.theta);
    const bool boxed = std::holds_alternative<Box>(setup.options.bounds);
    const bool tilted = is_tilted(setup);
    TermValues values(setup.inputs);
    Terms terms;
    Count until = 0;
    const RowMatrix packed = w.outerStride() == w.cols() ? RowMatrix() : RowMatrix(w);
    const double* const w_data = packed.size() > 0 ? packed.data() : w.data();
    RowMatrix features;
    RowMatrix weights;
    for (Index first = 0, rows = 0; first < w.rows(); first += rows) {
      poll_interrupt();
      Clock clock = recursion.clock();
      if (clock.step >= until) {
        until = next_change(truncation(setup), clock.step);
        const Index count = terms_at(setup, clock.step);
        recursion.grow(checked_count(count, shape.theta));
        terms.insert(terms.end(), order_.begin() + length(terms), order_.begin() + count);
        values.cover(terms);
      }
      const Index block = std::clamp<Index>(1536 / length(terms) / 16 * 16, 16, 240);
      rows = clock.advance(
          recursion.batch(),
          std::min(std::max<Count>(block, std::min<Count>(recursion.batch()(clock.step),
                                                          (1 << 18) / length(terms))),
                   w.rows() - first),
          until);
      const auto points = RowMatrix::Map(w_data + first * w.cols(), rows, w.cols());
      values.move_to(points);
      if (setup.inputs.size() == 1) {
        by_rows(values.table(0), features);
      } else {
        by_rows(values.of(terms), features);
      }
      if (tilted || !slopes_.empty())
        weigh(values, features.leftCols(length(terms)), tilted, shape.theta, weights);
      const Recursion::Lift lift{points.data(), features.data(), features.cols(),
                                 weights.size() > 0 ? weights.data() : nullptr,
                                 boxed ? &limits : nullptr};
      recursion.take(field, shape, x + first * shape.stride(), rows, &lift);
    }
  }

  void weigh(TermValues values, const RowView& features, bool tilted, Index size,
             RowMatrix& weights) const {
    weights.setOnes(features.rows(), size);
    if (tilted) weights.array().colwise() /= features.array().square().rowwise().mean().eval();
    for (Index j = 0; j < length(slopes_); ++j) {
      const Array slope = slopes_[j].at(values);
      weights.col(j).array() *= (slope != 0).select(slope.inverse(), 0);
    }
  }

  std::optional<Recursion> recursion_;
  Index least_terms_ = 1;
  std::vector<ScaleModel> slopes_;
  RowMatrix states_;

  Terms order_;
  Index listed_ = 0;
  TiltedLaw tilted_;
};

}  // namespace sacpp
