#include <vector>

#include "check.hpp"
#include "sacpp/core/random.hpp"
#include "sacpp/detail/stats/mixing.hpp"
#include "sacpp/detail/stats/tails.hpp"

namespace diagnostic_tests {
namespace {

using namespace sacpp;
using namespace sacpp::detail;
using check::near;

const check::Case shapes("the Pareto shape is found for light and heavy tails", [] {
  for (const double shape : {-0.5, 0.2, 0.7, 1.5}) {
    std::vector<double> excesses(1000);
    for (std::size_t i = 0; i < excesses.size(); ++i)
      excesses[i] = (std::pow((static_cast<double>(i) + 0.5) / 1000, -shape) - 1) / shape;
    CHECK(near(pareto_shape(excesses), shape, 0.02));
  }
});

const check::Case streams("tails are judged over a stream of blocks", [] {
  const auto tails_of = [](double index) {
    Random random(1);
    Tails tails;
    Vector block(1000);
    for (int k = 0; k < 100; ++k) {
      for (double& x : block) x = -std::pow(random.uniform(), -1 / index);
      tails.add(block.data(), block.size());
    }
    return tails;
  };
  CHECK(near(tails_of(1.25).clearly_heavy_shape(), 0.8, 0.15));
  const Tails light = tails_of(10);
  CHECK(light.clearly_heavy_shape() == 0 && !light.is_rare());
  CHECK(light.skewness() < 0 && light.skewness() > -0.02);
});

const check::Case bounds("the bound on a rare event is Poisson's", [] {
  CHECK(near(rare_event_bound(0, 1e6) * 1e6, 2.9957, 1e-3));
  CHECK(near(rare_event_bound(3, 1e6) * 1e6, 7.7537, 0.02));
});

const check::Case series("the error of a dependent mean is that of an autoregression", [] {
  constexpr Index steps = 4000;
  constexpr int runs = 50;
  Random random(2);
  Vector x(steps);
  double variance = 0;
  for (int run = 0; run < runs; ++run) {
    for (Index t = 0; t < steps; ++t) x[t] = (t > 0 ? 0.95 * x[t - 1] : 0) + random.uniform() - 0.5;
    variance += std::pow(serial_mean(x.data(), steps).std_error, 2) / runs;
  }
  CHECK(near(variance * steps * 12 * 0.05 * 0.05, 1, 0.2));
});

const check::Case apart("chains that stay apart have not mixed", [] {
  Random random(3);
  Matrix x(1000, 4);
  for (Index i = 0; i < x.size(); ++i) x.data()[i] = random.uniform() + (i < 1000 ? 1 : 0);
  CHECK(effective_batches(x.data(), 1000, 4, true) < least_effective_batches);
  CHECK(effective_batches(x.data(), 1000, 4, false) > 80);
});

}  // namespace
}  // namespace diagnostic_tests
