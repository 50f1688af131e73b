// Fuzzes the reader of format 1 on checkpoints that release 0.1.0 wrote. tests/test_cpp.py puts
// them in the folder `format1`.

#include <filesystem>
#include <set>

#include "fuzz.hpp"
#include "sacpp/chaos/learner.hpp"
#include "sacpp/chaos/sobol.hpp"
#include "sacpp/estimators.hpp"
#include "sacpp/fields/quantile.hpp"

namespace format1_tests {
namespace {

using namespace sacpp;

/// Each checkpoint of this kind must open and work as it is, and is then damaged.
template <class T, class Use>
void fuzz_stored(const Use& use) {
  constexpr int tries = 12;
  std::set<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator("format1")) {
    if (entry.path().filename().string().rfind(T::kind + std::string("-"), 0) == 0)
      paths.insert(entry.path());
  }
  CHECK(!paths.empty());
  for (const std::filesystem::path& path : paths) {
    const std::string bytes = detail::read_file(path);
    const T whole = from_bytes<T>(bytes);
    T intact = whole;
    use(intact, whole);
    check::fuzz_bytes<T>(bytes, tries, [&](T& opened) { use(opened, whole); });
  }
}

template <class Model>
void fuzz_estimator() {
  fuzz_stored<Model>([](Model& opened, const Model& whole) {
    Random random(0);
    Matrix x(1100, std::max<Index>(whole.n_features(), 1));
    Vector y(1100);
    std::generate_n(x.data(), x.size(), [&] { return random.uniform(); });
    std::generate_n(y.data(), y.size(), [&] { return std::round(random.uniform()); });
    if (opened.n_features() > 0) opened.result();
    opened.model().loss(opened.options()) ? opened.partial_fit(x, y) : opened.partial_fit(x);
    from_bytes<Model>(to_bytes(opened.merge(whole))).result();
  });
}

const check::Case means("format 1: Mean", fuzz_estimator<Mean>);
const check::Case covariances("format 1: Covariance", fuzz_estimator<Covariance>);
const check::Case quantiles("format 1: Quantile", fuzz_estimator<Quantile>);
const check::Case medians("format 1: GeometricMedian", fuzz_estimator<GeometricMedian>);
const check::Case linear("format 1: LinearRegression", fuzz_estimator<LinearRegression>);
const check::Case logistic("format 1: LogisticRegression", fuzz_estimator<LogisticRegression>);
const check::Case pinball("format 1: QuantileRegression", fuzz_estimator<QuantileRegression>);

void use_expansion(const ChaosExpansion& e) {
  const RowMatrix w = RowMatrix::Ones(2, e.inputs().size());
  CHECK(e(w).size() == e.std_error(w).size() && e.covariance().rows() == e.mean().size());
  CHECK(sobol(e).first.cols() == e.sample(2, 0).cols());
}

const check::Case expansions("format 1: ChaosExpansion", [] {
  fuzz_stored<ChaosExpansion>(
      [](ChaosExpansion& opened, const auto& /*whole*/) { use_expansion(opened); });
});

const check::Case learners("format 1: ChaosLearner", [] {
  fuzz_stored<ChaosLearner>([](ChaosLearner& opened, const auto& /*whole*/) {
    const BuiltIn field(fields::Quantile(0.8));
    Sampler sampler(
        1, [](Random& random, const auto& w, auto&& x) { x[0] = w.sum() + random.uniform(); });
    opened.run({field, &sampler}, 300);
    use_expansion(opened.expansion());
  });
});

}  // namespace
}  // namespace format1_tests
