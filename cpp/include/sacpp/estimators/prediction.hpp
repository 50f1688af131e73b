#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "sacpp/estimators/inference.hpp"

namespace sacpp::detail {

/// A value for each entry of a regression's estimate, as a row for each id and a column for each
/// predictor. Reference levels have 0, and the intercepts come last.
inline Matrix by_id(const AnyEstimator& model, const Vector& values) {
  const Specification& spec = model.spec();
  const Coding* const coding = model.format().coding().get();
  const Index ids = coding != nullptr ? coding->ids() : spec.features;
  Indices rows = first_indices(spec.features);
  if (const auto& sandwich = model.findings().sandwich; coding != nullptr && sandwich) {
    const Layout& layout = *sandwich->coordinates.spec().layout;
    const std::vector<int> all = layout.ids();
    rows = those({all.begin(), all.end()}, [&](Index id) {
      return !std::binary_search(layout.references.begin(), layout.references.end(),
                                 layout.features[id]);
    });
  }
  if (spec.intercept) rows.insert(rows.begin(), ids);
  Matrix out = Matrix::Zero(ids + 1, spec.predictors());
  for (Index e = 0; e < values.size(); ++e)
    out(rows[e % rows.size()], e / Index(rows.size())) = values[e];
  return out;
}

/// The ids of a table's levels, with -1 for those that the fit has no row of.
inline LevelIds fitted_ids(const AnyEstimator& model, const Table& table) {
  if (!model.format().coding()) return {};
  const auto& sandwich = model.findings().sandwich;
  LevelIds ids = model.format().coding()->ids_of(table);
  for (std::vector<int>& factor : ids) {
    for (int& id : factor) {
      if (id >= 0 && !(sandwich && sandwich->coordinates.spec().layout->feature_of(id) >= 0))
        id = -1;
    }
  }
  return ids;
}

}  // namespace sacpp::detail

