#include "check.hpp"
#include "sacpp/detail/solvers/robbins_monro.hpp"
#include "sacpp/theory/recursions.hpp"
#include "sacpp/theory/study.hpp"

namespace {

/// The running mean of uniform draws, whose squared error is 1 / (12 n).
struct UniformMeanRun {
  sacpp::Random random;
  sacpp::detail::RobbinsMonro solver{sacpp::Vector::Zero(1), sacpp::PowerStep(1, 1), false};

  void take(sacpp::Count count) {
    for (sacpp::Count i = 0; i < count; ++i) {
      solver.move(
          [&](auto& theta, double gain) { theta[0] -= gain * (theta[0] - random.uniform()); });
    }
  }
  double squared_error() const { return std::pow(solver.theta()[0] - 0.5, 2); }
};

const check::Case study_on_threads("a study finds the rate of a mean, on any threads", [] {
  using namespace sacpp;
  const auto start = [](std::uint64_t seed) { return UniformMeanRun{Random(seed)}; };
  const std::vector<Count> draws{4, 256};
  const Matrix errors = theory::replicate(start, draws, {400, 0, 2});
  CHECK(errors == theory::replicate(start, draws, {400, 0, 1}));
  const theory::ErrorCurve curve(errors, 0.999);
  CHECK(curve.low[1] < 1.0 / 12 / 256 && 1.0 / 12 / 256 < curve.high[1]);
  CHECK(check::near(theory::Rate(errors, draws).value, 1, 0.08));
});

const check::Case recursion_in_logs("the error recursion passes the range of a double", [] {
  using namespace sacpp;
  const Vector logs = theory::ErrorRecursion{1, 11, 0}.log_errors({1000, 0}, PowerStep(1, 0), 1);
  CHECK(check::near(logs[0], 1000 * std::log(10), 1e-9) && logs[1] == 0);
});

}  // namespace
