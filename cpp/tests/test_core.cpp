#include <array>

#include "check.hpp"
#include "sacpp/core/checkpoint.hpp"
#include "sacpp/detail/base/parallel.hpp"
#include "sacpp/detail/solvers/robbins_monro.hpp"
#include "sacpp/detail/stats/distributions.hpp"

namespace core_tests {
namespace {

using namespace sacpp;
using namespace sacpp::detail;
using check::near;
using check::throws;

const check::Case schedules("schedules follow their formulas", [] {
  CHECK(near(PowerStep(2, 0.5)(16), 0.5, 1e-15));
  CHECK(PowerGrowth(1, 0.45)(10000) == 63);
  CHECK(throws<InputError>([] { return PowerStep(1, 1.5); }));
});

const check::Case projections("projections give the nearest point", [] {
  Vector theta = Eigen::Vector2d(3, -4);
  project(Ball(1), theta);
  CHECK(theta.isApprox(Eigen::Vector2d(0.6, -0.8)));
  project(Box(0, 0.5), theta);
  CHECK(theta == Eigen::Vector2d(0.5, 0));
});

const check::Case critical_values("critical values match the tables", [] {
  CHECK(near(critical_value(0.95), 1.959963984540054, 1e-13));
  CHECK(near(critical_value(0.95, 1), 12.706204736, 1e-8));
  CHECK(near(critical_value(0.99, 10), 3.169272673, 1e-8));
  CHECK(near(critical_value(0.95, 31), 2.039513446, 1e-8));
});

const check::Case fractional_dof("and SciPy's, where the degrees of freedom are not whole", [] {
  for (const auto& [confidence, dof, value] :
       std::vector<std::array<double, 3>>{{0.95, 1.5, 6.016663104427929},
                                          {0.95, 2.5, 3.5746548420036817},
                                          {0.99, 1.01, 61.21049319565298},
                                          {0.5, 3.7, 0.7464851534824539},
                                          {0.999, 7.25, 5.302992013800603},
                                          {0.9, 40.5, 1.6833583625853359},
                                          {0.95, 999.5, 1.9623402703838457},
                                          {0.95, 1000.5, 1.962337892459348},
                                          {1 - 1e-8, 2.2, 4606.70377611559},
                                          {0.01, 1.3, 0.014997892728929593}}) {
    CHECK_BELOW(std::abs(critical_value(confidence, dof) / value - 1), 1e-8);
  }
  CHECK(std::isnan(critical_value(0.95, 0.9)));
});

const check::Case running_mean("steps of 1/t give the running mean", [] {
  RobbinsMonro solver(Vector::Zero(1), PowerStep(1, 1), true);
  for (int x = 1; x <= 1000; ++x) {
    const double field = solver.theta()[0] - x;
    solver.step(solver.gain(), &field);
  }
  CHECK(near(solver.theta()[0], 500.5, 1e-9));
  CHECK(near(solver.estimate()[0], 250.75, 1e-9));
});

const check::Case shared_threads("loops that share a crew run each task once", [] {
  const Crew crew;
  std::vector<int> runs(60);
  for (int round = 0; round < 200; ++round) {
    if (round == 100) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    parallel_for(6, 2 + round % 3, [&](Index i) {
      parallel_for(10, 1 + round % 2, [&](Index j) { ++runs[10 * i + j]; });
    });
  }
  CHECK(runs == std::vector<int>(60, 200));
});

const check::Case turns("turns come in order, and an error ends them", [] {
  const Crew crew;
  for (int round = 0; round < 100; ++round) {
    std::vector<Index> order;
    const auto take = [&](Index turn) {
      order.push_back(turn);
      require(turn < 2, "bad");
    };
    CHECK(throws<InputError>([&] { in_turns(4, take); }));
    CHECK((order == std::vector<Index>{0, 1, 2}));
  }
});

const check::Case thread_errors("an error on any thread reaches the caller", [] {
  CHECK(throws<InputError>([] { parallel_for(100, 2, [](Index i) { require(i != 57, "bad"); }); }));
});

}  // namespace
}  // namespace core_tests
