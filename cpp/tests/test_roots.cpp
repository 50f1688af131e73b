#include <functional>

#include "check.hpp"
#include "sacpp/detail/base/parallel.hpp"
#include "sacpp/detail/theory/least_eigenvalue.hpp"
#include "sacpp/fields/quantile.hpp"
#include "sacpp/roots/find_root.hpp"

namespace root_tests {
namespace {

using namespace sacpp;
using namespace sacpp::detail;
using check::near;

Matrix square(Index size, Random& random) {
  Matrix a(size, size);
  for (Index i = 0; i < a.size(); ++i) a.data()[i] = 2 * random.uniform() - 1;
  return a;
}

const check::Case brackets("a bracket finds roots and jumps at any scale", [] {
  const auto solve = [](const std::function<double(double)>& f) {
    Bracket bracket(0, {f(0)}, 0.25, {});
    while (!bracket.done()) bracket.tell({f(bracket.next())});
    return bracket;
  };
  for (const double root : {-1e90, -3e-30, 7.0, 1e12}) {
    CHECK(near(solve([&](double x) { return std::atan(1 - x / root); }).answer() / root, 1, 1e-12));
    const Bracket jump = solve([&](double x) { return x >= root ? 0.1 : -0.9; });
    CHECK(jump.outcome() == Bracket::at_jump && jump.answer() == root);
  }
  CHECK(solve([](double x) { return x * x + 1; }).outcome() == Bracket::none);
});

/// The linearisation of `formula(theta, x, h)` on 40,000 uniform draws, from steps of this length.
using Formula = std::function<void(const double*, double, double*)>;

Linearization differentiated(const Formula& formula, const Vector& theta, double step,
                             const Bounds& bounds = {}) {
  Random random(1);
  Vector x(40'000);
  for (double& value : x) value = random.uniform();
  Vector values(theta.size());
  const Pointwise field([&](const auto& point, const auto& draw, const auto& /*w*/, auto&& h) {
    formula(point.data(), draw[0], values.data());
    for (Index j = 0; j < values.size(); ++j) h[j] = values[j];
  });
  StoredSample sample(field, {theta.size(), 1, 0, 0}, x.data(), x.size());
  Differentiator differentiator(bounds, 1);
  Matrix steps = Matrix::Zero(theta.size(), theta.size());
  for (Index j = 0; j < theta.size(); ++j) steps(j, j) = step;
  differentiator.models[0].restart(theta, steps);
  differentiator.centre(sample, {0});
  differentiator.differentiate(sample, {0});
  return differentiator.models[0];
}

const check::Case smooth("differences give a smooth field's Jacobian from any first step", [] {
  const Formula formula = [](const double* theta, double x, double* h) {
    h[0] = std::exp(theta[0]) + 2 * theta[1] - 3 - x;
    h[1] = theta[0] * theta[1] - x * x;
  };
  for (const double step : {1e-9, 0.1, 30.0}) {
    const Linearization model = differentiated(formula, Vector::Constant(2, 0.5), step);
    const Matrix& slope = model.slope.matrix;
    CHECK(model.slope.known && !model.slope.nonlinear);
    CHECK(near(slope(0, 0), std::exp(0.5), 1e-4) && near(slope(0, 1), 2, 1e-8));
    CHECK(near(slope(1, 0), 0.5, 1e-8) && near(slope(1, 1), 0.5, 1e-8));
    CHECK(near(model.field.covariance(0, 1) * 40'000, 1.0 / 12, 0.002));
  }
});

const check::Case indicator("differences give an indicator's density, and its error", [] {
  const Formula formula = [](const double* theta, double x, double* h) {
    h[0] = (x * x <= theta[0] ? 1 : 0) - 0.5;  // The density at 1/4 is 1.
  };
  for (const double step : {1e-12, 1e6}) {
    const Linearization model = differentiated(formula, Vector::Constant(1, 0.25), step);
    const double events = 2 * model.steps(0, 0) * 40'000;
    CHECK(events > 400 / 2.5 && events < 400 * 2.5);  // Four standard errors are 400 draws.
    CHECK(near(model.slope.effective_size / events, 1, 0.2));
    CHECK(near(model.slope.matrix(0, 0), 1, 3 * model.slope.relative_error()));
  }
});

const check::Case awkward("differences see plateaus and kinks, and keep within bounds", [] {
  const Vector zero = Vector::Zero(1);
  CHECK(!differentiated([](auto, double x, double* h) { h[0] = x; }, zero, 1).slope.known);
  const Formula kinked = [](const double* theta, double x, double* h) {
    h[0] = std::max(theta[0], theta[0] / 20) + 0.5 - x;
  };
  CHECK(differentiated(kinked, zero, 1).slope.nonlinear);
  const Formula half_line = [&](const double* theta, double x, double* h) {
    CHECK(theta[0] >= 0);
    kinked(theta, x, h);
  };
  CHECK(near(differentiated(half_line, zero, 1, Box(0, 9)).slope.matrix(0, 0), 1, 1e-9));
});

const check::Case inequality("a linear root in a box solves the variational inequality", [] {
  Random random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const Index size = 2 + trial % 7;
    const Matrix skew = square(size, random);
    Matrix slope = gram_matrix(square(size, random));
    Vector mean(size);
    Vector signs(size);
    for (Index i = 0; i < size; ++i) {
      signs[i] = random.uniform() < 0.5 ? -1 : 1;
      mean[i] = 4 * random.uniform() - 2;
      for (Index j = 0; j < size; ++j)
        slope(i, j) = signs[i] * (slope(i, j) + skew(i, j) - skew(j, i));
    }
    const Vector theta = Vector::Constant(size, trial % 2 == 0 ? 0 : 0.5);
    const Mask none = Mask::Constant(size, false);
    const LinearField field{theta, mean, slope, none};
    const LinearRoot root = linear_root(Box(0, 1), field, theta);
    CHECK(root.exists);
    const Vector residual = field.at(root.theta);
    for (Index j = 0; j < size; ++j) {
      const double moved = std::clamp(root.theta[j] - signs[j] * residual[j], 0.0, 1.0);
      CHECK(near(moved, root.theta[j], 1e-8));
    }
  }
});

const check::Case inverse("a matrix is inverted in any units, unless it is singular", [] {
  Random random(3);
  Matrix a = square(6, random);
  for (Index j = 0; j < 6; ++j) a(2, j) *= 1e100, a(j, 4) *= 1e-80;
  Matrix found;
  CHECK(invert(a, found));
  for (Index j = 0; j < 6; ++j) CHECK(near(product(found, a)(j, j), 1, 1e-10));
  for (Index j = 0; j < 6; ++j) a(0, j) = 3 * a(1, j);
  CHECK(!invert(a, found));
});

const check::Case eigenvalue("the least eigenvalue of a matrix of second differences' inverse", [] {
  Matrix a(9, 9);  // min(i, j), whose eigenvalues are 1 / (4 sin^2((2k - 1) pi / (4n + 2))).
  for (Index i = 0; i < a.size(); ++i)
    a.data()[i] = static_cast<double>(std::min(i / 9, i % 9) + 1);
  CHECK(near(least_eigenvalue(a), 0.25 / std::pow(std::sin(17 * pi / 38), 2), 1e-13));
});

const check::Case replications("roots on threads equal roots in turn", [] {
  const BuiltIn<fields::Quantile> field(fields::Quantile(0.9));
  const auto replicate = [&](Index seed) {
    Sampler sampler(1,
                    [](Random& random, const auto& /*w*/, auto&& x) { x[0] = random.uniform(); });
    RootOptions options;
    options.seed = seed;
    options.method = seed % 2 == 0 ? Method::newton : Method::averaged;
    return find_root({field, &sampler}, 5000, options);
  };
  std::vector<Root> roots(4);
  parallel_for(4, 2, [&](Index seed) { roots[seed] = replicate(seed); });
  for (Index seed = 0; seed < 4; ++seed) {
    CHECK(roots[seed].converged && roots[seed].estimate == replicate(seed).estimate);
    const Matrix ends = roots[seed].conf_int(0.9999);
    CHECK(ends(0, 0) < 0.9 && 0.9 < ends(0, 1) && ends(0, 1) - ends(0, 0) < 0.06);
  }
});

}  // namespace
}  // namespace root_tests
