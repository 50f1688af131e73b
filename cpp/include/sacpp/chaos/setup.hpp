#pragma once

#include <algorithm>
#include <optional>

#include "sacpp/basis/terms.hpp"
#include "sacpp/detail/linalg/products.hpp"
#include "sacpp/roots/problem.hpp"

namespace sacpp {

// The learner's limits. A method that measures the slope pays for the square of the first two.
inline constexpr Index most_measured_entries = 100;  ///< Of theta.
inline constexpr Index most_measured_terms = 1000;
inline constexpr Index most_separate_entries = 10000;  ///< Of a field that `is_entrywise`.
inline constexpr Index most_coefficients = 1 << 22;

/// A function of w, with a row of coefficients a term.
struct Series {
  Terms terms;
  Matrix coefficients;

  /// The mean square of the function, summed over its entries.
  double squared_norm() const {
    return detail::kernel.dot(coefficients.data(), coefficients.data(), coefficients.size());
  }

  /// One row a point.
  Matrix at(detail::TermValues& values) const {
    values.cover(terms);
    return detail::product(values.of(terms), coefficients);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("terms", terms)("coefficients", coefficients);
    archive.expect(detail::length(terms) == coefficients.rows());
  }
};

/// What defines a learner, but for its code.
struct LearnerSetup {
  Inputs inputs;
  RootOptions options;
  std::optional<PowerGrowth> truncation;  ///< The last index learnt; none lets the data decide.
  std::optional<Series> start;            ///< In place of the constant `options.theta0`.

  /// The terms that a truncation asks for at step t. Several inputs start with their linear terms.
  Index terms_at(const PowerGrowth& last_index, Count t) const {
    const Count least = inputs.size() > 1 ? inputs.size() + 1 : 1;
    return static_cast<Index>(std::clamp<Count>(last_index(t) + 1, least, most_terms));
  }

  /// The bounds on the values of theta(w): a box, or none.
  Bounds box() const { return ball() == nullptr ? options.bounds : Bounds(); }

  /// The bound on its coefficients, or null.
  const Ball* ball() const { return std::get_if<Ball>(&options.bounds); }

  /// The start, for a theta of so many entries.
  Series first_series(Index size) const {
    const Vector constant = options.start(size);
    if (start) {
      require(start->coefficients.cols() == size, "theta0 has ", start->coefficients.cols(),
              " entries, but the field needs ", size);
      return *start;
    }
    Series series{{Term()}, Matrix(1, size)};
    std::copy_n(constant.data(), size, series.coefficients.data());
    return series;
  }

  void validate() const {
    options.validate();
    require(!start ||
                (detail::are_valid(start->terms, inputs) &&
                 detail::kernel.are_finite(start->coefficients.data(), start->coefficients.size())),
            "theta0 must be an expansion on the same basis");
    if (!truncation) return;
    const Index most = options.method == Method::newton ? most_measured_terms : most_terms;
    const Count asked = (*truncation)(1) + 1;
    require(asked <= most, "truncation must be below ", most, " with this method, got ", asked - 1);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("inputs", inputs)("options", options)("truncation", truncation)("start", start);
    archive.expect(!start || (!start->terms.empty() && detail::are_valid(start->terms, inputs)));
  }
};

}  // namespace sacpp
