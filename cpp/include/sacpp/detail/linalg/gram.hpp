#pragma once

#include <algorithm>

#include "sacpp/detail/linalg/design.hpp"
#include "sacpp/detail/linalg/products.hpp"

// Gram matrices Z' diag(weights) Z. Sums are kept in the lower triangle until they are mirrored.

namespace sacpp::detail {

/// Which part of a Gram matrix a sum goes to.
enum class Triangle : std::uint8_t { lower, both };

/// The dense regressors' products with each other and with the sparse ones go to their places.
inline void add_mixed_gram(const Design& z, const double* weights, Triangle part,
                           Strided<double> gram) {
  const Index dense = z.dense(gram.cols);
  const auto add = [&](Index a, Index b, double value) {
    gram.data[std::max(a, b) + std::min(a, b) * gram.stride] += value;
    if (part == Triangle::both && a != b) {
      gram.data[std::min(a, b) + std::max(a, b) * gram.stride] += value;
    }
  };
  const Matrix by_row = z.dense_by_row(gram.cols, dense_run);
  Matrix between = Matrix::Zero(by_row.rows(), gram.cols);
  kernel.add_sparse_gram(z.sparse(), strided(by_row), weights, false, gram, between.data());
  if (part == Triangle::both)
    kernel.add_sparse_gram(z.sparse(), {nullptr, 0, z.rows(), 0}, weights, true, gram, nullptr);
  if (dense == 0) return;
  Matrix among = Matrix::Zero(dense, dense);
  kernel.add_gram(z.left(dense), weights, Digits::full, strided(among));
  for (Index j = 0; j < dense; ++j) {
    for (Index k = 0; k <= j; ++k) add(z.place(j), z.place(k), among(j, k));
    for (Index k = 0; k < gram.cols; ++k) {
      if (between(j, k) != 0) add(z.place(j), k, between(j, k));
    }
  }
}

/// Adds to `gram`, over as many regressors as that has columns. The weights may have any sign; null
/// means 1. A row costs the square of its non-zeros.
inline void add_gram(const Design& z, const double* weights, Strided<double> gram, Digits digits,
                     Triangle part) {
  if (z.sparse()) return add_mixed_gram(z, weights, part, gram);
  kernel.add_gram(z.left(gram.cols), weights, digits, gram);
  for (Index j = 0; part == Triangle::both && j < gram.cols; ++j) {
    for (Index i = 0; i < j; ++i) gram.data[i + j * gram.stride] = gram.data[j + i * gram.stride];
  }
}

inline void add_gram(const Design& z, const double* weights, Matrix& gram,
                     Digits digits = Digits::full) {
  add_gram(z, weights, strided(gram), digits, Triangle::lower);
}

/// Makes `gram` a square whose lower triangle is 0.
inline void clear_lower(Matrix& gram, Index size) {
  if (gram.rows() != size || gram.cols() != size || size < 64) {
    gram.setZero(size, size);
  } else {
    for (Index j = 0; j < size; ++j) std::fill_n(&gram(j, j), size - j, 0.0);
  }
}

inline void add_lower(const Matrix& more, Matrix& gram) {
  for (Index j = 0; j < gram.rows(); ++j) {
    kernel.add_scaled(1, &more(j, j), &gram(j, j), gram.rows() - j);
  }
}

/// Copies the lower triangle over the upper one, in tiles that stay in the cache.
inline void mirror(Matrix& gram) {
  constexpr Index tile = 32;
  for (Index top = 0; top < gram.rows(); top += tile) {
    for (Index j = top + 1; j < gram.cols(); ++j) {
      for (Index i = top; i < std::min(top + tile, j); ++i) gram(i, j) = gram(j, i);
    }
  }
}

/// The whole Gram matrix of a matrix in memory.
inline Matrix gram_matrix(const MatrixView& z, const double* weights = nullptr) {
  Matrix gram = Matrix::Zero(z.cols(), z.cols());
  add_gram(Design(z), weights, gram);
  mirror(gram);
  return gram;
}

}  // namespace sacpp::detail
