#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "sacpp/core/random.hpp"
#include "sacpp/detail/inference/errors.hpp"
#include "sacpp/detail/inference/sandwich_sums.hpp"

// The default errors of a smooth loss: the sandwich, corrected for leverage.
//
// Row i moves entry j of the estimate by u_ij = w_i (J^-1 g_i)_j, and HC0's variance is sum u_ij^2.
// But the fit leans towards each row. If the model is right, u_ij^2 has the mean s_ij m_i, where
//
//   s_ij = w_i^2 c_i a_ij^2,   a_i = J^-1 z_i,   h_i = w_i c_i z_i'a_i  (the leverage),
//   m_i = 1 - 2 h_i + c_i a_i' M a_i,            M = sum w^2 c z z',
//
// and c is the loss's curvature. So the variance is V_j = sum u_ij^2 / m_i; with equal weights and
// no penalty m = 1 - h, and that is HC2. Its degrees of freedom are the lesser of Satterthwaite's
// under the model, (sum s_ij)^2 / sum s_ij^2 / (1 - h_i), and from the terms themselves,
// 3 V_j^2 / sum (u_ij^2 / m_i)^2 - 2. With K predictors, h and m are means over them.
//
// Only rows of high leverage matter to the correction, and a coreset's sample keeps those.

namespace sacpp::detail {

class LeverageCorrection {
 public:
  /// `inverse` is J^-1.
  LeverageCorrection(const SandwichParts& parts, const Matrix& inverse, bool penalised)
      : parts_(parts),
        rows_(parts.sample),
        raw_(to_raw(rows_.coordinates)),
        inverse_(inverse),
        rank_(static_cast<double>(reported_entries(rows_.coordinates).size())),
        penalised_(penalised),
        is_hc2_(!penalised && parts.weights.are_equal()) {
    if (!is_hc2_) spread_ = sandwich(inverse, parts.model_meat);
    const double mean_leverage = rank_ * parts.weights.squares / predictors();
    if (mean_leverage > 2 * high_leverage) return;
    bulk_factor_ = 1 / (1 - mean_leverage);
    choose_probes();
  }

  EntryVariances variances() const {
    // A row that the fit passes through shows nothing of its noise. An entry is undetermined if
    // such rows hold more than this share of its variance.
    constexpr double hidden_share = 0.01;
    const auto add = [&](Sums& sums, const Block& block, Index /*number*/) { visit(block, sums); };
    Sums sums = rows_.source.reduce(Sums(rows_.size()), add);
    const Matrix& terms = sums.terms;
    Matrix meat = bulk_factor_ * parts_.meat;
    if (sums.added.size() > 0) add_lower(sums.added, meat);
    mirror(meat);
    EntryVariances out(rows_.coordinates, inverse_, std::move(meat));
    const Vector expected = sandwich_variances(out.bread, parts_.model_meat);
    const double most = parts_.weights.rows - rank_;
    // A few rows may all have the same count or label, and then show no noise. If theirs is below
    // this share of the other rows', they take that. A penalty hides such a separated group, which
    // is why under it they never have less.
    constexpr double few_rows = 30;
    constexpr double quiet_share = 0.05;
    const double least_share =
        penalised_ && rows_.objective.kind() == Objective::Kind::smooth ? 1 : quiet_share;
    const auto trace_with = [&](const Matrix& sum) {
      return kernel.dot(inverse_.data(), sum.data(), sum.size());
    };
    const double dispersion = trace_with(parts_.meat) / trace_with(parts_.model_meat);
    out.dof.resize(rows_.size());
    for (Index j = 0; j < rows_.size(); ++j) {
      double& variance = out.values[j];

      const double of_model = expected[j] / terms(j, model_squares) * expected[j];
      const double of_terms = 3 * variance / terms(j, term_squares) * variance - 2;
      out.dof[j] = std::max(std::fmin(std::fmin(of_model, of_terms), most), 1.0);
      if (of_model < few_rows && variance < least_share * dispersion * expected[j]) {
        variance = dispersion * expected[j];
      }
      if (terms(j, hidden) > hidden_share * expected[j]) out.undetermined.push_back(j);
    }
    return out;
  }

 private:
  /// Rows of less leverage all take the factor of the mean one, which errs by less than this.
  static constexpr double high_leverage = 0.005;

  /// Six random directions miss a leverage of 0.2 about once in 10,000 times.
  static constexpr Index probe_pairs = 3;

  enum Term : std::uint8_t { model_squares, term_squares, hidden, term_count };

  struct Sums {
    Matrix terms;  ///< A row for each entry, and a column for each `Term`.
    Matrix added;  ///< To the meat's lower triangle; empty while it is 0.
    Scratch<Derivatives> derivatives;

    explicit Sums(Index size = 0) : terms(Matrix::Zero(size, Index{term_count})) {}
    void merge(const Sums& other) {
      terms += other.terms;
      if (other.added.size() == 0) return;
      added.size() == 0 ? void(added = other.added) : add_lower(other.added, added);
    }
  };

  double predictors() const { return static_cast<double>(rows_.spec().predictors()); }

  /// Directions d with sum (d'z)^2 = z'J^-1 z on average, in pairs as the kernel takes them. They
  /// come from the upper-triangular root of J^-1, so the columns' units and origins do not change
  /// d'z.
  void choose_probes() {
    const Cholesky factor(inverse_.reverse());
    Random random(0);
    Matrix draws(rows_.size(), 2 * probe_pairs);
    const double half_range = std::sqrt(3.0 / static_cast<double>(draws.cols()));
    for (Index i = 0; i < draws.size(); ++i) {
      const double draw = half_range * (2 * random.uniform() - 1);
      draws.data()[i] = factor.dropped()[i % draws.rows()] ? 0 : draw;
    }
    const Matrix directions = product(factor.lower(), draws).colwise().reverse();
    const Index width = rows_.spec().width();
    for (Index first = 0; first < rows_.size(); first += width) {
      for (Index pair = 0; pair < probe_pairs; ++pair) {
        probes_.emplace_back(Matrix::Zero(width, 3)).rightCols(2) =
            directions.block(first, 2 * pair, width, 2);
      }
    }
  }

