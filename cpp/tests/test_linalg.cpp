#include <tuple>

#include "check.hpp"
#include "sacpp/core/random.hpp"
#include "sacpp/detail/linalg/block_cholesky.hpp"
#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/linalg/householder.hpp"
#include "sacpp/detail/linalg/square.hpp"

// The sizes lie on each side of a routine's panels.

namespace linalg_tests {
namespace {

using namespace sacpp;
using namespace sacpp::detail;

/// Uniform on (-1, 1).
Matrix noise(Index rows, Index cols) {
  Random random(rows, cols);
  Matrix values(rows, cols);
  std::generate_n(values.data(), values.size(), [&] { return 2 * random.uniform() - 1; });
  return values;
}

/// a x, with no kernel. Matrices that agree on a random x are equal, and that is a cheap test.
Vector plain_times(const Matrix& a, const Vector& x) {
  Vector y = Vector::Zero(a.rows());
  double* const out = y.data();
  for (Index j = 0, rows = a.rows(); j < a.cols(); ++j) {
    const double* const column = &a(0, j);
    const double factor = x[j];
    for (Index i = 0; i < rows; ++i) out[i] += factor * column[i];
  }
  return y;
}

/// a'a x.
Vector gram_times(const Matrix& a, const Vector& x) {
  return plain_times(a.transpose(), plain_times(a, x));
}

bool is_upper(const Matrix& a) {
  bool upper = true;
  for (Index j = 0; j < a.cols(); ++j) upper = upper && a.col(j).tail(a.rows() - j - 1).isZero(0);
  return upper;
}

const check::Case products("products match plain ones, with either side transposed", [] {
  for (const auto& [rows, inner, cols] :
       {std::tuple(1, 1, 1), std::tuple(7, 3, 1), std::tuple(1, 9, 5), std::tuple(25, 33, 13),
        std::tuple(67, 270, 30)}) {
    const Matrix a = noise(rows, inner);
    const Matrix b = noise(inner, cols);
    const Vector x = noise(cols, 1);
    for (const Matrix& ab : {product(a, b), product(Matrix(a.transpose()), b, Transposed::left),
                             product(a, Matrix(b.transpose()), Transposed::right)}) {
      CHECK(plain_times(ab, x).isApprox(plain_times(a, plain_times(b, x)), 1e-13));
    }
  }
});

const check::Case gram_kernel("the Gram kernel matches a plain product at every edge", [] {
  for (const Index columns : {1, 2, 3, 4, 5, 9, 170}) {
    for (const auto& [digits, size, precision] :
         {std::tuple(Digits::full, 1.0, 1e-13), std::tuple(Digits::single, 1.0, 1e-5),
          std::tuple(Digits::single, 1e30, 1e-13)}) {
      const Matrix z = size * noise(columns == 9 ? 1301 : 37, columns);
      const Vector weights = 1e60 * noise(z.rows(), 1);
      const Vector x = noise(1, columns).transpose();
      Matrix gram = Matrix::Zero(columns, columns);
      add_gram(Design(z), weights.data(), gram, digits);
      mirror(gram);
      const Vector expected = plain_times(z.transpose(), weights.cwiseProduct(plain_times(z, x)));
      CHECK(plain_times(gram, x).isApprox(expected, precision));
    }
  }
});

const check::Case single_precision("single precision is refused where no pivot is small", [] {
  const Mask none = Mask::Zero(30);
  Matrix upper = Matrix::Identity(30, 30);
  CHECK(digits_for(upper, none) == Digits::single);
  upper.triangularView<Eigen::StrictlyUpper>().setConstant(-0.5);
  CHECK(digits_for(gram_matrix(upper), none) == Digits::full);
});

const check::Case cholesky("Cholesky's factor solves and inverts", [] {
  for (const Index size : {1, 2, 63, 64, 65, 130}) {
    const Matrix z = noise(size + 20, size);
    const Vector x = noise(size, 1);
    Matrix lower = gram_matrix(z);
    lower.triangularView<Eigen::StrictlyUpper>().setConstant(undefined);
    const Cholesky factor(lower);
    const Vector right = gram_times(z, x);
    CHECK(!factor.dropped().any() && !factor.indefinite() && is_upper(factor.lower().transpose()));
    CHECK(gram_times(factor.lower().transpose(), x).isApprox(right, 1e-13));
    CHECK(factor.solve(right).isApprox(x, 1e-11));
    CHECK(plain_times(factor.inverse(), right).isApprox(x, 1e-11));
  }
});

const check::Case dropped_columns("it drops pinned and redundant columns, in any units", [] {
  Matrix z = noise(100, 70);
  z.col(3).setZero();
  z.col(63) = z.col(0) - z.col(62);
  z.col(64) = z.col(1) + z.col(63);
  Vector x = noise(70, 1);
  Vector units(70);
  for (Index j = 0; j < 70; ++j) z.col(j) *= units[j] = std::pow(1e20, j % 5 - 2);
  Mask pinned = Mask::Zero(70);
  pinned[66] = true;
  const Cholesky factor(gram_matrix(z), pinned);
  CHECK(marked(factor.dropped()) == std::vector<Index>{3, 63, 64, 66} && !factor.indefinite());
  for (const Index j : marked(factor.dropped())) x[j] = 0;
  const Vector right = gram_times(z, x.cwiseQuotient(units));
  CHECK(factor.solve(right).cwiseProduct(units).isApprox(x, 1e-11));
  CHECK(plain_times(factor.inverse(), right).cwiseProduct(units).isApprox(x, 1e-11));
});

const check::Case indefinite("it tells an indefinite matrix from a singular one", [] {
  Matrix matrix = Matrix::Ones(2, 2);
  CHECK(Cholesky(matrix).dropped()[1] && !Cholesky(matrix).indefinite());
  matrix(1, 1) = 0.999;
  CHECK(Cholesky(matrix).indefinite());
});

const check::Case levels_first("taking a factor's levels first gives the same solutions", [] {
  const Index levels = 90;
  for (const Index before : {0, 3}) {
    for (const Index after : {0, 5}) {
      Matrix z = noise(400, before + levels + after);
      z.middleCols(before, levels).setZero();
      for (Index i = 0; i < z.rows(); ++i)
        z(i, before + i % (levels - 1)) = 1;  // The last has none.
      const Matrix gram = gram_matrix(z);
      Mask pinned = Mask::Zero(z.cols());
      pinned[before] = true;
      Matrix lower = gram;
      lower.triangularView<Eigen::StrictlyUpper>().setConstant(undefined);
      const DiagonalRun run(lower);
      CHECK(run.first == before && run.count == levels);
      const Cholesky plain(gram, pinned);
      const BlockCholesky blocked(lower, pinned);
      const Vector x = noise(z.cols(), 1);
      CHECK(!blocked.indefinite() && blocked.solve(x).isApprox(plain.solve(x), 1e-12));
      CHECK(blocked.inverse().isApprox(plain.inverse(), 1e-12));
      const Matrix a = noise(7, z.cols());
      CHECK(times_symmetric(a, gram).isApprox(product(a, gram), 1e-13));
      lower(before + 1, before + 1) = -1;
      CHECK(BlockCholesky(lower, pinned).indefinite());
    }
  }
});

const check::Case triangles("a triangle's inverse, and its product with its transpose", [] {
  for (const Index size : {1, 63, 64, 65, 129, 322}) {
    Matrix upper = noise(size, size) / std::sqrt(size) + 2 * Matrix::Identity(size, size);
    upper.triangularView<Eigen::StrictlyLower>().setZero();
    const Vector x = noise(size, 1);
    const Matrix inverse = upper_inverse(upper);
    CHECK(is_upper(inverse) && plain_times(inverse, plain_times(upper, x)).isApprox(x, 1e-13));
    if (size > 129) continue;
    CHECK(plain_times(times_own_transpose(upper), x)
              .isApprox(gram_times(upper.transpose(), x), 1e-13));
  }
});

const check::Case householder("reflections keep R'R the Gram matrix of the rows so far", [] {
  for (const Index size : {1, 5, 47, 48, 49, 98}) {
    const Vector x = noise(size, 1);
    Matrix factor = Matrix::Zero(size, size);
    Vector expected = Vector::Zero(size);
    for (const Index count : {1, 30, 75}) {
      Matrix rows = noise(count, size);
      rows.col(size / 2).setZero();
      if (count == 30) rows.leftCols(std::min<Index>(48, size)).setZero();  // A whole panel.
      expected += gram_times(rows, x);
      absorb_rows(factor, rows);
      CHECK(is_upper(factor) && gram_times(factor, x).isApprox(expected, 1e-13));
    }
  }
});

const check::Case small_pivots("and keep a pivot that the Gram matrix would lose", [] {
  Matrix rows = Matrix::Zero(2, 60);
  rows(0, 0) = rows(0, 59) = 1;
  rows(1, 59) = 1e-11;
  Matrix factor = Matrix::Zero(60, 60);
  absorb_rows(factor, rows);
  CHECK(check::near(std::abs(factor(59, 59)), 1e-11, 1e-20));
});

const check::Case general_inverse("a square matrix is inverted in any units, or refused", [] {
  Matrix a = noise(9, 9);
  a(0, 0) = 0;
  a.row(2) *= 1e40;
  const Vector x = noise(9, 1);
  Matrix inverse;
  CHECK(invert(a, inverse) && plain_times(inverse, plain_times(a, x)).isApprox(x, 1e-11));
  a.col(4) = a.col(1) - a.col(7);
  CHECK(!invert(a, inverse));
});

}  // namespace
}  // namespace linalg_tests
