#include <bitset>

#include "check.hpp"
#include "sacpp/core/random.hpp"
#include "sacpp/detail/fits/interior_point.hpp"
#include "sacpp/detail/linalg/square.hpp"

namespace interior_point_tests {
namespace {

using namespace sacpp;
using namespace sacpp::detail;

/// A column of ones, more regressors, and a y with heavy tails. With `ties` all are whole numbers.
struct Example {
  Matrix table;
  Vector weights;
  KinkedProgramme programme;

  Example(Index rows, Index size, double level, std::uint64_t seed, bool ties = false)
      : table(Matrix::Ones(rows, size + 1)),
        weights(Vector::Ones(rows)),
        programme{{table.data(), rows, size + 1, rows, weights.data()},
                  level,
                  Vector::Zero(size),
                  Ridge(Vector::Zero(size)),
                  Mask::Zero(size)} {
    Random random(seed);
    for (Index i = 0; i < rows; ++i) {
      table(i, size) = std::tan(3 * (random.uniform() - 0.5));
      for (Index j = 1; j < size; ++j) table(i, size) += table(i, j) = 4 * random.uniform() - 2;
      if (seed % 2 == 1) weights[i] = std::exp(6 * random.uniform() - 3);
    }
    for (Index k = 0; ties && k < table.size(); ++k) table(k) = std::round(table(k));
  }

  Index size() const { return table.cols() - 1; }

  Vector residuals(const Vector& theta) const {
    Vector values = table.col(size());
    for (Index j = 0; j < size(); ++j) values -= theta[j] * table.col(j);
    return values;
  }

  double value(const Vector& theta) const {
    const Vector r = residuals(theta);
    return weights.dot((programme.level * r).cwiseMax((programme.level - 1) * r)) +
           programme.linear.dot(theta) + theta.dot(programme.ridge.times(theta)) / 2;
  }

  Vector solve(Vector theta) const {
    CHECK(InteriorPoint(programme).solve(theta));
    return theta;
  }

  /// Without a ridge, some minimum is a plane through as many rows as theta has entries.
  double least_at_a_vertex() const {
    double least = infinity;
    for (unsigned subset = 0; subset < 1U << table.rows(); ++subset) {
      const std::bitset<32> chosen(subset);
      if (Index(chosen.count()) != size()) continue;
      Matrix rows(size(), size() + 1);
      for (Index i = 0, k = 0; i < table.rows(); ++i) {
        if (chosen[i]) rows.row(k++) = table.row(i);
      }
      Matrix inverse;
      if (!invert(rows.leftCols(size()), inverse)) continue;
      least = std::min(least, value(times(inverse, rows.col(size()))));
    }
    return least;
  }

  /// 0 is a subgradient in the free entries: rows on the plane can take slopes in [level - 1,
  /// level] that cancel the gradient of all else. Needs rows in general position.
  void check_optimality(const Vector& theta) const {
    const Vector r = residuals(theta);
    Vector gradient = programme.linear + programme.ridge.times(theta);
    Matrix on_plane(size(), 0);
    for (Index i = 0; i < table.rows(); ++i) {
      const Vector z = weights[i] * table.row(i).head(size()).transpose();
      if (std::abs(r[i]) > 1e-8) {
        gradient -= (programme.level - (r[i] < 0 ? 1 : 0)) * z;
      } else {
        on_plane.conservativeResize(Eigen::NoChange, on_plane.cols() + 1);
        on_plane.rightCols(1) = z;
      }
    }
    for (const Index j : marked(programme.pinned)) {
      gradient[j] = 0;
      on_plane.row(j).setZero();
    }
    CHECK(on_plane.cols() <= size() - programme.pinned.count());
    if (on_plane.cols() > 0) {
      const Vector slopes =
          Cholesky(gram_matrix(on_plane)).solve(times(on_plane.transpose(), gradient));
      CHECK_BELOW(slopes.maxCoeff(), programme.level + 1e-7);
      CHECK_BELOW(programme.level - 1 - 1e-7, slopes.minCoeff());
      gradient -= times(on_plane, slopes);
    }
    CHECK_BELOW(gradient.norm(), 1e-8 * weights.sum());
  }
};

const check::Case vertices("the interior point finds the best vertex, with or without ties", [] {
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    Example example(10, Index(1 + seed % 3), std::array{0.5, 0.1, 0.97}[seed / 8], seed,
                    seed % 8 > 3);
    if (seed % 4 > 1) example.programme.linear.setConstant(1e-3);
    const double found = example.value(example.solve(Vector::Zero(example.size())));
    CHECK_BELOW(std::abs(found - example.least_at_a_vertex()), 1e-9);
  }
});

const check::Case optimality("its answer is optimal with weights, a ridge, a slope and pins", [] {
  for (std::uint64_t terms = 0; terms < 16; ++terms) {
    Example example(151, 5, terms % 3 == 0 ? 0.9 : 0.35, terms);
    if ((terms & 2U) != 0) example.programme.ridge = Ridge(Vector{{0, 0.1, 3, 40, 1e4}});
    if ((terms & 4U) != 0) example.programme.linear << 2, -5, 0, 7, 1;
    Vector start = Vector::Constant(5, terms % 5 == 0 ? 1e3 : 0);
    if ((terms & 8U) != 0) {
      example.programme.pinned[2] = true;
      start[2] = 0.25;
    }
    const Vector theta = example.solve(start);
    example.check_optimality(theta);
    CHECK(example.programme.pinned[2] == (theta[2] == 0.25));
  }
});

const check::Case exact_plane("it finds a plane on which most rows lie, or all", [] {
  for (const Index outliers : {0, 9}) {
    Example example(60, 3, 0.5, 0);
    example.table.col(3) = 1.5 * example.table.col(0) - example.table.col(2);
    example.table.col(3).head(outliers).array() += 100;
    CHECK(example.solve(Vector::Zero(3)).isApprox(Eigen::Vector3d(1.5, 0, -1), 1e-10));
  }
});

const check::Case unbounded("it fails where a linear term leaves no minimum", [] {
  Example example(20, 2, 0.5, 0);
  example.programme.linear[0] = 10.5;  // The rows' slope in the intercept is at most 10.
  Vector theta = Vector::Zero(2);
  CHECK(!InteriorPoint(example.programme).solve(theta));
});

}  // namespace
}  // namespace interior_point_tests
