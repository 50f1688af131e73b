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
#include "sacpp/detail/basis/normal_scores.hpp"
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

/// The uncertain parameter w: independent inputs with a basis each, of which some may instead be
/// tied by a Gaussian copula. Those have correlated normal scores y = mean + L z, and Hermite
/// polynomials in the independent z.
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

  /// w_i is the quantile of marginal i at Phi(y_i), where the normal y have this correlation.
  static Inputs copula(std::vector<AnyBasis> marginals, const Matrix& correlation) {
    constexpr double rounding = 1e-6;  // Of a matrix that was computed in single precision.
    const auto size = static_cast<Index>(marginals.size());
    require(correlation.rows() == size && correlation.cols() == size,
            "correlation must have shape (", size, ", ", size, "), got (", correlation.rows(), ", ",
            correlation.cols(), ")");
    Matrix exact(size, size);
    for (Index j = 0; j < size; ++j) {
      require_continuous(marginals[j], j);
      for (Index i = 0; i < size; ++i) {
        exact(i, j) = i == j ? 1 : (correlation(i, j) + correlation(j, i)) / 2;
        require(std::abs(correlation(i, j) - exact(i, j)) <= rounding,
                "correlation must be finite and ", i == j ? "have 1 on its diagonal" : "symmetric",
                ", got ", correlation(i, j), " at (", i, ", ", j, ")");
      }
    }
    require(
        !detail::Cholesky(exact, {}, 0).dropped().any(),
        "correlation must be positive definite, with each entry off the diagonal between -1 and 1");
    Inputs inputs = normal(Vector::Zero(size), exact);
    inputs.marginals_ = std::move(marginals);
    return inputs;
  }

  /// Independent groups of inputs, one after the other.
  static Inputs product(const std::vector<Inputs>& groups) {
    std::vector<AnyBasis> bases;
    for (const Inputs& group : groups)
      bases.insert(bases.end(), group.bases_.begin(), group.bases_.end());
    Inputs all(std::move(bases));
    Index first = 0;
    for (const Inputs& group : groups) {
      if (group.correlated() && !all.correlated()) {
        all.mean_.setZero(all.size());
        all.factor_.setIdentity(all.size(), all.size());
      }
      if (!group.marginals_.empty()) all.marginals_.resize(all.size(), Hermite());
      for (Index i = 0; group.correlated() && i < group.size(); ++i) {
        all.mean_[first + i] = group.mean_[i];
        std::copy_n(&group.factor_(0, i), group.size(), &all.factor_(first, first + i));
        if (!group.marginals_.empty()) all.marginals_[first + i] = group.marginals_[i];
      }
      first += group.size();
    }
    return all;
  }

  Index size() const { return static_cast<Index>(bases_.size()); }
  bool correlated() const { return mean_.size() > 0; }
  const Matrix& factor() const { return factor_; }
  const std::vector<AnyBasis>& bases() const { return bases_; }

  /// The basis of an input's independent coordinate.
  const Basis& operator[](Index input) const { return basis_of(bases_[input]); }

  /// The least and the greatest value of an input, to a normal score of 12. Those of a basis of the
  /// user's own are not known.
  std::pair<double, double> support(Index input) const {
    if (std::holds_alternative<OwnBasis>(bases_[input])) return {-infinity, infinity};
    Array ends(2);
    ends[0] = -12, ends[1] = 12;
    ends = (*this)[input].at_scores(ends);
    if (correlated()) {
      double variance = 0;
      for (Index k = 0; k <= input; ++k) variance += factor_(input, k) * factor_(input, k);
      for (double& end : ends) end = mean_[input] + std::sqrt(variance) * end;
      if (!marginals_.empty()) ends = basis_of(marginals_[input]).at_scores(ends);
    }
    return {ends[0], ends[1]};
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
      if (!marginals_.empty()) to_scores(i, z.col(i).data(), z.rows());
      z.col(i).array() -= mean_[i];
      for (Index k = 0; k < i; ++k) {
        if (factor_(i, k) == 0) continue;
        detail::kernel.add_scaled(-factor_(i, k), z.col(k).data(), z.col(i).data(), z.rows());
      }
      z.col(i) /= factor_(i, i);
    }
  }

  RowMatrix from_coordinates(const Matrix& z) const {
    if (size() == 1 && !correlated()) return RowMatrix::Map(z.data(), z.rows(), 1);
    if (!correlated()) return z;
    Matrix w = detail::product(z, factor_, detail::Transposed::right);
    for (Index i = 0; i < size(); ++i) {
      w.col(i).array() += mean_[i];
      if (!marginals_.empty()) w.col(i) = basis_of(marginals_[i]).at_scores(w.col(i));
    }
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
    for (const AnyBasis& marginal : marginals_) sum += basis_of(marginal).tabulation_error();
    return sum;
  }

  void require_points(const RowView& w) const {
    require(w.cols() == size(), "w must have ", size(), " columns, got ", w.cols());
    detail::require_finite_rows(w, "w");
  }

  template <class Archive>
  void serialize(Archive& archive) {
    store(archive, "bases", bases_);
    store(archive, "marginals", marginals_);
    archive("mean", mean_)("factor", factor_);
    archive.expect(marginals_.empty() || static_cast<Index>(marginals_.size()) == mean_.size());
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

  template <class Archive>
  static void store(Archive& archive, const char* name, std::vector<AnyBasis>& bases) {
    std::vector<StoredBasis> stored;
    stored.reserve(bases.size());
    for (const AnyBasis& basis : bases) stored.push_back({basis});
    archive(name, stored);
    if (!archive.loading()) return;
    bases.clear();
    for (StoredBasis& basis : stored) bases.push_back(std::move(basis.family));
  }

  static const Basis& basis_of(const AnyBasis& any) {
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
        any);
  }

  /// An atom has no one normal score. Small ones take that of their middle, with little error.
  static void require_continuous(const AnyBasis& marginal, Index input) {
    constexpr Index levels = 100;  // So an atom of 2% is refused, and one under 1% is not.
    require(!std::holds_alternative<OwnBasis>(marginal), "marginal ", input,
            " must be a law, and not a basis of your own");
    Array at(levels);
    for (Index k = 0; k < levels; ++k) at[k] = (static_cast<double>(k) + 0.5) / levels;
    at = basis_of(marginal).quantile(at);
    const double* atom = std::adjacent_find(at.data(), at.data() + levels);
    if (atom == at.data() + levels) return;
    throw InputError(
        message("marginal ", input, " takes the value ", *atom,
                " with a probability over 1%, and a copula needs continuous laws: give a "
                "continuous law, and round it in the model"));
  }

  void to_scores(Index input, double* w, Index count) const {
    const Basis& law = basis_of(marginals_[input]);
    if (std::holds_alternative<Hermite>(marginals_[input])) {
      Matrix both(count, 2);  // Its B_1 is the score.
      law.evaluate(Vector::Map(w, count), both);
      std::copy_n(both.data() + count, count, w);
      return;
    }
    const detail::NormalScores scores(law);
    for (Index i = 0; i < count; ++i)
      require(scores.holds(w[i]), "input ", input, " is outside its law's support at ", w[i]);
    scores.invert(law, w, count);
  }

  std::vector<AnyBasis> bases_;
  /// From y to w. The standard normal law leaves an input as it is, as an empty list leaves all.
  std::vector<AnyBasis> marginals_;
  Vector mean_;
  Matrix factor_;
};

}  // namespace sacpp
