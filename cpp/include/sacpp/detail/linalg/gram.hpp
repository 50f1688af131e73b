#pragma once

#include <algorithm>

#include "sacpp/detail/linalg/design.hpp"
#include "sacpp/detail/linalg/products.hpp"

// Gram matrices Z' diag(weights) Z. Sums are kept in the lower triangle until they are mirrored.

namespace sacpp::detail {

/// Adds to the lower triangle of `gram`, over as many columns as that has. The weights may have any
/// sign; null means 1.
inline void add_gram(const Design& z, const double* weights, Matrix& gram,
                     Digits digits = Digits::full) {
  kernel.add_gram(z.left(gram.cols()), weights, digits, strided(gram));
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