  /// The rows whose leverage may be high.
  std::vector<int> screen(const Derivatives& each, const Array& own) const {
    const Index count = each.rows();
    Array leverage = Array::Zero(count);
    Array squares(count);
    for (Index probe = 0; probe < Index(probes_.size()); ++probe) {
      each.directions.quadratic_form(probes_[probe], squares.data());
      const Index diagonal = probe / probe_pairs * (each.predictors + 1);
      leverage += squares * Array::Map(&each.curvature[diagonal * count], count);
    }
    std::vector<int> picks;
    for (int i = 0; i < count; ++i) {
      if (own[i] * leverage[i] > high_leverage * predictors()) picks.push_back(i);
    }
    return picks;
  }

  void visit(const Block& block, Sums& sums) const {
    constexpr Index values_at_once = 1 << 17;  // Of the rows' a, which then stay in the cache.
    constexpr Index fewest_rows = 32;          // They repay reading J^-1.
    Derivatives& each = sums.derivatives;
    const Array weights = block.row_weights();
    const Array own = own_weights(block, rows_.objective.spec().weight_type);
    std::vector<int> picks(block.rows());
    std::iota(picks.begin(), picks.end(), 0);
    if (!probes_.empty()) {
      rows_.objective.differentiate(rows_.coordinates, block, parts_.point, each);
      picks = screen(each, own);
    }
    const Index step =
        std::max(fewest_rows, values_at_once / (rows_.size() * rows_.spec().predictors()));
    BlockBuffer picked;
    for (auto first = picks.begin(); first != picks.end();) {
      const auto last = first + std::min(step, picks.end() - first);
      const std::vector<int> some(std::exchange(first, last), last);
      rows_.objective.differentiate(rows_.coordinates, picked.gather(block, some), parts_.point,
                                    each);
      Array their_weights(each.rows());
      Array their_own(each.rows());
      for (Index i = 0; i < each.rows(); ++i) {
        their_weights[i] = weights[some[i]];
        their_own[i] = own[some[i]];
      }
      add_rows(each, their_weights, their_own, sums);
    }
  }

  void add_rows(const Derivatives& each, const Array& weights, const Array& own, Sums& sums) const {
    constexpr double fitted_exactly = 1e-6;  // 1 - h is rounding below this.
    const Index count = each.rows();
    const Index width = each.width;
    const Index predictors = each.predictors;
    const Index size = rows_.size();
    const Design& z = each.directions;
    std::vector<Matrix> a(predictors);  // For each predictor, one column a row.
    Array leverage = Array::Zero(count);
    Array noise = Array::Zero(count);
    for (Index l = 0; l < predictors; ++l) {
      a[l] = z.mapped(inverse_.middleCols(l * width, width));
      for (Index k = 0; k < predictors; ++k) {
        const Array c = Array::Map(&each.curvature[(k * predictors + l) * count], count) /
                        static_cast<double>(predictors);
        leverage += c * z.paired_with(a[l].middleRows(k * width, width));
        if (!is_hc2_) noise += c * z.forms(spread_.block(k * width, l * width, width, width));
      }
    }
    for (Matrix& moves : a) moves = raw_.uncentred(std::move(moves));
    Array added = Array::Zero(count);
    Array u(size);
    Array s(size);
    Array curved(size);
    for (Index i = 0; i < count; ++i) {
      const double w = own[i];
      const double copies = weights[i] / w;
      const double h = std::min(w, weights[i]) * leverage[i];  // Part of a row has that part's.
      u.setZero();
      s.setZero();
      for (Index k = 0; k < predictors; ++k) {
        const auto move = Array::Map(&a[k](0, i), size);
        curved = w * each.curvature[k * (predictors + 1) * count + i] * move;
        for (Index l = 0; l < k; ++l) {
          kernel.add_scaled(2 * w * each.curvature[(k * predictors + l) * count + i], &a[l](0, i),
                            curved.data(), size);
        }
        u += w * each.gradient[k * count + i] * move;
        s += w * curved * move;
      }
      const auto sum = [&](Term term) { return Array::Map(&sums.terms(0, term), size); };
      if (!(1 - h > fitted_exactly)) {
        sum(hidden) += copies * s;
        continue;
      }
      const double m = is_hc2_ ? 1 - h : std::max(1 - 2 * h + noise[i], (1 - h) * (1 - h));
      added[i] = copies * w * w * (1 / m - bulk_factor_);
      sum(model_squares) += copies / (1 - h) * s.square();
      sum(term_squares) += copies / (m * m) * u.square().square();
    }
    if (sums.added.size() == 0) sums.added.setZero(size, size);
    each.add_outer_products(added.data(), sums.added);
  }

  const SandwichParts& parts_;
  const WorkingRows& rows_;
  CoordinateChange raw_;
  const Matrix& inverse_;
  Matrix spread_;  ///< J^-1 M J^-1, where that is not J^-1.
  double rank_;
  bool penalised_;
  bool is_hc2_;                 ///< Whether c a'M a = h.
  double bulk_factor_ = 1;      ///< 1 / m for the rows that the screen passes over.
  std::vector<Matrix> probes_;  ///< Empty if there are so few rows that all are corrected.
};

}  // namespace sacpp::detail
