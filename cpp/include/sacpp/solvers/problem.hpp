#pragma once

#include <type_traits>

#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/solvers/coordinates.hpp"
#include "sacpp/solvers/options.hpp"

namespace sacpp {

/// Whether a field's expansion needs a reach and a bandwidth from its residuals.
template <class Field, class = void>
inline constexpr bool is_kinked = false;
template <class Field>
inline constexpr bool is_kinked<Field, std::void_t<decltype(&Field::measure)>> = true;

inline Array row_weights(const Block& rows) {
  if (rows.weights == nullptr) return Array::Ones(rows.rows());
  return Array::Map(rows.weights, rows.rows());
}

/// A sum over blocks, with the working storage of the thread that makes it.
template <class Sum>
struct Accumulator {
  Sum sum;
  Scratch<Design> design;
  Scratch<fields::Terms> terms;

  void merge(const Accumulator& other) { sum.merge(other.sum); }
};

struct GramSum {
  Matrix gram;

  explicit GramSum(Index size) : gram(Matrix::Zero(size, size)) {}
  void merge(const GramSum& other) { gram += other.gram; }
};

/// Rows, seen in working coordinates.
struct FramedRows {
  const Source& rows;
  Coordinates coordinates;

  Index size() const { return coordinates.size(); }

  /// Calls `add(sum, block, design, terms)` for each block; `terms` is storage to expand into.
  template <class Sum, class Add>
  Sum reduce(const Sum& zero, const Add& add) const {
    const auto on_block = [&](Accumulator<Sum>& into, const Block& block, Index /*index*/) {
      coordinates.design(block, into.design);
      add(into.sum, block, into.design, into.terms);
    };
    return rows.reduce(Accumulator<Sum>{zero, {}, {}}, on_block).sum;
  }

  /// The regressors' Gram matrix under the weights `weigh(block, design, terms)`.
  template <class Weigh>
  Matrix gram(const Weigh& weigh) const {
    const auto add = [&](GramSum& sum, const Block& block, const Design& design,
                         fields::Terms& terms) {
      const Array weights = weigh(block, design, terms);
      add_gram(design, weights.data(), sum.gram);
    };
    Matrix total = reduce(GramSum(size()), add).gram;
    mirror(total);
    return total;
  }
};

/// Minimise the rows' weighted losses + tilt(theta) + theta' diag(ridge) theta / 2.
struct Problem : FramedRows {
  double weight = 0;
  Quadratic tilt;
  Vector ridge;
  Matrix moments;  ///< The regressors' weighted Gram matrix; empty for a location.
  Mask collinear;  ///< Coordinates held at 0, since earlier ones explain them.

  /// For Hessians that only steer. It rises for good once one proves ill-conditioned.
  mutable Digits digits = Digits::single;

  /// Surveys the rows, of which there must be some, and chooses coordinates for them.
  template <class Field>
  Problem(const Source& source, const Field& /*field*/, const Options& options)
      : FramedRows{source, {}} {
    const bool intercept = Field::response != Response::none && options.fit_intercept;
    const Extent extent =
        rows.reduce(Extent(rows.columns()),
                    [](Extent& sum, const Block& block, Index /*index*/) { sum.add(block); });
    require(extent.weight > 0, "X needs at least one row whose sample_weight is not zero");
    const Frame frame(extent, subsample(rows, 63).block(),
                      Coordinates::centred(Field::response, intercept));
    coordinates = Coordinates(frame, Field::response, intercept);

    weight = extent.weight;
    tilt = Quadratic(Vector::Zero(size()));
    ridge = coordinates.ridge(options.penalty, Field::degree);
    collinear = Mask::Constant(size(), false);
    if constexpr (Field::response != Response::none) {
      moments = gram([](const Block& block, const Design& /*design*/, fields::Terms& /*terms*/) {
        return row_weights(block);
      });
      collinear = Cholesky(penalised(moments)).dropped();
    }
  }

  /// Takes the survey from a sample of these rows, and has no tilt.
  Problem(const Source& source, const Problem& sampled)
      : FramedRows{source, sampled.coordinates},
        weight(sampled.weight),
        tilt(Vector::Zero(sampled.size())),
        ridge(sampled.ridge),
        moments(sampled.moments),
        collinear(sampled.collinear) {}

  Matrix penalised(Matrix hessian) const {
    hessian.diagonal() += ridge;
    return hessian;
  }

  void add_tilt_and_ridge(const Vector& theta, double& loss, Vector& gradient) const {
    gradient += tilt.gradient(theta) + ridge.cwiseProduct(theta);
    loss += tilt.value(theta) + ridge.dot(theta.cwiseAbs2()) / 2;
  }

  /// The point at theta, with the widths that its residuals give it.
  template <class Field>
  fields::Point point(const Field& field, Vector theta) const {
    fields::Point result{std::move(theta)};
    if constexpr (is_kinked<Field>) {
      const BlockBuffer sample = subsample(rows, Field::response == Response::none ? 512 : 8192);
      Design design;
      fields::Terms terms;
      coordinates.design(sample.block(), design);
      field.expand(design, result, terms);
      field.measure(fields::ResidualLaw(terms.residual, sample.block(), weight), result);
    }
    return result;
  }
};

/// How near the minimum a solver must get.
enum class Precision : std::uint8_t {
  anchor,    ///< About a standard error.
  streamed,  ///< Far less than the error due to streaming.
  near,      ///< One Newton step short of rounding.
  full,      ///< Rounding.
};

struct Solution {
  Vector theta;
  bool converged = false;
};

}  // namespace sacpp
