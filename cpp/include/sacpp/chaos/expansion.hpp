#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/basis/terms.hpp"
#include "sacpp/chaos/expansion_errors.hpp"
#include "sacpp/core/interrupt.hpp"
#include "sacpp/core/projections.hpp"
#include "sacpp/detail/chaos/columns.hpp"
#include "sacpp/detail/chaos/even_levels.hpp"
#include "sacpp/detail/chaos/moment.hpp"
#include "sacpp/detail/linalg/gram.hpp"
#include "sacpp/detail/stats/intervals.hpp"
#include "sacpp/roots/field.hpp"

namespace sacpp {

namespace detail {

/// The relative rounding of inputs that were kept in single precision, or in a text file.
inline constexpr double table_rounding = 1e-6;

}  // namespace detail

/// The runs of a model: a row of outputs y for each row of w.
struct ModelRuns {
  RowMatrix w;
  RowMatrix y;

  template <class Archive>
  void serialize(Archive& archive) {
    archive("w", w)("y", y);
    archive.expect(w.rows() == y.rows());
  }
};

/// theta(w) = sum of coefficients(k) * terms[k](w), clipped to a box if one is given. It never
/// changes once made, so threads may share it.
class ChaosExpansion {
 public:
  static constexpr const char* kind = "ChaosExpansion";

  Count n_draws = 0;
  Count n_omitted = 0;  ///< Of those, the ones that failed.
  std::string warning;  ///< Why the expansion should not be trusted yet, if so.
  Vector loo_error;  ///< From a table: each entry's leave-one-out squared error over its variance.
  ModelRuns runs;    ///< Those of a deterministic model; otherwise empty.
  std::vector<Index> ascending;  ///< As in `Field`. These entries are sorted at each w.

  ChaosExpansion() = default;

  /// The first term is the constant. `coefficients` has a row a term and a column an entry.
  ChaosExpansion(Inputs inputs, Terms terms, Matrix coefficients, ExpansionErrors errors = {},
                 const Bounds& bounds = {})
      : inputs_(std::move(inputs)),
        terms_(std::move(terms)),
        coefficients_(std::move(coefficients)),
        errors_(std::move(errors)) {
    if (const auto* box = std::get_if<Box>(&bounds)) box_ = *box;
    require(is_valid(),
            "an expansion needs a row of coefficients for each term, the constant first");
    prepare();
  }

  const Inputs& inputs() const { return inputs_; }
  const Terms& terms() const { return terms_; }
  const Matrix& coefficients() const { return coefficients_; }
  const ExpansionErrors& errors() const { return errors_; }
  Index size() const { return coefficients_.cols(); }
  void attach(const Inputs& inputs) { inputs_.attach(inputs); }

  /// If there is a reason, it becomes the warning, and the errors become infinite.
  void distrust(const std::string& reason) {
    if (reason.empty()) return;
    warning = reason;
    errors_.lack_of_fit.setConstant(infinity);
  }

  /// theta at each row of w, one a row.
  RowMatrix operator()(const RowView& w) const {
    RowMatrix theta = series(w);
    for (Index i = 0; !ascending.empty() && i < theta.rows(); ++i)
      detail::rearrange(ascending, &theta(i, 0));
    for (Index i = 0; box_ && i < theta.rows(); ++i) {
      box_->project(Eigen::Map<Vector>(&theta(i, 0), size()));
    }
    return theta;
  }

