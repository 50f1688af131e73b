#include <memory>

#include "check.hpp"
#include "fuzz.hpp"
#include "sacpp/chaos/learner.hpp"
#include "sacpp/chaos/output_law.hpp"
#include "sacpp/chaos/sobol.hpp"
#include "sacpp/chaos/table.hpp"
#include "sacpp/fields/expected_shortfall.hpp"
#include "sacpp/fields/mean.hpp"

namespace chaos_tests {
namespace {

using namespace sacpp;
using namespace sacpp::detail;
using check::near;

/// x is the sum of the inputs, plus noise that is uniform on (0, 1).
auto noisy_sum() {
  return Sampler(
      1, [](Random& random, const auto& w, auto&& x) { x[0] = w.sum() + random.uniform(); });
}

struct Drift final : Transition {
  void advance(std::uint64_t seed, const RowMatrix& /*theta*/, const RowMatrix& w,
               RowMatrix& x) override {
    Random random(seed);
    for (Index i = 0; i < x.rows(); ++i) x(i, 0) = x(i, 0) / 4 + w(i, 0) + random.uniform();
  }
};

/// 1, sqrt(2) cos(pi w), sqrt(2) cos(2 pi w), ... for w uniform on (0, 1).
struct Cosines final : Basis {
  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const override {
    values.col(0).setOnes();
    for (Index k = 1; k < values.cols(); ++k) {
      values.col(k) = std::sqrt(2.0) * (pi * static_cast<double>(k) * w.array()).cos();
    }
  }
  Array quantile(const Array& levels) const override { return levels; }
};

const check::Case strata("quasi-random points fill every stratum once", [] {
  RowMatrix points(64, 12);
  QuasiRandom(12).fill(5, 128, points);
  for (Index j = 0; j < points.cols(); ++j) {
    std::uint64_t filled = 0;
    for (const double u : points.col(j)) filled |= std::uint64_t{1} << static_cast<int>(64 * u);
    CHECK(filled == ~std::uint64_t{0});
  }
});

const check::Case long_terms("a term holds any number of factors", [] {
  Term term;
  for (const int input : {3, 0, 6, 1, 5, 2}) term = term.shifted(input, input + 1);
  CHECK(term == Term({{0, 1}, {1, 2}, {2, 3}, {3, 4}, {5, 6}, {6, 7}}));
  CHECK(term.shifted(1, -2).shifted(6, -7).shifted(0, 1) == Term({{0, 2}, {2, 3}, {3, 4}, {5, 6}}));
});

const check::Case resuming("a learner resumes exactly, and finds the law of theta", [] {
  const BuiltIn<fields::Mean> field;
  auto sampler = noisy_sum();
  ChaosLearner learner({Inputs({Legendre(-3, 3), Hermite(2, 1)}), {}, {}, {}});
  learner.run({field, &sampler}, 1234);
  auto resumed = from_bytes<ChaosLearner>(to_bytes(learner));
  for (ChaosLearner* each : {&learner, &resumed}) each->run({field, &sampler}, 4000);
  const ChaosExpansion e = learner.expansion();
  CHECK(e.coefficients() == resumed.expansion().coefficients());
  CHECK(near(e.mean()[0], 2.5, 0.02) && near(e.covariance()(0, 0), 4, 0.08));
  CHECK(near(sobol(e).first(0, 0), 0.75, 0.01));
  CHECK(near(OutputLaw(e, 1024).quantile(Vector::Constant(1, 0.5))(0, 0), 2.5, 0.1));
});

const check::Case own_basis("a field and a basis of one's own", [] {
  const Pointwise field([](const auto& theta, const auto& /*x*/, const auto& w, auto&& h) {
    h[0] = std::sinh(theta[0] - std::cos(2 * pi * w[0]));
  });
  ChaosLearner learner({Inputs({OwnBasis{std::make_shared<Cosines>()}}), {}, {}, {}});
  learner.run({field}, 100);
  CHECK(near(learner.expansion().coefficients()(2, 0), std::sqrt(0.5), 1e-9));
});

void use_expansion(const ChaosExpansion& e) {
  const RowMatrix w = RowMatrix::Ones(2, e.inputs().size());
  CHECK(e(w).size() == e.std_error(w).size() && e.covariance().rows() == e.mean().size());
  CHECK(sobol(e).first.cols() == e.sample(2, 0).cols());
}

const check::Case table("a table of runs gives its expansion, which survives being altered", [] {
  const Inputs inputs({Legendre(), Legendre()});
  const RowMatrix w = design(inputs, 30, 0);
  RowMatrix y(w.rows(), 1);
  for (Index i = 0; i < w.rows(); ++i) y(i, 0) = i == 7 ? undefined : std::exp(w(i, 0)) * w(i, 1);
  TableOptions options;
  options.deterministic = options.omit_failed = true;
  const ChaosExpansion e = expand_table(inputs, w, Draws(y), options);
  CHECK(e.n_omitted == 1 && e.loo_error[0] < 1e-4 && e.runs.w.rows() == 30);
  CHECK(near(second_order_sobol(e).second(1, 0), 1 - std::tanh(1.0), 1e-2));
  check::fuzz(e, 40, use_expansion);
});

const check::Case altered("altered learners and expansions are refused, or usable", [] {
  const BuiltIn<fields::ExpectedShortfall> field(fields::ExpectedShortfall(0.5));
  auto sampler = noisy_sum();
  Drift drift;
  const Array scores = Array::LinSpaced(9, -4, 4);
  const std::vector<Inputs> inputs{Inputs({Legendre()}),
                                   Inputs::normal(Vector::Zero(2), Matrix::Identity(2, 2)),
                                   Inputs({DiscreteLaw(scores, Array::Ones(9)),
                                           ContinuousLaw(scores, -4, 1, true, true), LogHermite()}),
                                   Inputs({Trigonometric()})};
  for (Index kind = 0; kind < length(inputs); ++kind) {
    LearnerSetup setup{inputs[kind], {}, {}, {}};
    if (kind % 2 == 1) setup.options.method = Method::averaged, setup.options.step = PowerStep();
    const RootProblem problem =
        kind < 3 ? RootProblem{field, &sampler} : RootProblem{field, nullptr, &drift};
    ChaosLearner learner(setup);
    learner.run(problem, kind < 3 ? 150 : 300);
    check::fuzz(learner, 40, [&](ChaosLearner& opened) {
      opened.run(problem, kind < 3 ? 130 : 200);
      use_expansion(opened.expansion());
    });
    check::fuzz(learner.expansion(), 40, use_expansion);
  }
});

}  // namespace
}  // namespace chaos_tests
