#pragma once

#include "sacpp/estimators/estimator.hpp"
#include "sacpp/estimators/textbook.hpp"
#include "sacpp/summaries/linear.hpp"
#include "sacpp/summaries/self_scaled.hpp"
#include "sacpp/summaries/staged.hpp"

namespace sacpp {

template <class Field, class Summary = Staged<Field>>
struct RegressionModel : PlainModel {
  static constexpr Response response = Field::response;
  using Default = Stream<Summary>;
  using SelfScaled = Stream<sacpp::SelfScaled<Field>>;
  using Textbook = sacpp::Textbook<RegressionStep<Field>>;

  static Index size(Index features, const Options& options) {
    return features + (options.fit_intercept ? 1 : 0);
  }
};

struct LinearModel : RegressionModel<fields::LeastSquares, Linear> {
  static constexpr const char* kind = "LinearRegression";
};

struct LogisticModel : RegressionModel<fields::Logistic> {
  static constexpr const char* kind = "LogisticRegression";
};

struct QuantileRegressionModel : RegressionModel<fields::Pinball> {
  static constexpr const char* kind = "QuantileRegression";

  static void validate(const Options& options) {
    require(options.levels.size() == 1, "level must be one number for QuantileRegression");
  }
};

using LinearRegression = Estimator<LinearModel>;

/// y is 0 or 1.
using LogisticRegression = Estimator<LogisticModel>;

/// The conditional quantile at the one entry of `Options::levels`.
using QuantileRegression = Estimator<QuantileRegressionModel>;

/// The fitted values theta'x of a regression: for a logistic one, the log-odds. A row with a NaN is
/// an error, or under `NanPolicy::omit` gives NaN.
template <class Model>
Vector predict(const Estimator<Model>& model, const Table& table) {
  const Vector& theta = model.estimate();
  const Index features = model.n_features();
  table.check_shapes();
  require(table.features() == features, "X has ", table.features(), " features, but ", Model::kind,
          " is expecting ", features, " features as input");
  const auto coef = theta.tail(features);
  const Screen screen(Response::none, model.options().nan_policy, model.names());
  const Panel& x = table.x.front();
  const Index size = block_rows(features);
  Vector fitted(table.rows());
  BlockBuffer buffer(features);
  for (Index first = 0; first < table.rows(); first += size) {
    const Index count = std::min(size, table.rows() - first);
    auto part = fitted.segment(first, count);
    if (table.x.size() == 1 && x.has_plain_rows() && x.row_step() >= features) {
      const Block transposed(x.row(first), features, count, x.row_step(), nullptr);
      part.noalias() = transposed.values.transpose() * coef;
    } else {
      part.noalias() = buffer.draft(table, first, count, size).values * coef;
    }
    if (theta.size() > features) part.array() += theta[0];
    if (all_finite(part)) continue;
    screen.read(table, first, count, buffer, size);
    buffer.clear();
  }
  return fitted;
}

template <class Model>
Vector predict(const Estimator<Model>& model, const Panel& x) {
  return predict(model, Table{{x}, {}, {}});
}

/// One row of the probabilities of classes 0 and 1 for each of the log-odds.
inline RowMatrix class_probabilities(const VectorView& log_odds) {
  RowMatrix probabilities(log_odds.size(), 2);
  constexpr Index size = 1024;
  for (Index first = 0; first < log_odds.size(); first += size) {
    const auto fitted = log_odds.segment(first, std::min(size, log_odds.size() - first)).array();
    const Array odds = (-fitted.abs()).exp();
    for (Index i = 0; i < odds.size(); ++i) {
      const double likelier = 1 / (1 + odds[i]);
      const Index side = fitted[i] > 0 ? 1 : 0;
      probabilities(first + i, side) = likelier;
      probabilities(first + i, 1 - side) = odds[i] * likelier;
    }
  }
  return probabilities;
}

}  // namespace sacpp