  /// The Monte Carlo noise at each row of w, with the estimated effect of the terms left out:
  /// the root of |F' B(w)|^2 + sum of truncation_variance(k) B_k(w)^2 + lack_of_fit. It is
  /// infinite where a fixed input has another value.
  RowMatrix std_error(const RowView& w) const {
    RowMatrix errors = RowMatrix::Constant(w.rows(), size(), undefined);
    in_blocks(w, errors_.truncated, [&](Index first, const detail::TermValues& values) {
      if (errors_.factors.empty()) return;
      const Matrix kept = values.of(terms_);
      const Matrix squares = values.of(errors_.truncated).cwiseAbs2();
      Matrix truncation = detail::product(squares, errors_.truncation_variance);
      if (errors_.variances.size() > 0)
        detail::add_product(1, Matrix(kept.cwiseAbs2()), errors_.variances, truncation);
      for (Index j = 0; j < size(); ++j) {
        const Vector noise = detail::row_squares(detail::product(kept, errors_.factors[j]));
        for (Index i = 0; i < values.rows(); ++i) {
          errors(first + i, j) = std::sqrt(noise[i] + truncation(i, j) + errors_.lack_of_fit[j]);
        }
      }
    });
    for (Index input = 0; input < inputs_.size(); ++input) {
      if (inputs_[input].max_terms() > 1) continue;
      const auto [low, high] = inputs_.support(input);
      const double rounding = detail::table_rounding * std::abs(low);
      for (Index i = 0; i < w.rows(); ++i) {
        if (w(i, input) < low - rounding || w(i, input) > high + rounding)
          std::fill_n(&errors(i, 0), size(), infinity);
      }
    }
    return errors;
  }

  /// A row (low, high) for each entry at each row of w, point after point.
  Matrix conf_int(const RowView& w, double confidence = 0.95) const {
    const auto flat = [](const RowMatrix& rows) -> Vector {
      return Vector::Map(rows.data(), rows.size());
    };
    return detail::confidence_intervals(flat((*this)(w)), {flat(std_error(w))}, confidence);
  }

  /// Shaped like the coefficients; NaN if unknown. The mean's counts the tabulation of the laws.
  const Matrix& coefficient_errors() const { return coefficient_errors_; }

  Vector mean() const {
    Vector mean = coefficients_.row(0);
    if (!box_) return mean;
    const RowMatrix w = even_points(box_points);
    mean += column_means((*this)(w)) - column_means(series(w));
    box_->project(mean);
    return mean;
  }

  Vector mean_std_error() const {
    Vector errors = coefficient_errors().row(0);
    for (Index j = 0; j < errors_.lack_of_fit.size(); ++j) {
      if (!std::isfinite(errors_.lack_of_fit[j])) errors[j] = infinity;
    }
    return errors;
  }

  /// What a squared coefficient needs added, to estimate the true one's square.
  double square_correction(Index k, Index j) const {
    const double square = coefficient_errors_(k, j) * coefficient_errors_(k, j);
    return std::isfinite(square) && !errors_.posterior ? -square : 0;
  }

  /// The diagonal of `covariance`.
  Vector variance() const {
    if (box_) return covariance().diagonal();
    Vector variances(size());
    for (Index j = 0; j < size(); ++j)
      variances[j] = std::max(varying_squares(coefficients_, j) + variance_correction(j), 0.0);
    return variances;
  }

  /// Of theta(W), allowing for the errors of the coefficients.
  Matrix covariance() const {
    Matrix covariance = detail::gram_matrix(coefficients_.bottomRows(coefficients_.rows() - 1));
    if (!errors_.factors.empty()) correct_for_errors(covariance);
    if (box_) {
      const RowMatrix w = even_points(box_points);
      covariance += sample_covariance((*this)(w)) - sample_covariance(series(w));
    }
    Vector deviations(size());
    for (Index j = 0; j < size(); ++j) deviations[j] = std::sqrt(std::max(covariance(j, j), 0.0));
    for (Index j = 0; j < size(); ++j) {
      for (Index i = 0; i < size(); ++i) {
        const double most = deviations[i] * deviations[j];
        covariance(i, j) = std::clamp(covariance(i, j), -most, most);
      }
    }
    return covariance;
  }

