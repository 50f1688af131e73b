#include "check.hpp"
#include "fuzz.hpp"
#include "sacpp/estimators.hpp"

namespace estimator_tests {
namespace {

using namespace sacpp;

/// Two regressors, and a label that they explain in part.
struct SimulatedRows {
  RowMatrix x;
  Vector y;

  explicit SimulatedRows(Index count) : x(count, 2), y(count) {
    Random random(count);
    for (Index i = 0; i < count; ++i) {
      x.row(i) << random.uniform(), 1e3 * random.uniform();
      y[i] = random.uniform() < 0.2 + 0.6 * x(i, 0) ? 1 : 0;
    }
  }

  template <class Model>
  Model& feed(Model& estimator, Index first, Index count) const {
    Table table{{x.middleRows(first, count)}, {}, {}};
    if (estimator.model().loss(estimator.options())) table.y = y.segment(first, count);
    return estimator.partial_fit(table);
  }
};

/// Chunks, threads and checkpoints change nothing, and damaged checkpoints do no harm.
template <class Model>
void check_estimator() {
  const SimulatedRows rows(4500);
  for (int setting = 0; setting < 4; ++setting) {
    Options options;
    options.reservoir_size = 1024;
    options.std_errors = true;
    options.method =
        std::array{Method::newton, Method::newton, Method::averaged, Method::sgd}[setting];
    options.cov_type = setting == 1 ? CovType::serial : CovType::robust;
    if (setting == 3 && !std::is_same_v<Model, Covariance>) options.step = PowerStep(1e-7, 0.5);
    Model pieces(options);
    options.n_jobs = 2;
    Model whole(options);
    rows.feed(whole, 0, 4500);
    auto resumed = from_bytes<Model>(to_bytes(rows.feed(pieces, 0, 4321)));
    CHECK(rows.feed(resumed, 4321, 179).estimate() == whole.estimate());
    CHECK(resumed.merge(pieces).n_samples_seen() == 4500 + 4321);
    check::fuzz(pieces, 12,
                [&](Model& opened) { rows.feed(opened, 0, 1100).merge(whole).conf_int(); });
  }
}

const check::Case mean_checks("Mean", check_estimator<Mean>);
const check::Case covariance_checks("Covariance", check_estimator<Covariance>);
const check::Case quantile_checks("Quantile", check_estimator<Quantile>);
const check::Case median_checks("GeometricMedian", check_estimator<GeometricMedian>);
const check::Case linear_checks("LinearRegression", check_estimator<LinearRegression>);
const check::Case logistic_checks("LogisticRegression", check_estimator<LogisticRegression>);
const check::Case pinball_checks("QuantileRegression", check_estimator<QuantileRegression>);

const check::Case interrupted_stages("an interruption at any point loses no row", [] {
  const SimulatedRows rows(9000);
  Options options;
  options.reservoir_size = 1024;
  LogisticRegression whole(options);
  rows.feed(whole, 0, 9000);
  static int polls_left = 0;
  for (const int polls : {2, 4, 9, 14, 20}) {
    LogisticRegression model(options);
    {
      polls_left = polls;
      const InterruptScope scope([] { require<std::runtime_error>(--polls_left > 0, "stop"); });
      CHECK(check::throws<std::runtime_error>([&] { rows.feed(model, 0, 9000); }));
    }
    model = from_bytes<LogisticRegression>(to_bytes(model));
    rows.feed(model, model.n_samples_seen(), 9000 - model.n_samples_seen());
    CHECK(((model.estimate() - whole.estimate()).array().abs() < 0.2 * whole.std_error().array())
              .all());
  }
});

const check::Case condensed_quantiles("a quantile past its first block", [] {
  const Vector values = Vector::LinSpaced(600'000, 1, 600'000);
  Quantile median;
  CHECK(median.fit(values).estimate()[0] == 300'000);
  median.update(Vector::Zero(1));
  CHECK(check::near(median.estimate()[0], 300'000, 400));
  check::fuzz(median, 6, [](Quantile& opened) { opened.merge(opened).conf_int(); });
});

const check::Case any_eigen_type("any Eigen type is read in place", [] {
  const Eigen::Vector3i x(1, 2, 3);
  const Eigen::Vector3f y(3, 5, 7);
  LinearRegression line;
  CHECK(check::near(predict(line.fit(x, y), Vector(Vector::Constant(1, 4)))[0], 9, 1e-12));
  CHECK(check::throws<InputError>([&] { line.update(Vector::Constant(1, undefined), 1); }));
  CHECK(line.n_samples_seen() == 3);
});

}  // namespace
}  // namespace estimator_tests
