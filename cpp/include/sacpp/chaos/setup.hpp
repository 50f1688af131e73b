#pragma once

#include <algorithm>
#include <optional>

#include "sacpp/basis/terms.hpp"
#include "sacpp/roots/linearization.hpp"

namespace sacpp {

inline constexpr Index most_measured_entries = 100;  ///< Of theta, when the slope is measured.
inline constexpr Index most_measured_terms = 1000;
inline constexpr Index most_coefficients = 1 << 22;

/// A function of w, with a row of coefficients a term.
struct Series {
  Terms terms;
  Matrix coefficients;

  /// One row a point.
  Matrix at(TermValues& values) const {
    values.cover(terms);
    return values.of(terms) * coefficients;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("terms", terms)("coefficients", coefficients);
    archive.expect(length(terms) == coefficients.rows());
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
    return std::clamp<Count>(last_index(t) + 1, inputs.size() > 1 ? inputs.size() + 1 : 1,
                             most_terms);
  }

  /// On the values of theta(w). A ball bounds the coefficients instead.
  Limits limits(Index size) const {
    if (std::holds_alternative<Box>(options.bounds)) return {options.bounds, size};
    return {Bounds(), size};
  }

  Series first_series(Index size) const {
    if (!start) return {{Term()}, options.start(size).transpose()};
    require(start->coefficients.cols() == size, "theta0 has ", start->coefficients.cols(),
            " entries, but the field needs ", size);
    return *start;
  }

  void validate() const {
    options.validate();
    require(!start || (are_valid(start->terms, inputs) && all_finite(start->coefficients)),
            "theta0 must be an expansion on the same basis");
    if (!truncation) return;
    const Index most = options.method == Method::newton ? most_measured_terms : most_terms;
    const Count asked = (*truncation)(1) + 1;
    require(asked <= most, "truncation must be below ", most, " with this method, got ", asked - 1);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("inputs", inputs)("options", options)("truncation", truncation)("start", start);
    archive.expect(!start || (!start->terms.empty() && are_valid(start->terms, inputs)));
  }
};

/// The draws from `position` to the end of its block. Each block has its own random stream, and the
/// ends are round numbers, so that runs cut there repeat an uncut one exactly.
inline Count block_room(Count position, Index width) {
  Count block = position < 10000    ? 1000
                : position < 50000  ? 5000
                : position < 200000 ? 10000
                                    : 25000;
  while (block > 200 && block * width > 1 << 20) block /= 5;
  return block - position % block;
}

}  // namespace sacpp
