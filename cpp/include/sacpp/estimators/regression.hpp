#pragma once

#include <memory>
#include <type_traits>

#include "sacpp/detail/methods/stream.hpp"
#include "sacpp/detail/methods/textbook.hpp"
#include "sacpp/detail/objective/regression.hpp"
#include "sacpp/detail/summaries/least_squares.hpp"
#include "sacpp/detail/summaries/m_estimate.hpp"
#include "sacpp/detail/summaries/self_scaled.hpp"
#include "sacpp/estimators/estimator.hpp"

namespace sacpp {
namespace detail {

/// Every method of a regression, for any loss.
struct RegressionModel : Model {
  using Model::Model;

  std::unique_ptr<MethodState> method(const Specification& spec,
                                      const Options& options) const final {
    if (is_textbook(options)) {
      return std::make_unique<Textbook>(
          spec, spec.size(), [spec] { return std::make_unique<LossField>(spec); }, options);
    }
    const std::shared_ptr<const Objective> objective = regression_objective(spec);
    if (options.method == Method::averaged) {
      return stream_of(spec.columns(), SelfScaled(objective, options));
    }
    if (objective->kind() == Objective::Kind::quadratic) {
      return stream_of(spec.columns(), LeastSquares(objective, options));
    }
    return stream_of(spec.columns(), MEstimate(objective, options));
  }
};

template <class OwnLoss>
struct ModelOf final : RegressionModel {
  static constexpr const char* name = OwnLoss::kind;
  ModelOf() : RegressionModel(name) {}

  std::shared_ptr<const Loss> loss([[maybe_unused]] const Options& options) const override {
    if constexpr (std::is_constructible_v<OwnLoss, const Options&>) {
      return std::make_shared<OwnLoss>(options);
    } else {
      return std::make_shared<OwnLoss>();
    }
  }
};

}  // namespace detail

/// The regression that minimises a subclass of `Loss`. That has a `static constexpr const char*
/// kind`, the estimator's name, and is made from nothing or from the `Options`.
template <class OwnLoss>
using Regression = Estimator<detail::ModelOf<OwnLoss>>;

/// A regression's theta_k'x + offset, one column a predictor. A row with a NaN is an error, or
/// under `NanPolicy::omit` gives NaN.
inline Matrix linear_predictors(const AnyEstimator& model, const Table& table) {
  const Vector& theta = model.estimate();
  const detail::Specification& spec = model.spec();
  require(spec.is_regression(), model.model().kind(), " is not a regression");
  table.check_shapes();
  model.check_columns(table);
  const detail::Strided<const double> coef{&theta[Index{spec.intercept}], spec.features,
                                           spec.predictors(), spec.width()};
  const detail::Specification x_alone{spec.features};
  const detail::Screen screen(x_alone, model.options().nan_policy, model.names());
  const Panel& x = table.x.front();
  const bool in_place = table.x.size() == 1 && x.has_plain_rows() && x.row_step() >= spec.features;
  const Index size = detail::block_rows(spec.features);
  Matrix eta(table.rows(), spec.predictors());
  detail::BlockBuffer buffer(spec.features);
  for (Index first = 0; first < table.rows(); first += size) {
    const Index count = std::min(size, table.rows() - first);
    const detail::Strided<double> out{&eta(first, 0), count, eta.cols(), eta.rows()};
    for (Index k = 0; k < eta.cols(); ++k) {
      auto column = eta.block(first, k, count, 1);
      table.offset ? table.offset->read(first, column) : void(column.setZero());
      if (spec.intercept) Array::Map(column.data(), count) += theta[k * spec.width()];
    }
    if (in_place) {
      detail::kernel.add_product(1, {x.row(first), spec.features, count, x.row_step()}, coef,
                                 detail::Transposed::left, out);
    } else {
      const detail::Block rows = screen.draft(table, first, count, buffer, size);
      detail::kernel.add_product(1, detail::strided(rows.values), coef, detail::Transposed::neither,
                                 out);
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

}  // namespace sacpp