  /// E theta(W)^order. If it cannot be trusted, `doubt` is given the reason.
  Vector moment(int order, std::string* doubt = nullptr) const {
    constexpr double most_unresolved = 0.1;
    require(order >= 0, "the order of a moment must not be negative, got ", order);
    const std::vector<detail::ResolvedSeries> entries = resolved_entries();
    Vector moments(size());
    for (Index j = 0; j < size(); ++j) {
      const detail::Moment found = detail::moment_of(entries[j], order);
      moments[j] = found.value;
      if (doubt != nullptr && found.unresolved > most_unresolved) {
        *doubt = detail::guessed_warning("this moment, which may be infinite,");
      }
    }
    return moments;
  }

  /// Independent draws of theta(W), one a row.
  RowMatrix sample(Index n, std::uint64_t seed) const {
    Random random(seed);
    RowMatrix theta =
        detail::values_at_levels(inputs_, resolved_entries(), n, [&](Index, RowMatrix& levels) {
          std::generate_n(levels.data(), levels.size(), [&] { return random.uniform(); });
        });
    for (Index i = 0; !ascending.empty() && i < n; ++i) detail::rearrange(ascending, &theta(i, 0));
    return theta;
  }

  /// `n` values of w that are evenly spread over its law.
  RowMatrix even_points(Index n) const {
    RowMatrix levels(n, inputs_.size());
    detail::EvenLevels(inputs_.size(), n)(0, levels);
    return inputs_.quantile(levels);
  }

  /// Each entry of theta as its law is taken: the series where that is resolved, continued beyond.
  std::vector<detail::ResolvedSeries> resolved_entries() const {
    const auto inputs = std::make_shared<const Inputs>(inputs_);
    const Box box = box_.value_or(Box());
    std::vector<detail::ResolvedSeries> entries;
    entries.reserve(size());
    for (Index j = 0; j < size(); ++j) {
      const Index side = box.low().size() > 1 ? j : 0;
      entries.emplace_back(inputs, terms_, coefficients_.col(j), root_mean_square_error(j),
                           box.low()[side], box.high()[side]);
    }
    return entries;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("n_draws", n_draws)("warning", warning)("inputs", inputs_)("terms", terms_);
    archive("coefficients", coefficients_)("errors", errors_)("box", box_);
    archive.added("n_omitted", n_omitted).added("loo_error", loo_error).added("runs", runs);
    archive.added("ascending", ascending);
    archive.expect(is_valid());
    if (archive.loading()) prepare();
  }

 private:
  /// They measure only what clipping changes in the mean and the covariance.
  static constexpr Index box_points = 1 << 15;

  bool is_valid() const {
    const auto is_entry = [&](Index j) { return j >= 0 && j < size(); };
    return !terms_.empty() && terms_[0].empty() && detail::are_valid(terms_, inputs_) &&
           coefficients_.rows() == detail::length(terms_) && size() >= 1 &&
           (!box_ || box_->fits(size())) && errors_.fit(inputs_, coefficients_.rows(), size()) &&
           (loo_error.size() == 0 || loo_error.size() == size()) &&
           (runs.w.rows() == 0 || (runs.w.cols() == inputs_.size() && runs.y.cols() == size())) &&
           std::all_of(ascending.begin(), ascending.end(), is_entry);
  }

  void prepare() {
    packed_ = detail::PackedTerms(terms_);
    Matrix errors = Matrix::Constant(coefficients_.rows(), size(), undefined);
    const double tabulation = inputs_.tabulation_error();
    for (Index j = 0; j < detail::length(errors_.factors); ++j) {
      Vector variances = detail::row_squares(errors_.factors[j]);
      if (errors_.variances.size() > 0)
        detail::kernel.add_scaled(1, &errors_.variances(0, j), variances.data(), variances.size());
      for (Index k = 0; k < errors.rows(); ++k) errors(k, j) = std::sqrt(variances[k]);
      errors(0, j) =
          std::hypot(errors(0, j), tabulation * std::sqrt(varying_squares(coefficients_, j)));
    }
    coefficient_errors_ = std::move(errors);
  }

