#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/detail/basis/tilted_law.hpp"
#include "sacpp/detail/chaos/coefficient_steps.hpp"
#include "sacpp/detail/chaos/scale_model.hpp"
#include "sacpp/detail/roots/chains.hpp"

namespace sacpp::detail {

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
    const Vector start =
        first_coefficients(setup, {pilot.terms(), pilot.coefficients()}, most_measured_terms);
    recursion_ = Recursion::self_scaled(setup.options, start, coefficient_bounds(setup),
                                        memory * static_cast<double>(terms_at(setup, 1)));
  }

  /// `rows` draws, from draw number `position`, which come `ahead` of those taken.
  Request request(const LearnerSetup& setup, Count position, Count ahead, Index rows) {
    const Inputs& inputs = setup.inputs;
    Request request{0, rows, RowMatrix(rows, inputs.size()), RowMatrix(rows, setup.options.noise)};
    QuasiRandom(setup.options.noise)
        .fill(stream_seed(setup.options.seed, SeedFamily::noise, position), 0, request.uniforms);
    const std::uint64_t seed = stream_seed(setup.options.seed, SeedFamily::inputs, 0);
    std::vector<double> picks(is_tilted(setup) ? rows : 0);  // Of the term that tilts each draw.
    for (Index i = 0; i < rows; ++i) {
      Random random(seed, position + i);
      for (Index j = 0; j < inputs.size(); ++j) request.w(i, j) = random.uniform();
      if (!picks.empty()) picks[i] = random.uniform();
    }
    if (picks.empty()) {
      request.w = inputs.quantile(request.w);
      return request;
    }
    BatchPosition place = recursion_ ? recursion_->position() : BatchPosition();
    const PowerGrowth batch = recursion_ ? recursion_->batch() : setup.options.batch;
    place.advance(batch, ahead);
    for (Index first = 0, count = 0; first < rows; first += count) {
      const auto terms = static_cast<double>(terms_at(setup, place.step));
      count = static_cast<Index>(
          place.advance(batch, rows - first, next_change(truncation(setup), place.step)));
      std::vector<const Term*> chosen(count);
      for (Index i = 0; i < count; ++i)
        chosen[i] = &order_[static_cast<Index>(picks[first + i] * terms)];
      copy_rows(tilted_.draw(inputs, chosen, request.w.middleRows(first, count)), 0, request.w,
                first, count);
    }
    return request;
  }

  /// Takes draws at the rows of w, all of them or, after an error, none.
  void absorb(const LearnerSetup& setup, const Shape& shape, const Field& field, const RowView& w,
              const Draws& draws) {
    if (w.outerStride() != w.cols()) return absorb(setup, shape, field, RowMatrix(w), draws);
    Recursion recursion = recursion_ ? *recursion_ : begin(setup, shape.theta, setup.options.batch);
    feed(setup, shape, field, w, draws.data, recursion);
    recursion_ = std::move(recursion);
  }

  /// Chains keep their w for a spell, whose first third brings them to their law and is not used.
  /// Spells lengthen as the root of the steps so far, so that what is left of the start fades.
  /// Returns the draws spent.
  Count run_chains(const LearnerSetup& setup, const Shape& shape, const RootProblem& problem,
                   Count position, Count budget) {
    constexpr Count least_chains = 64;  // Each spell must see the terms at that many values of w.
    constexpr Count first_spell = 12;
    const Count chains =
        std::max<Count>({setup.options.batch(1), setup.options.x0.rows(), least_chains});
    const double steps_so_far = static_cast<double>(position) / static_cast<double>(chains);
    const Count steps =
        std::min(first_spell + static_cast<Count>(std::sqrt(steps_so_far)), budget / chains);
    if (steps < 3) return 0;
    Recursion recursion =
        recursion_ ? *recursion_
                   : begin(setup, shape.theta, PowerGrowth(static_cast<double>(chains), 0));
    const RowMatrix w = request(setup, position, 0, static_cast<Index>(chains)).w;
    RowMatrix states = first_states(states_.size() > 0 ? states_ : setup.options.x0, w.rows());
    const Bounds box = setup.box();
    Matrix values;
    RowMatrix theta(w.rows(), shape.theta);
    const auto theta_at_w = [&]() -> const RowMatrix& {
      const Matrix coefficients = by_term(recursion.solver().theta(), shape.theta);
      if (values.cols() != coefficients.rows()) {
        values = design(setup.inputs, first_terms(setup.inputs, coefficients.rows()), w);
      }
      const Matrix series = product(values, coefficients);
      for (Index i = 0; i < w.rows(); ++i) {
        for (Index j = 0; j < shape.theta; ++j) theta(i, j) = series(i, j);
        project(box, Eigen::Map<Vector>(&theta(i, 0), shape.theta));
      }
      return theta;
    };
    const Count burn_in = (steps + 2) / 3;
    detail::run_chains(
        *problem.transition,
        {burn_in, steps - burn_in, stream_seed(setup.options.seed, SeedFamily::chains, position)},
        w, states, theta_at_w,
        [&](Count /*step*/) { feed(setup, shape, problem.field, w, states.data(), recursion); });
    recursion_ = std::move(recursion);
    states_ = std::move(states);
    return steps * chains;
  }

  /// It has no errors. The iterates' own spread misses their bias and the terms left out, and
  /// intervals from it covered the mean in as few as 65% of runs.
  ChaosExpansion expansion(const LearnerSetup& setup, Index size) {
    const Recursion recursion = recursion_ ? *recursion_ : begin(setup, size, setup.options.batch);
    Matrix coefficients = by_term(recursion.solver().estimate(), size);
    Terms order = first_terms(setup.inputs, coefficients.rows());
    return {setup.inputs, std::move(order), std::move(coefficients), {}, setup.options.bounds};
  }

  /// Whether the stored state suits the problem.
  bool fits(const LearnerSetup& setup, const Shape& shape) const {
    const auto is_usable = [&](const ScaleModel& model) { return model.fits(setup.inputs); };
    const Index coefficients = recursion_ ? recursion_->solver().theta().size() : 0;
    return (!recursion_ || (recursion_->fits(shape) && coefficients >= shape.theta &&
                            coefficients <= most_coefficients)) &&
           (slopes_.empty() || length(slopes_) == shape.theta) &&
           std::all_of(slopes_.begin(), slopes_.end(), is_usable) && least_terms_ >= 1 &&
           least_terms_ <= most_terms && (states_.size() == 0 || states_.cols() == shape.x);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("recursion", recursion_)("least_terms", least_terms_)("slopes", slopes_)("states",
                                                                                     states_);
  }

 private:
  /// A row a term.
  static Matrix by_term(const Vector& flat, Index size) {
    Matrix coefficients(flat.size() / size, size);
    transpose(flat.data(), size, coefficients);
    return coefficients;
  }

  static Bounds coefficient_bounds(const LearnerSetup& setup) {
    return setup.ball() != nullptr ? setup.options.bounds : Bounds();
  }

  /// By default t^exponent terms for each input. Faster growth leaves less out, and adds noise.
  PowerGrowth truncation(const LearnerSetup& setup) const {
    constexpr double textbook_exponent = 0.3;  // That of the lectures.
    constexpr double piloted_exponent = 0.12;  // Empirical: the pilot's terms are there already.
    const auto inputs = static_cast<double>(setup.inputs.size());
    return setup.truncation.value_or(
        PowerGrowth(inputs, slopes_.empty() ? textbook_exponent : piloted_exponent));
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
  /// fixed. Terms past the first `most` are dropped.
  Vector first_coefficients(const LearnerSetup& setup, const Series& series, Index most) {
    const Terms order = first_terms(setup.inputs, length(series.terms) > 1 ? most : 1);
    const bool fixed = setup.truncation && setup.truncation->exponent() == 0;
    Indices places;
    for (const Term& term : series.terms) {
      const auto place = std::lower_bound(order.begin(), order.end(), term, precedes);
      places.push_back(place != order.end() && *place == term ? place - order.begin() : most_terms);
      if (!fixed && places.back() < most_terms)
        least_terms_ = std::max(least_terms_, places.back() + 1);
    }
    const Index size = series.coefficients.cols();
    Vector start = Vector::Zero(checked_count(terms_at(setup, 1), size));
    for (Index k = 0; k < length(places); ++k) {
      for (Index j = 0; places[k] * size < start.size() && j < size; ++j) {
        start[places[k] * size + j] = series.coefficients(k, j);
      }
    }
    return start;
  }

  static Index checked_count(Index terms, Index size) {
    require(terms * size <= most_coefficients, "a learner can hold at most ", most_coefficients,
            " coefficients, but truncation asks for ", terms * size);
    return terms * size;
  }

  Recursion begin(const LearnerSetup& setup, Index size, const PowerGrowth& batch) {
    RootOptions options = setup.options;
    options.batch = batch;
    return {options, first_coefficients(setup, setup.first_series(size), most_terms),
            coefficient_bounds(setup)};
  }

  /// How many draws to evaluate the terms at in one go: as many as keep their values in the first
  /// cache, or a whole batch if that takes under 2 MB.
  static Count block_rows(Index terms, Count batch) {
    const Count cached = std::clamp<Index>(1536 / terms / 16 * 16, 16, 240);
    return std::max(cached, std::min<Count>(batch, (1 << 18) / terms));
  }

  void feed(const LearnerSetup& setup, const Shape& shape, const Field& field, const RowView& w,
            const double* x, Recursion& recursion) {
    const Bounds box = setup.box();
    const bool tilted = is_tilted(setup);
    CoefficientSteps steps(field, shape, box, recursion);
    TermValues values(setup.inputs);
    Terms terms;
    Count until = 0;  // The step at which more terms are due.
    Matrix by_draw;
    Matrix weights;
    for (Index first = 0, rows = 0; first < w.rows(); first += rows) {
      poll_interrupt();
      BatchPosition place = recursion.position();
      if (place.step >= until) {
        until = next_change(truncation(setup), place.step);
        const Index count = terms_at(setup, place.step);
        recursion.grow(checked_count(count, shape.theta));
        terms.insert(terms.end(), order_.begin() + length(terms), order_.begin() + count);
        values.cover(terms);
      }
      const Count wanted =
          std::min<Count>(block_rows(length(terms), recursion.batch_size()), w.rows() - first);
      rows = static_cast<Index>(place.advance(recursion.batch(), wanted, until));
      values.move_to(w.middleRows(first, rows));
      // With one input, the terms are the columns of its own table.
      const Matrix products = setup.inputs.size() == 1 ? Matrix() : values.of(terms);
      const MatrixView columns = setup.inputs.size() == 1 ? values.table(0) : MatrixView(products);
      by_draw.resize(length(terms), rows);
      transpose(columns.data(), columns.outerStride(), by_draw);
      if (tilted || !slopes_.empty()) weights = draw_weights(values, by_draw, tilted, shape.theta);
      steps.take({x + first * shape.stride(), w.data() + first * shape.w, by_draw, weights});
    }
  }

  /// 1 / (the mean square of the terms, if the law is tilted) / (the slope, after a pilot).
  Matrix draw_weights(TermValues values, const Matrix& by_draw, bool tilted, Index size) const {
    const Index terms = by_draw.rows();
    Matrix weights(by_draw.cols(), size);
    for (Index i = 0; i < weights.rows(); ++i) {
      const double* own = &by_draw(0, i);
      const double weight = tilted ? static_cast<double>(terms) / kernel.dot(own, own, terms) : 1;
      for (Index j = 0; j < size; ++j) weights(i, j) = weight;
    }
    for (Index j = 0; j < length(slopes_); ++j) {
      const Array slope = slopes_[j].at(values);
      for (Index i = 0; i < weights.rows(); ++i) weights(i, j) *= slope[i] != 0 ? 1 / slope[i] : 0;
    }
    return weights;
  }

  std::optional<Recursion> recursion_;
  Index least_terms_ = 1;           ///< Those that the start needs.
  std::vector<ScaleModel> slopes_;  ///< A pilot's, one for each entry of theta.
  RowMatrix states_;                ///< Where the last chains ended.

  Terms order_;  ///< The first terms, of which `listed_` were asked for.
  Index listed_ = 0;
  TiltedLaw tilted_;
};

}  // namespace sacpp::detail
