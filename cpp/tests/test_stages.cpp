// The default learner's planner and term selection.

#include <functional>

#include "check.hpp"
#include "sacpp/chaos/learner.hpp"

namespace stage_tests {
namespace {

using namespace sacpp;
using namespace sacpp::detail;
using check::near;

/// A fit of `function` plus uniform noise of this standard deviation, at 600 points of (-1, 1)^d.
struct Selection {
  Inputs inputs;
  TermValues values{inputs};
  std::optional<ShrunkFit> fit;

  Selection(Index dimension, const Series& function, double noise, std::uint64_t seed,
            SparseFit::Settings settings = {})
      : inputs(std::vector<AnyBasis>(dimension, Legendre())) {
    Random random(seed);
    RowMatrix w(600, dimension);
    for (Index i = 0; i < w.size(); ++i) w.data()[i] = 2 * random.uniform() - 1;
    values.move_to(w);
    Array y = column_of(function.at(values), 0);
    for (double& value : y) value += noise * std::sqrt(12.0) * (random.uniform() - 0.5);
    const Array ones = Array::Constant(600, 1);
    fit.emplace(inputs, values, y, ones, ones, Terms(), settings);
  }

  bool chose(Terms terms) const {
    Terms chosen = fit->chosen();
    std::sort(chosen.begin(), chosen.end());
    std::sort(terms.begin(), terms.end());
    return chosen == terms;
  }
};

Series ones_on(const Terms& terms) { return {terms, Matrix::Constant(length(terms), 1, 1)}; }

const check::Case sparse("the selection finds a sparse function's terms among idle inputs", [] {
  const Terms terms{Term(), {{1, 1}}, {{4, 2}}, {{1, 1}, {4, 2}}, {{1, 3}}};
  for (const double noise : {0.0, 0.5}) {
    const Selection selection(8, ones_on(terms), noise, 1);
    CHECK(selection.chose(terms));
    const Matrix coefficients = selection.fit->coefficients();
    const Matrix factor = selection.fit->result().factor;
    for (Index k = 0; k < length(terms); ++k) {
      CHECK(near(coefficients(k, 0), 1, 1e-10 + 4 * noise / std::sqrt(600.0)));
      CHECK(near(row_norm(factor, k), noise / std::sqrt(600.0), 0.004));
    }
  }
});

const check::Case idle("the selection seldom takes a term of pure noise", [] {
  int false_fits = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    false_fits += Selection(3, ones_on({Term()}), 1, seed).chose({Term()}) ? 0 : 1;
  }
  CHECK(false_fits <= 3);
});

const check::Case far("a lone high term is sought once the residuals pass the noise", [] {
  const Terms terms{Term(), {{0, 17}}};
  SparseFit::Settings settings;
  CHECK(!Selection(1, ones_on(terms), 0.1, 2, settings).chose(terms));
  settings.noise = 0.1 * 0.1;
  CHECK(Selection(1, ones_on(terms), 0.1, 2, settings).chose(terms));
});

const check::Case shrunk("shrinkage keeps clear coefficients and removes those of noise", [] {
  std::vector<NoisyCoefficient> all(40, {0.5, 1, 100});
  all[0].estimate = 12;
  shrink(all);
  CHECK(all[0].factor > 0.95 && all[1].factor < 0.1);
  // Left out, a clear coefficient is all error, whatever the others say of the prior.
  CHECK(near(all[0].mean_square_error(0, 0, 8), 144, 2) && all[1].mean_square_error(0, 0, 8) == 0);
});

/// Plans stages, whose draws show the linear range of an indicator of this probability.
std::vector<Stage> planned(double probability, int count, const Inputs& inputs, Index noise = 0) {
  LearnerSetup setup{inputs, {}, {}, {}};
  setup.options.noise = noise;
  Planner planner;
  std::vector<Stage> stages;
  const std::vector<WarmStart> fits{{first_terms(inputs, 4)}};
  while (length(stages) < count) {
    Stage stage =
        planner.lay_out({setup, {1, 1, 0, inputs.size()}, stages, fits, {}, DrawKind::draws, 0});
    for (DesignPoint& point : stage.points) {
      point.taken = point.quota;
      point.linear_range = std::sqrt(probability * static_cast<double>(point.sample_size));
    }
    stages.push_back(std::move(stage));
  }
  return stages;
}

const check::Case growth("inner samples grow to hold 16 events, and stages by half", [] {
  for (const double probability : {0.5, 1e-3}) {
    const std::vector<Stage> stages = planned(probability, 30, Inputs({Legendre()}));
    const auto first = std::find_if(stages.begin(), stages.end(),
                                    [](const Stage& stage) { return !stage.pooled; });
    CHECK(stages[0].count() == 31 && first->draws_before > 10000);
    CHECK(probability * static_cast<double>(first->sample_size) >= 15);
    const Stage& last = stages.back();
    CHECK(last.count() == 64 && last.sample_size <= 1 << 15);
    CHECK(
        near(static_cast<double>(last.draws()) / static_cast<double>(last.draws_before), 0.5, 0.1));
  }
  for (const Stage& stage : planned(0.01, 12, Inputs({Legendre()}), 1)) {
    CHECK((stage.sample_size & (stage.sample_size - 1)) == 0);
  }
});

const check::Case weights("the points reach into the tails, and weigh back to the law", [] {
  double mass = 0, square = 0, plain = 0, count = 0;
  for (const Stage& stage : planned(0.5, 30, Inputs({Hermite()}))) {
    for (Index k = 0; k < stage.count(); ++k, ++count) {
      mass += stage.importance[k];
      square += stage.importance[k] * std::pow(stage.w(k, 0), 2);
      plain += std::pow(stage.w(k, 0), 2);
    }
  }
  CHECK(near(mass / count, 1, 0.03) && near(square / count, 1, 0.05) && plain / count > 4);
});

const check::Case neyman("draws go to points in proportion to their deviations", [] {
  const std::vector<Stage> stages = planned(0.5, 20, Inputs({Legendre()}));
  const LearnerSetup setup{Inputs({Legendre()}), {}, {}, {}};
  Planner planner;
  Stage stage = planner.lay_out({setup, {1, 1, 0, 1}, stages, {}, {}, DrawKind::draws, 0});
  const auto before = static_cast<double>(stage.draws());
  stage.importance.setConstant(1);
  stage.forecast.deviation.resize(stage.count(), 1);
  for (Index k = 0; k < stage.count(); ++k) stage.forecast.deviation(k, 0) = k % 2 == 0 ? 1 : 3;
  planner.allocate(stage, false);
  CHECK(
      near(static_cast<double>(stage.points[1].quota) / static_cast<double>(stage.points[0].quota),
           3, 0.05));
  CHECK(near(static_cast<double>(stage.draws()) / before, 1, 0.02));
});

}  // namespace
}  // namespace stage_tests