  /// The sum of squares of a column that has a row a term, without the constant's.
  static double varying_squares(const Matrix& by_term, Index j) {
    const double* first = &by_term(0, j) + 1;
    return detail::kernel.dot(first, first, by_term.rows() - 1);
  }

  static Vector column_means(const Matrix& values) {
    Vector means(values.cols());
    for (Index j = 0; j < values.cols(); ++j) means[j] = values.col(j).mean();
    return means;
  }

  static Matrix sample_covariance(Matrix values) {
    const Vector means = column_means(values);
    for (Index j = 0; j < values.cols(); ++j) values.col(j).array() -= means[j];
    return detail::gram_matrix(values) / static_cast<double>(values.rows());
  }

  double variance_correction(Index j) const {
    if (errors_.factors.empty()) return 0;
    double sum = std::isfinite(errors_.lack_of_fit[j]) ? errors_.lack_of_fit[j] : 0;
    for (Index k = 1; k < coefficients_.rows(); ++k) sum += square_correction(k, j);
    return sum;
  }

  void correct_for_errors(Matrix& covariance) const {
    Vector noise(size());
    for (Index j = 0; j < size(); ++j) {
      noise[j] = std::sqrt(varying_squares(coefficient_errors_, j));
      covariance(j, j) += variance_correction(j);
    }
    for (Index j = 0; j < errors_.correlation.cols() && all_finite(noise); ++j) {
      for (Index i = 0; i < errors_.correlation.rows(); ++i) {
        if (i != j) covariance(i, j) -= noise[i] * errors_.correlation(i, j) * noise[j];
      }
    }
  }

  /// Of one entry's series, over the law of w.
  double root_mean_square_error(Index j) const {
    if (errors_.factors.empty()) return detail::error_from_decay(terms_, coefficients_.col(j));
    return std::sqrt(varying_squares(coefficient_errors_, j) +
                     std::pow(coefficient_errors_(0, j), 2) +
                     errors_.truncation_variance.col(j).sum() + errors_.lack_of_fit[j]);
  }

  /// Calls `use(first row, values)` on blocks of w whose tables fit the cache.
  template <class Use>
  void in_blocks(const RowView& w, const Terms& more, const Use& use) const {
    constexpr Index block = detail::TermValues::cached_rows;
    constexpr Index between_polls = 64 * block;
    require(w.cols() == inputs_.size(), "w must have ", inputs_.size(), " columns, got ", w.cols());
    detail::TermValues values(inputs_);
    values.cover(terms_);
    values.cover(more);
    const bool packed = w.outerStride() == w.cols();
    if (!packed) inputs_.require_points(w);
    for (Index first = 0; first < w.rows(); first += block) {
      if (first % between_polls == 0) poll_interrupt();
      const auto rows = w.middleRows(first, std::min(block, w.rows() - first));
      if (packed && !detail::kernel.are_finite(rows.data(), rows.size())) inputs_.require_points(w);
      values.move_to(rows);
      use(first, values);
    }
  }

  RowMatrix series(const RowView& w) const {
    RowMatrix theta(w.rows(), size());
    Vector block;
    in_blocks(w, {}, [&](Index first, const detail::TermValues& values) {
      if (size() == 1) return values.combine(packed_, coefficients_.data(), &theta(first, 0));
      block.resize(values.rows());
      for (Index j = 0; j < size(); ++j) {
        values.combine(packed_, &coefficients_(0, j), block.data());
        for (Index i = 0; i < block.size(); ++i) theta(first + i, j) = block[i];
      }
    });
    return theta;
  }

  Inputs inputs_;
  Terms terms_;
  Matrix coefficients_;
  ExpansionErrors errors_;
  std::optional<Box> box_;
  // Derived from the above.
  detail::PackedTerms packed_;
  Matrix coefficient_errors_;
};

}  // namespace sacpp
