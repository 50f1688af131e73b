#pragma once

#include <algorithm>
#include <memory>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "sacpp/basis/continuous_law.hpp"
#include "sacpp/basis/discrete_law.hpp"
#include "sacpp/basis/hermite.hpp"
#include "sacpp/basis/legendre.hpp"
#include "sacpp/basis/trigonometric.hpp"
#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/linalg/rows.hpp"

namespace sacpp {

inline constexpr Index most_inputs = 1000;

/// A basis of the user's own. A checkpoint holds no code, so it only marks the place.
struct OwnBasis {
  std::shared_ptr<const Basis> basis;

  template <class Archive>
  void serialize(Archive& /*archive*/) {}
};

using AnyBasis = std::variant<Legendre, Hermite, Trigonometric, LogHermite, ContinuousLaw,
                              DiscreteLaw, OwnBasis>;

/// The uncertain parameter w: independent inputs with a basis each, or a correlated normal vector.
class Inputs {
 public:
  Inputs() = default;

  explicit Inputs(std::vector<AnyBasis> bases) : bases_(std::move(bases)) {
    require(size() >= 1 && size() <= most_inputs, "basis must have 1 to ", most_inputs,
            " inputs, got ", size());
  }

  /// w = mean + L z, where L L' is the covariance, with Hermite polynomials in z.
  static Inputs normal(const Vector& mean, const Matrix& covariance) {
    Inputs inputs(std::vector<AnyBasis>(std::min<Index>(mean.size(), most_inputs + 1), Hermite()));
    require(covariance.rows() == mean.size() && covariance.cols() == mean.size() &&
                all_finite(mean) && all_finite(covariance),
            "a normal law needs a finite mean and a finite square covariance of the same size");
    const detail::Cholesky cholesky(covariance, {}, 0);
    require(!cholesky.dropped().any(), "the covariance must be positive definite");
    inputs.mean_ = mean;
    inputs.factor_ = cholesky.lower();
    return inputs;
  }

  Index size() const { return static_cast<Index>(bases_.size()); }
  bool correlated() const { return mean_.size() > 0; }
  const Matrix& factor() const { return factor_; }
  const std::vector<AnyBasis>& bases() const { return bases_; }

  const Basis& operator[](Index input) const {
    return std::visit(
        [](const auto& held) -> const Basis& {
          if constexpr (std::is_same_v<decltype(held), const OwnBasis&>) {
            require(held.basis != nullptr,
                    "a checkpoint does not hold a basis of your own: give the basis again");
            return *held.basis;
          } else {
            return held;
          }
        },
        bases_[input]);
  }

  /// After loading: takes the user's own bases from inputs like those that were saved.
  void attach(const Inputs& given) {
    require(given.size() == size(), "basis has ", given.size(), " inputs, the checkpoint ", size());
    for (Index i = 0; i < size(); ++i) {
      require(given.bases_[i].index() == bases_[i].index(), "input ", i,
              " of basis is of another kind than in the checkpoint");
      if (std::holds_alternative<OwnBasis>(bases_[i])) bases_[i] = given.bases_[i];
    }
  }

  /// Writes the independent coordinates, which the bases take, of each row of w.
  void to_coordinates(const RowView& w, Matrix& z) const {
    if (w.outerStride() == 1) {
      z = Eigen::Map<const Vector>(w.data(), w.rows());
    } else {
      z.resize(w.rows(), w.cols());
      detail::transpose(w.data(), w.outerStride(), z);
    }
    for (Index i = 0; correlated() && i < size(); ++i) {
      z.col(i).array() -= mean_[i];
      for (Index k = 0; k < i; ++k) {
        detail::kernel.add_scaled(-factor_(i, k), z.col(k).data(), z.col(i).data(), z.rows());
      }
      z.col(i) /= factor_(i, i);
    }
  }

  RowMatrix from_coordinates(const Matrix& z) const {
    if (size() == 1 && !correlated()) return RowMatrix::Map(z.data(), z.rows(), 1);
    if (!correlated()) return z;
    Matrix w = detail::product(z, factor_, detail::Transposed::right);
    for (Index i = 0; i < size(); ++i) w.col(i).array() += mean_[i];
    return w;
  }

  /// Maps points of the unit cube to the law of the independent coordinates.
  Matrix coordinates_at(const RowView& levels) const {
    Matrix z(levels.rows(), size());
    detail::transpose(levels.data(), levels.outerStride(), z);
    for (Index i = 0; i < size(); ++i) z.col(i) = (*this)[i].quantile(z.col(i));
    return z;
  }

  /// Maps points of the unit cube to the inputs' law.
  RowMatrix quantile(const RowView& levels) const {
    return from_coordinates(coordinates_at(levels));
  }

  /// The sum of the bases'. A basis of the user's own need not be attached for it, and has none.
  double tabulation_error() const {
    double sum = 0;
    for (Index i = 0; i < size(); ++i) {
      if (!std::holds_alternative<OwnBasis>(bases_[i])) sum += (*this)[i].tabulation_error();
    }
    return sum;
  }

  void require_points(const RowView& w) const {
    require(w.cols() == size(), "w must have ", size(), " columns, got ", w.cols());
    detail::require_finite_rows(w, "w");
  }

  template <class Archive>
  void serialize(Archive& archive) {
    std::vector<StoredBasis> stored;
    stored.reserve(bases_.size());
    for (const AnyBasis& basis : bases_) stored.push_back({basis});
    archive("bases", stored)("mean", mean_)("factor", factor_);
    if (archive.loading()) {
      bases_.clear();
      for (StoredBasis& basis : stored) bases_.push_back(std::move(basis.family));
    }
    archive.expect(size() >= 1 && size() <= most_inputs && factor_.rows() == mean_.size() &&
                   factor_.cols() == mean_.size() && (!correlated() || mean_.size() == size()));
  }

 private:
  struct StoredBasis {
    AnyBasis family;

    template <class Archive>
    void serialize(Archive& archive) {
      archive.choice(
          "family", family,
          {"legendre", "hermite", "trigonometric", "log_hermite", "continuous", "discrete", "own"});
    }
  };

  std::vector<AnyBasis> bases_;
  Vector mean_;
  Matrix factor_;
};

}  // namespace sacpp
