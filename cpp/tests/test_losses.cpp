// A loss is all that a new regression needs: these get every method with no other code.

#include <string>

#include "fuzz.hpp"
#include "loss_samples.hpp"
#include "sacpp/estimators/regressions.hpp"

namespace own_losses {
namespace {

using namespace sacpp;

/// The reservoir fills after some 3,000 rows.
Options small(CovType cov_type = CovType::robust) {
  Options options;
  options.reservoir_size = 1024;
  options.cov_type = cov_type;
  return options;
}

/// Of the `InputError` that the action throws.
template <class Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

/// With more rows than the reservoir holds, and with fewer than a block.
template <class Own>
void exact_fit() {
  for (const auto& [rows, penalty, with_offset] :
       {std::tuple(4200, 0.0, false), std::tuple(700, 30.0, false), std::tuple(3300, 9.0, true)}) {
    const Sample sample = simulate(Own(), rows, with_offset);
    const PlainFit plain(Own(), sample, penalty);
    Options options = small(CovType::classical);
    options.penalty = penalty;
    Regression<Own> model(options);
    model.fit(sample.table());
    CHECK_BELOW(distance(model.estimate(), plain.estimate, plain.classical), 1e-7);
    CHECK_BELOW(distance(model.std_error(), plain.classical, plain.classical), 1e-5);
    options.cov_type = CovType::robust;
    const Vector robust = Regression<Own>(options).fit(sample.table()).std_error();
    CHECK_BELOW(distance(robust, plain.sandwich, plain.sandwich), 0.02);
  }
}

template <class Own>
void one_pass() {
  const Sample sample = simulate(Own(), 24'000, true);
  const PlainFit plain(Own(), sample);
  Regression<Own> first(small());
  Regression<Own> second(small());
  first.partial_fit(sample.table(0, 9000));
  second.partial_fit(sample.table(9000, 15'000));
  Regression<Own> whole = first;
  whole.partial_fit(sample.table(9000, 15'000));
  for (const Regression<Own>* model : {&whole, &first.merge(second)}) {
    CHECK(to_bytes(*model).size() < 4200 * 8 * sizeof(double));
    CHECK_BELOW(distance(model->estimate(), plain.estimate, plain.sandwich), 0.15);
    CHECK_BELOW(distance(model->std_error(), plain.sandwich, plain.sandwich), 0.1);
  }
}

template <class Own>
void weights() {
  Sample sample = simulate(Own(), 6000);
  sample.weights.resize(6000);
  for (Index i = 0; i < 6000; ++i) sample.weights[i] = double(i % 3) * (1 + sample.y[i]) / 2;
  const PlainFit plain(Own(), sample);
  Regression<Own> model(small());
  CHECK_BELOW(
      distance(model.partial_fit(sample.table()).estimate(), plain.estimate, plain.sandwich), 0.15);
  CHECK_BELOW(distance(model.fit(sample.table()).estimate(), plain.estimate, plain.sandwich), 1e-7);
}

/// Rows that come four times over tell no more than they do once.
template <class Own>
void serial_errors() {
  const Sample once = simulate(Own(), 2000);
  const PlainFit plain(Own(), once);
  Sample repeated{Matrix(8000, 2), Vector(8000)};
  for (Index i = 0; i < 8000; ++i) {
    // Equal rows would be joined, and not sampled.
    for (const Index j : {0, 1}) repeated.x(i, j) = once.x(i / 4, j) + 1e-9 * double(i % 4);
    repeated.y[i] = once.y[i / 4];
  }
  Regression<Own> model(small(CovType::serial));
  const Vector streamed = model.partial_fit(repeated.table()).std_error();
  const Vector exact = model.fit(repeated.table()).std_error();
  CHECK_BELOW(distance(exact, plain.sandwich, plain.sandwich), 0.3);
  CHECK_BELOW(distance(streamed, exact, exact), 0.03);
}

/// The sample, with this third regressor.
Sample with_column(Sample sample, const Vector& column) {
  sample.x.conservativeResize(Eigen::NoChange, 3);
  sample.x.col(2) = column;
  return sample;
}

template <class Own>
void collinear_column() {
  const Sample sample = simulate(Own(), 4200);
  const PlainFit plain(Own(), sample);
  const Sample wider = with_column(sample, 3 * sample.x.col(0) - sample.x.col(1));
  Regression<Own> model(small());
  for (const double tolerance : {0.15, 1e-7}) {
    tolerance > 0.1 ? model.partial_fit(wider.table()) : model.fit(wider.table());
    std::vector<Index> third_columns;
    for (Index k = 0; k < plain.estimate.size() / 3; ++k) {
      third_columns.push_back(4 * k + 3);
      CHECK(model.estimate()[4 * k + 3] == 0 && std::isnan(model.std_error()[4 * k + 3]));
      CHECK_BELOW(distance(model.estimate().segment(4 * k, 3), plain.estimate.segment(3 * k, 3),
                           plain.sandwich.segment(3 * k, 3)),
                  tolerance);
    }
    CHECK(model.result().collinear == third_columns);
  }
}

/// A dummy marks a group in which y never takes some values. Just these entries are unbounded.
template <class Own>
void check_separation(double (*in_group)(double y), const std::vector<Index>& unbounded) {
  Sample sample = simulate(Own(), 7000);
  Vector dummy = Vector::Zero(7000);
  for (Index i = 0; i < 7000; i += 10) {
    dummy[i] = 1;
    sample.y[i] = in_group(sample.y[i]);
  }
  sample = with_column(sample, dummy);
  Regression<Own> streamed(small());
  Regression<Own> exact(small());
  for (const auto* model : {&exact.fit(sample.table()), &streamed.partial_fit(sample.table())}) {
    CHECK(model->result().separated == unbounded);
    CHECK(model->std_error().array().isInf().count() == Index(unbounded.size()));
    for (const Index j : {0, 1, 2}) {
      CHECK_BELOW(std::abs(model->estimate()[j] - exact.estimate()[j]) / exact.std_error()[j], 0.3);
      CHECK_BELOW(model->std_error()[j], 0.1);
    }
  }
}

const check::Case no_counts("Poisson: a group with no counts is separated", [] {
  check_separation<Poisson>([](double /*y*/) { return 0.0; }, {3});
});

const check::Case missing_class("three classes: a group that lacks one is separated", [] {
  check_separation<ThreeClasses>([](double y) { return std::min(y, 1.0); }, {7});
});

const check::Case missing_base("three classes: so is a group that lacks the base class", [] {
  check_separation<ThreeClasses>([](double y) { return std::max(y, 1.0); }, {3, 7});
});

/// The default method, and "averaged" and "sgd" with and without a step.
std::vector<Options> every_method() {
  std::vector<Options> all(4, small());
  all[1].method = all[2].method = Method::averaged;
  all[3].method = Method::sgd;
  all[2].step = all[3].step = PowerStep(0.2, 0.6);
  return all;
}

template <class Own>
void checkpoints() {
  const Sample sample = simulate(Own(), 4500, true);
  for (const Options& options : every_method()) {
    Regression<Own> whole(options);
    Regression<Own> most(options);
    whole.partial_fit(sample.table());
    auto resumed = from_bytes<Regression<Own>>(to_bytes(most.partial_fit(sample.table(0, 4321))));
    resumed.partial_fit(sample.table(4321, 1)).partial_fit(sample.table(4322, 178));
    CHECK(resumed.estimate() == whole.estimate());
    check::fuzz(most, 8, [&](Regression<Own>& opened) {
      opened.partial_fit(sample.table(0, 1100)).merge(whole).conf_int();
    });
  }
}

const check::Case stored_rows("stored rows of another shape, or with a bad y, are refused", [] {
  Regression<ThreeClasses> model;
  model.partial_fit(simulate(ThreeClasses(), 1100).table());
  const auto refused = [&](void (*damage)(Matrix& kept, Matrix& pending)) {
    detail::Value all = detail::Archive::save(model);
    detail::Value& state = all["state"];
    damage(state["summary"]["reservoir"]["values"].matrix, state["pending"]["values"].matrix);
    return check::throws<StateError>(
        [&] { from_bytes<Regression<ThreeClasses>>(detail::seal(ThreeClasses::kind, "", all)); });
  };
  CHECK(!refused([](Matrix& kept, Matrix& pending) { kept(5, 2) = pending(5, 2) = 2; }));
  CHECK(refused([](Matrix& kept, Matrix& /*pending*/) { kept(5, 2) = 3; }));
  CHECK(refused([](Matrix& /*kept*/, Matrix& pending) { pending(5, 2) = 3; }));
  CHECK(refused([](Matrix& kept, Matrix& /*pending*/) { kept.resize(1 << 30, 0); }));
});

/// Against theta_t = theta_(t-1) - gain_t H(theta_(t-1), row t).
template <class Own>
void textbook_recursions() {
  const Sample sample = simulate(Own(), 150, true);
  const Options options = every_method()[3];
  Vector theta = Vector::Zero(3 * Own().properties().predictors);
  Vector sum = theta;
  for (Index i = 0; i < 150; ++i) {
    const Sample row{sample.x.row(i), sample.y.segment(i, 1), sample.offset.segment(i, 1)};
    theta -= (*options.step)(double(i + 1)) * PlainSums(Own(), row, theta).gradient;
    sum += theta;
  }
  CHECK(Regression<Own>(options).fit(sample.table()).estimate().isApprox(theta, 1e-10));
  CHECK(
      Regression<Own>(every_method()[2]).fit(sample.table()).estimate().isApprox(sum / 150, 1e-10));
}

/// Its errors have few degrees of freedom, so they are pooled over several streams. On such short
/// ones a few are infinite, since the iterates have not mixed.
template <class Own>
void self_scaled() {
  constexpr int streams = 5;
  double squared_ratio = 0;
  double finite = 0;
  double entries = 0;
  for (int seed = 0; seed < streams; ++seed) {
    Sample sample = simulate(Own(), 7000 + seed, true);
    sample.x.col(1) = 1e4 * (sample.x.col(1).array() + 50);
    Regression<Own> exact;
    Regression<Own> model(every_method()[1]);
    const Vector errors = exact.fit(sample.table()).std_error();
    CHECK_BELOW(distance(model.fit(sample.table()).estimate(), exact.estimate(), errors), 2);
    for (Index j = 0; j < errors.size(); ++j, ++entries) {
      if (std::isinf(model.std_error()[j])) continue;
      squared_ratio += std::pow(model.std_error()[j] / errors[j], 2);
      ++finite;
    }
  }
  CHECK(finite > entries / 2 && check::near(std::sqrt(squared_ratio / finite), 1, 0.5));
}

template <class Own>
void y_out_of_range() {
  Sample sample = simulate(Own(), 1500);
  sample.y[1400] = -1;
  for (const Options& options : every_method()) {
    Regression<Own> model(options);
    const std::string before = to_bytes(model.partial_fit(sample.table(0, 100)));
    const std::string why = refusal([&] { model.partial_fit(sample.table()); });
    CHECK(why.find("-1 at row 1400, which is n") != std::string::npos);
    CHECK(!refusal([&] { model.partial_fit(sample.table(1400, 1)); }).empty());
    CHECK(to_bytes(model) == before);
  }
}

template <class Own>
void predictions() {
  const Sample sample = simulate(Own(), 1100, true);
  Regression<Own> model;
  const Vector theta = model.fit(sample.table()).estimate();
  Matrix eta(1100, theta.size() / 3);
  for (Index k = 0; k < eta.cols(); ++k) {
    eta.col(k) = theta[3 * k] +
                 (detail::times(sample.x, theta.segment(3 * k + 1, 2)) + sample.offset).array();
  }
  const RowMatrix by_rows = sample.x;
  for (const Panel& x : {Panel(sample.x), Panel(by_rows)}) {
    CHECK(linear_predictors(model, {{x}, {}, {}, sample.offset}).isApprox(eta, 1e-13));
  }
  CHECK(fitted_values(model, sample.table()).isApprox(Own().inverse_link(eta), 1e-13));
}

template <class Own>
struct Cases {
  std::vector<check::Case> all = {{"the exact fit", Own::kind, exact_fit<Own>},
                                  {"one pass, and a merge", Own::kind, one_pass<Own>},
                                  {"weights", Own::kind, weights<Own>},
                                  {"serial errors", Own::kind, serial_errors<Own>},
                                  {"a collinear column", Own::kind, collinear_column<Own>},
                                  {"checkpoints", Own::kind, checkpoints<Own>},
                                  {"textbook recursions", Own::kind, textbook_recursions<Own>},
                                  {"self-scaled averaging", Own::kind, self_scaled<Own>},
                                  {"a y out of range", Own::kind, y_out_of_range<Own>},
                                  {"predictions", Own::kind, predictions<Own>}};
};

const Cases<Poisson> poisson_cases;
const Cases<ThreeClasses> three_class_cases;

const check::Case exposure_units("Poisson: the unit of exposure moves only the intercept", [] {
  const Sample sample = simulate(Poisson(), 4200, true);
  for (const Options& options : {every_method()[0], every_method()[1]}) {
    Regression<Poisson> usual(options);
    usual.partial_fit(sample.table());
    for (const double shift : {-60.0, 17.0, 120.0}) {
      Sample shifted = sample;
      shifted.offset.array() += shift;
      Vector estimate = Regression<Poisson>(options).partial_fit(shifted.table()).estimate();
      estimate[0] += shift;
      CHECK_BELOW(distance(estimate, usual.estimate(), usual.std_error()), 0.05);
    }
  }
});

const check::Case count_units("Poisson: so does the unit of y", [] {
  const Sample sample = simulate(Poisson(), 7000);
  const PlainFit plain(Poisson(), sample);
  for (const double unit : {1e-6, 1e9}) {
    Sample scaled = sample;
    scaled.y *= unit;
    Regression<Poisson> streamed(small());
    Regression<Poisson> exact(small());
    for (const auto* model : {&exact.fit(scaled.table()), &streamed.partial_fit(scaled.table())}) {
      Vector estimate = model->estimate();
      estimate[0] -= std::log(unit);
      CHECK_BELOW(distance(estimate, plain.estimate, plain.sandwich),
                  model == &exact ? 1e-6 : 0.15);
      CHECK_BELOW(distance(model->std_error(), plain.sandwich, plain.sandwich), 0.1);
    }
  }
});

/// Where y may be shifted, an offset is the same as a y less by that much.
template <class Model>
void offset_of_a_location() {
  const Sample sample = simulate(Poisson(), 3300, true);
  const Sample less{sample.x, sample.y - sample.offset};
  for (const Options& options : every_method()) {
    Model with(options);
    Model without(options);
    with.partial_fit(sample.table(0, 1)).partial_fit(sample.table(1, 3299));
    CHECK(with.estimate().isApprox(without.partial_fit(less.table()).estimate(), 1e-12));
    CHECK(
        with.fit(sample.table()).estimate().isApprox(without.fit(less.table()).estimate(), 1e-12));
    CHECK(predict(with, sample.table()).isApprox(predict(without, less.x) + sample.offset, 1e-12));
  }
}

const check::Case linear_offset("least squares' offset", offset_of_a_location<LinearRegression>);
const check::Case pinball_offset("a quantile's offset", offset_of_a_location<QuantileRegression>);

template <class Model>
void bad_offsets() {
  Sample sample = simulate(Poisson(), 50, true);
  const Sample plain{sample.x, sample.y};
  Model model;
  model.fit(sample.table());
  const auto names = [](const std::string& why, const char* part) {
    return why.find(part) != std::string::npos;
  };
  CHECK(names(refusal([&] { model.partial_fit(plain.table()); }), "offset"));
  CHECK(names(refusal([&] { model.merge(Model().fit(plain.table())); }), "offset"));
  for (const double bad : {infinity, undefined}) {
    sample.offset[7] = bad;
    const char* place =
        std::isnan(bad) ? "offset contains NaN at row 7" : "offset contains infinity at row 7";
    CHECK(names(refusal([&] { model.partial_fit(sample.table()); }), place));
    CHECK(names(refusal([&] { predict(model, sample.table()); }), place));
  }
  Options omitting;
  omitting.nan_policy = NanPolicy::omit;
  model.set_options(omitting);
  CHECK(model.partial_fit(sample.table()).n_omitted() == 1 && model.n_samples_seen() == 99);
  CHECK(predict(model, sample.table()).array().isNaN().count() == 1);
}

const check::Case bad_linear_offsets("least squares: bad offsets", bad_offsets<LinearRegression>);
const check::Case bad_count_offsets("Poisson: bad offsets", bad_offsets<Regression<Poisson>>);

}  // namespace
}  // namespace own_losses
