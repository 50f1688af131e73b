#include "check.hpp"
#include "fuzz.hpp"
#include "sacpp/estimators.hpp"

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
  Estimator<Model>& feed(Estimator<Model>& estimator, Index first, Index count) const {
    Table table{{x.middleRows(first, count)}, {}, {}};
    if (Model::response != Response::none) table.y = y.segment(first, count);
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
    if (setting == 3 && !std::is_same_v<Model, CovarianceModel>)
      options.step = PowerStep(1e-7, 0.5);
    Estimator<Model> pieces(options);
    options.n_jobs = 2;
    Estimator<Model> whole(options);
    rows.feed(whole, 0, 4500);
    auto resumed = from_bytes<Estimator<Model>>(to_bytes(rows.feed(pieces, 0, 4321)));
    CHECK(rows.feed(resumed, 4321, 179).estimate() == whole.estimate());
    CHECK(resumed.merge(pieces).n_samples_seen() == 4500 + 4321);
    check::fuzz(pieces, 12, [&](Estimator<Model>& opened) {
      rows.feed(opened, 0, 1100).merge(whole).conf_int();
    });
  }
}

const check::Case mean_checks("Mean", check_estimator<MeanModel>);
const check::Case covariance_checks("Covariance", check_estimator<CovarianceModel>);
const check::Case quantile_checks("Quantile", check_estimator<QuantileModel>);
const check::Case median_checks("GeometricMedian", check_estimator<GeometricMedianModel>);
const check::Case linear_checks("LinearRegression", check_estimator<LinearModel>);
const check::Case logistic_checks("LogisticRegression", check_estimator<LogisticModel>);
const check::Case pinball_checks("QuantileRegression", check_estimator<QuantileRegressionModel>);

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

const check::Case gram_kernel("the Gram kernel matches a plain product at every edge", [] {
  for (const Index columns : {1, 2, 3, 4, 5, 9, 170}) {
    for (const auto& [digits, size, precision] :
         {std::tuple(Digits::full, 1.0, 1e-13), std::tuple(Digits::single, 1.0, 1e-5),
          std::tuple(Digits::single, 1e30, 1e-13)}) {
      const Matrix z = size * Matrix::Random(columns == 9 ? 1301 : 37, columns);
      const Vector weights = 1e60 * Vector::Random(z.rows());
      Matrix gram = Matrix::Zero(columns, columns);
      add_gram(Design(z), weights.data(), gram, digits);
      mirror(gram);
      CHECK(gram.isApprox(z.transpose() * weights.asDiagonal() * z, precision));
    }
  }
});

const check::Case single_precision("single precision is refused where no pivot is small", [] {
  const Mask none = Mask::Zero(30);
  Matrix factor = Matrix::Identity(30, 30);
  CHECK(digits_for(factor, none) == Digits::single);
  factor.triangularView<Eigen::StrictlyLower>().setConstant(-0.5);
  CHECK(digits_for(factor * factor.transpose(), none) == Digits::full);
});

}  // namespace
