#include "check.hpp"
#include "fuzz.hpp"
#include "sacpp/estimators.hpp"

namespace table_tests {
namespace {

using namespace sacpp;

/// A number, a factor whose last level comes late, a label, and clusters.
struct Policies {
  static constexpr Index rows = 5000;
  Vector x{rows};
  Vector codes{rows};
  Vector y{rows};
  Vector holders{rows};

  Policies() {
    Random random(1);
    for (Index i = 0; i < rows; ++i) {
      x[i] = random.uniform();
      codes[i] = static_cast<double>(random() % (i < 3000 ? 2 : 3));
      y[i] = random.uniform() < 0.2 + 0.3 * x[i] + 0.1 * codes[i] ? 1 : 0;
      holders[i] = static_cast<double>(random() % 50);
    }
  }

  Table part(Index first, Index count, bool clustered = false) const {
    Table table{{x.segment(first, count)}, y.segment(first, count)};
    table.factors.push_back({0, codes.segment(first, count), {"van", "car", "bus"}});
    if (clustered) table.clusters = holders.segment(first, count);
    return table;
  }
};

Options small() {
  Options options;
  options.reservoir_size = 1024;
  return options;
}

const check::Case factor_is_its_dummies("a factor gives the fit of its dummies", [] {
  const Policies rows;
  Matrix dummies(Policies::rows, 3);
  dummies << (rows.codes.array() == 1).cast<double>(), (rows.codes.array() == 0).cast<double>(),
      rows.x;
  PoissonRegression coded(small());
  PoissonRegression dense;
  coded.fit(rows.part(0, Policies::rows));
  CHECK_BELOW((coded.estimate() - dense.fit(dummies, rows.y).estimate()).norm(), 1e-7);
  CHECK(regressors(coded)[0].level == "car" && regressors(coded)[2].column == 1);
  CHECK_BELOW(
      (predict_conf_int(coded, rows.part(0, 9)) - predict_conf_int(dense, {{dummies.topRows(9)}}))
          .norm(),
      1e-3);
  CHECK(check::near(wald_test(coded, Matrix::Identity(1, 4)).p_value, p_values(coded)[0], 1e-12));
});

template <class Model>
void check_passes() {
  const Policies rows;
  Model whole(small());
  Model chunked(small());
  whole.fit(rows.part(0, Policies::rows, true));
  chunked.fit_chunks([&](const auto& take) {
    for (Index first = 4000; first >= 0; first -= 1000) take(rows.part(first, 1000, true));
  });
  CHECK(check::near(chunked.result().deviance, whole.result().deviance, 1e-6));
  CHECK(chunked.n_passes() > 1 && chunked.result().clusters == 50);
  Index count = Policies::rows;
  CHECK(check::throws<InputError>(
      [&] { chunked.fit_chunks([&](const auto& take) { take(rows.part(0, count--)); }); }));
  CHECK(chunked.n_samples_seen() == Policies::rows);
}

const check::Case linear_passes("passes: LinearRegression", check_passes<LinearRegression>);
const check::Case logistic_passes("passes: LogisticRegression", check_passes<LogisticRegression>);
const check::Case pinball_passes("passes: QuantileRegression", check_passes<QuantileRegression>);

const check::Case damaged_factors("damaged checkpoints of factors and clusters do no harm", [] {
  const Policies rows;
  for (const bool clustered : {false, true}) {
    LogisticRegression model(small());
    model.fit(rows.part(0, 4800, clustered));
    check::fuzz(model, clustered ? 8 : 40, [&](LogisticRegression& opened) {
      predict_conf_int(opened, rows.part(0, 9));
      regressors(opened);
      opened.partial_fit(rows.part(3500, 1100, clustered)).merge(model).conf_int();
    });
  }
  Table column{{rows.x}};
  column.clusters = rows.holders;
  check::fuzz(Mean().partial_fit(column), 20,
              [&](Mean& opened) { opened.partial_fit(column).conf_int(); });
});

}  // namespace
}  // namespace table_tests
