// An estimator and the learner, with no Python. Each goes on from its checkpoint in the working
// folder, if this program or Python left one there.

#include <filesystem>
#include <iostream>
#include <random>

#include "sacpp/chaos/learner.hpp"
#include "sacpp/core/checkpoint.hpp"
#include "sacpp/estimators/regressions.hpp"
#include "sacpp/fields/quantile.hpp"

namespace {

/// y = 1 + 2 x0 - 3 x1 + noise.
void stream_a_regression(const std::filesystem::path& path) {
  using Model = sacpp::LinearRegression;
  Model model = std::filesystem::exists(path) ? sacpp::load<Model>(path) : Model();
  sacpp::Random random(model.n_samples_seen());
  std::normal_distribution<double> normal;
  const auto draw = [&] { return normal(random); };
  for (int chunk = 0; chunk < 10; ++chunk) {
    const sacpp::Matrix x = sacpp::Matrix::NullaryExpr(1000, 2, draw);
    const sacpp::Array noise = sacpp::Array::NullaryExpr(1000, draw);
    const sacpp::Vector y = 1 + 2 * x.col(0).array() - 3 * x.col(1).array() + noise;
    model.partial_fit(x, y);
  }
  sacpp::save(model, path);
  std::cout << "rows: " << model.n_samples_seen() << "\nestimate: " << model.estimate().transpose()
            << "\nstd error: " << model.std_error().transpose() << '\n';
}

/// The 0.9 quantile of a normal loss whose standard deviation w is uniform on (1, 2).
void learn_a_value_at_risk(const std::filesystem::path& path) {
  using Learner = sacpp::ChaosLearner;
  sacpp::LearnerSetup setup;
  setup.inputs = sacpp::Inputs({sacpp::Legendre(1, 2)});
  Learner learner = std::filesystem::exists(path) ? sacpp::load<Learner>(path) : Learner(setup);

  const sacpp::BuiltIn field(sacpp::fields::Quantile(0.9));
  sacpp::Sampler loss(1, [](sacpp::Random& random, const auto& w, auto&& x) {
    x[0] = std::normal_distribution<double>(0, w[0])(random);
  });
  learner.run({field, &loss}, 100'000);
  sacpp::save(learner, path);

  const sacpp::ChaosExpansion value_at_risk = learner.expansion();
  const sacpp::RowMatrix w = sacpp::RowMatrix::Constant(1, 1, 1.25);
  std::cout << "draws: " << learner.n_draws() << "\nvalue at 1.25: " << value_at_risk(w)
            << "\nits std error: " << value_at_risk.std_error(w) << '\n';
}

}  // namespace

int main() try {
  std::cout.precision(12);
  stream_a_regression("regression.sacpp");
  learn_a_value_at_risk("learner.sacpp");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