namespace sacpp {

/// A regression's theta_k'x + offset, one column a predictor. Without an offset, that is 0. A row
/// with a NaN is an error, or under `NanPolicy::omit` gives NaN.
inline Matrix linear_predictors(const AnyEstimator& model, const Table& table) {
  const Vector& theta = model.estimate();
  require(model.spec().is_regression(), model.model().kind(), " is not a regression");
  table.check_shapes();
  model.format().check_x(model.model(), table);
  const Matrix coef = detail::by_id(model, theta);
  detail::Specification x_alone{model.spec().features};
  if (table.sparse_x() != nullptr || !table.factors.empty()) {
    x_alone.layout = std::make_shared<detail::Layout>(
        detail::Layout{detail::first_indices(table.sparse_x() != nullptr ? 0 : x_alone.features)});
  }
  const Index dense = x_alone.dense_features();
  const detail::Screen screen(x_alone, model.options().nan_policy, model.names(),
                              detail::fitted_ids(model, table));
  const bool in_place = table.x.size() == 1 && !x_alone.layout && table.x[0].has_plain_rows() &&
                        table.x[0].row_step() >= dense;
  const detail::Strided<const double> of_dense{coef.data(), dense, coef.cols(), coef.rows()};
  const Index size = detail::block_rows(std::max<Index>(dense, 1));
  Matrix eta(table.rows(), coef.cols());
  detail::BlockBuffer buffer(dense);
  for (Index first = 0; first < table.rows(); first += size) {
    const Index count = std::min(size, table.rows() - first);
    const detail::Strided<double> out{&eta(first, 0), count, eta.cols(), eta.rows()};
    for (Index k = 0; k < eta.cols(); ++k) {
      auto column = eta.block(first, k, count, 1);
      table.offset ? table.offset->read(first, column) : void(column.setZero());
      Array::Map(column.data(), count) += coef(coef.rows() - 1, k);
    }
    if (in_place) {
      detail::kernel.add_product(1, {table.x[0].row(first), dense, count, table.x[0].row_step()},
                                 of_dense, detail::Transposed::left, out);
    } else {
      const detail::Block rows = screen.draft(table, first, count, buffer, size);
      if (dense > 0)
        detail::kernel.add_product(1, detail::strided(rows.values), of_dense,
                                   detail::Transposed::neither, out);
      for (Index k = 0; rows.sparse && k < eta.cols(); ++k)
        detail::kernel.add_sparse_times(rows.sparse, count, &coef(0, k), &eta(first, k));
    }
    if (detail::kernel.are_finite(out.data, count)) continue;
    screen.read(table, first, count, buffer, size);
    buffer.clear();
    if (table.offset) screen.check_offsets(*table.offset, first, count);
  }
  return eta;
}

/// The linear predictor of a regression that has one: for a logistic regression, the log-odds.
inline Vector predict(const AnyEstimator& model, const Table& table) {
  const Matrix eta = linear_predictors(model, table);
  require(eta.cols() == 1, model.model().kind(), " has several predictors: use linear_predictors");
  return eta;
}

inline Vector predict(const AnyEstimator& model, const Panel& x) {
  return predict(model, Table{{x}});
}

/// The same through the loss's inverse link: means, quantiles, or a probability for each class.
inline Matrix fitted_values(const AnyEstimator& model, const Table& table) {
  Matrix eta = linear_predictors(model, table);
  return model.spec().loss->inverse_link(std::move(eta));
}

/// An interval for each fitted value, as `Loss::intervals` lays them out.
///
/// A row's variance is z'V z, with V the plain sandwich in working coordinates, where nothing
/// cancels. It takes the corrections and the degrees of freedom of the entries that the row
/// involves, each weighted by its own variance in the row. It is infinite if one of theirs is.
inline Matrix predict_conf_int(const AnyEstimator& model, const Table& table,
                               double confidence = 0.95) {
  checked_probability(confidence, "confidence");
  const Matrix eta = linear_predictors(model, table);
  const detail::Sandwich& sandwich = detail::sandwich_of(model);
  const detail::Coordinates& working = sandwich.coordinates;
  const detail::Coordinates raw = detail::Coordinates::raw(working.spec());
  const Index width = working.spec().width();
  const Index predictors = eta.cols();
  const detail::CoordinateChange change = to_raw(working);
  const Vector plain = change.in_new_units(
      detail::sandwich_variances(change.uncentred(sandwich.bread), sandwich.meat).cwiseSqrt());
  const Matrix covariance = detail::sandwich(sandwich.bread, sandwich.meat);

  enum Sum : std::uint8_t { plain_variance, variance, over_dof, unbounded, sums };
  std::vector<Matrix> terms(sums, Matrix::Zero(width, 3));
  const detail::Indices entries = detail::reported_entries(working);
  const Result& result = model.result();
  for (Index j = 0; j < Index(entries.size()); ++j) {
    const Index place = entries[j] % width;
    const double square = std::pow(result.std_error[j], 2);
    if (std::binary_search(result.collinear.begin(), result.collinear.end(), j)) continue;
    if (!(result.std_error[j] < infinity)) {
      terms[unbounded](place, 0) = 1;
      continue;
    }
    terms[plain_variance](place, 0) += std::pow(plain[entries[j]], 2);
    terms[variance](place, 0) += square;
    terms[over_dof](place, 0) += square / result.dof[result.dof.size() > 1 ? j : 0];
  }

  constexpr double zero = 0;
  Table rows = table;
  rows.y = rows.offset = Panel(&zero, table.rows(), 1, 0, 0);
  rows.weights.reset();
  detail::Specification spec = model.spec();
  spec.clustered = false;
  const detail::Screen screen(spec, NanPolicy::omit, model.names(),
                              detail::fitted_ids(model, table));
  const detail::Indices dense = working.spec().dense_ids();
  const Index size = detail::block_rows(spec.columns());
  detail::BlockBuffer buffer(spec.columns());
  detail::BlockBuffer room;
  detail::Design z;
  Array spread(eta.size() * predictors);
  for (Index first = 0; first < table.rows(); first += size) {
    poll_interrupt();
    const Index count = std::min(size, table.rows() - first);
    const detail::Block drafted = screen.draft(rows, first, count, buffer, size);
    const detail::Block block =
        dense == spec.dense_ids() ? drafted : rearranged(drafted, spec.dense_ids(), dense, room);
    raw.design(block, z);
    Matrix sum(count, Index{sums});
    for (Index k = 0; k < sums; ++k) z.quadratic_form(terms[k], &sum(0, k));
    Array factors(count);
    for (Index i = 0; i < count; ++i) {
      const bool has_variance = sum(i, variance) > 0 && sum(i, plain_variance) > 0;
      const double dof =
          has_variance ? std::max(sum(i, variance) / sum(i, over_dof), 1.0) : infinity;
      factors[i] = std::pow(detail::critical_value(confidence, dof) / working.residual_scale(), 2) *
                   (has_variance ? sum(i, variance) / sum(i, plain_variance) : 1);
    }
    working.design(block, z);
    for (Index e = 0; e < predictors * predictors; ++e) {
      const bool diagonal = e % (predictors + 1) == 0;
      const Array forms = factors * z.forms(covariance.block(e / predictors * width,
                                                             e % predictors * width, width, width));
      for (Index i = 0; i < count; ++i) {
        spread[e * eta.rows() + first + i] = !diagonal               ? forms[i]
                                             : sum(i, unbounded) > 0 ? infinity
                                                                     : std::abs(forms[i]);
      }
    }
  }
  return spec.loss->intervals(eta, spread);
}

}  // namespace sacpp
