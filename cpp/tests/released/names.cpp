// Every header and name that the manual of release 0.1.0 shows. It is compiled, and never run. Each
// part comes right after the headers that the manual gives for it. Add to it, and never take away.

#include <random>

#include "sacpp/estimators.hpp"

namespace released {

template <class Model, class... Data>
sacpp::Matrix use_estimator(const Data&... data) {
  sacpp::Options options;
  options.method = sacpp::Method::averaged;
  options.step = sacpp::PowerStep(1, 0.6);
  options.n_jobs = 2;
  Model model(options);
  model.fit(data...).partial_fit(data...).merge(Model());
  const sacpp::Vector sum = model.estimate() + model.std_error();
  if constexpr (sizeof...(Data) == 2) {
    model.update(sum, 1.0);
  } else {
    model.update(sum);
  }
  sacpp::save(model, "model.sacpp");
  return sacpp::load<Model>("model.sacpp").conf_int() * static_cast<double>(model.n_samples_seen());
}

void use_estimators(const sacpp::Matrix& x, const Eigen::VectorXf& y) try {
  use_estimator<sacpp::Mean>(x);
  use_estimator<sacpp::Covariance>(x.topRows(3));
  use_estimator<sacpp::Quantile>(y);
  use_estimator<sacpp::GeometricMedian>(sacpp::RowMatrix(x));
  use_estimator<sacpp::LinearRegression>(x, y);
  use_estimator<sacpp::LogisticRegression>(x, y);
  use_estimator<sacpp::QuantileRegression>(x, y);
} catch (const sacpp::InputError&) {
  throw sacpp::StateError("unusable");
} catch (const sacpp::DivergenceError&) {
  throw sacpp::StateError("diverged");
}

}  // namespace released

#include "sacpp/fields/expected_shortfall.hpp"
#include "sacpp/fields/geometric_median.hpp"
#include "sacpp/fields/mean.hpp"
#include "sacpp/fields/quantile.hpp"
#include "sacpp/roots/field.hpp"
#include "sacpp/roots/problem.hpp"

namespace released {

struct OwnField final : sacpp::Field {
  void evaluate(const sacpp::Shape& shape, const sacpp::Runs& runs,
                Eigen::Ref<sacpp::Matrix> h) const override {
    sacpp::Index row = 0;
    for (const sacpp::Run& run : runs) {
      for (sacpp::Index i = 0; i < run.rows; ++i)
        h(row++, 0) = *run.theta - run.x[i * shape.stride()];
    }
  }
};

auto simulator() {
  return sacpp::Sampler(1, [](sacpp::Random& random, const auto& /*w*/, auto&& x) {
    x[0] = std::normal_distribution<double>()(random);
  });
}

}  // namespace released

#include "sacpp/roots/find_root.hpp"

namespace released {

sacpp::Vector use_roots() {
  auto sampler = simulator();
  sacpp::RootOptions options;
  options.seed = 1;
  options.theta0 = sacpp::Vector::Zero(1);
  options.bounds = sacpp::Box(0, 1);
  const auto solve = [&](const sacpp::Field& field) {
    return sacpp::find_root({field, &sampler}, 1000, options);
  };
  solve(sacpp::BuiltIn(sacpp::fields::Mean()));
  solve(sacpp::BuiltIn(sacpp::fields::Quantile(0.9)));
  solve(sacpp::BuiltIn(sacpp::fields::ExpectedShortfall(0.9)));
  solve(sacpp::BuiltIn(sacpp::fields::GeometricMedian()));
  solve(sacpp::Pointwise([](const auto& theta, const auto& x, const auto& /*w*/, auto&& h) {
    h[0] = theta[0] - x[0];
  }));
  const sacpp::Root root = solve(OwnField());
  return root.converged && !root.at_bound && root.n_draws > 0 ? root.estimate : root.std_error;
}

}  // namespace released

#include "sacpp/basis/basis.hpp"

namespace released {

struct Constant final : sacpp::Basis {
  void evaluate(const sacpp::VectorView& /*w*/, Eigen::Ref<sacpp::Matrix> values) const override {
    values.setOnes();
  }
  sacpp::Array quantile(const sacpp::Array& levels) const override { return levels; }
};

}  // namespace released

#include "sacpp/basis/legendre.hpp"
#include "sacpp/chaos/learner.hpp"
#include "sacpp/core/checkpoint.hpp"
#include "sacpp/estimators/regressions.hpp"

namespace released {

sacpp::Matrix use_learner(const sacpp::Draws& draws) {
  sacpp::LearnerSetup setup;
  setup.inputs = sacpp::Inputs(
      {sacpp::Legendre(1, 2), sacpp::Hermite(0, 1), sacpp::OwnBasis{std::make_shared<Constant>()}});
  sacpp::ChaosLearner learner(setup);
  const sacpp::BuiltIn field(sacpp::fields::Quantile(0.9));
  auto sampler = simulator();
  learner.run({field, &sampler}, 100'000 - learner.n_draws());
  const sacpp::RowMatrix w = learner.ask(10).w;
  learner.tell(field, w, draws);
  sacpp::save(learner, "learner.sacpp");
  const sacpp::ChaosExpansion expansion =
      sacpp::load<sacpp::ChaosLearner>("learner.sacpp").expansion();
  sacpp::save(expansion, "expansion.sacpp");
  return sacpp::load<sacpp::ChaosExpansion>("expansion.sacpp")(w) + expansion.std_error(w);
}

}  // namespace released

#include "sacpp/theory/asymptotic_covariance.hpp"
#include "sacpp/theory/bounds.hpp"
#include "sacpp/theory/recursions.hpp"
#include "sacpp/theory/regression_constants.hpp"
#include "sacpp/theory/schedule.hpp"
#include "sacpp/theory/study.hpp"

namespace released {

sacpp::Matrix use_theory(const sacpp::Matrix& x, const sacpp::Vector& y) {
  namespace theory = sacpp::theory;
  [[maybe_unused]] const theory::Constants constants = theory::regression_constants(x, y);
  [[maybe_unused]] const theory::ScheduleCheck check = theory::check_schedule(theory::Schedule());
  [[maybe_unused]] const theory::StudyOptions options;
  theory::log_mse_bound(100, sacpp::PowerStep(), 1, 2, 1);
  theory::mse_recursion(1, 2);
  theory::gaussian_regression(3, 1);
  return theory::asymptotic_covariance(OwnField(), x, y);
}

}  // namespace released

#include "sacpp/sacpp.hpp"
