#pragma once

#include <cmath>
#include <optional>

#include "sacpp/detail/linalg/cholesky.hpp"
#include "sacpp/detail/linalg/householder.hpp"
#include "sacpp/detail/objective/coordinate_change.hpp"

namespace sacpp::detail {

inline Array column_squares(const Matrix& matrix) {
  Array squares(matrix.cols());
  for (Index j = 0; j < matrix.cols(); ++j) {
    squares[j] = kernel.dot(matrix.col(j).data(), matrix.col(j).data(), matrix.rows());
  }
  return squares;
}

/// The triangular factor R of a stream's design [1 X y], with the accuracy of a batch QR.
///
/// A Gram update is some three times faster than a QR update but squares the condition number. So
/// blocks go to a Gram matrix only while it stays within a budget set by how well conditioned R is,
/// and by Householder reflections otherwise. The stream's own Gram matrix is R'R plus that one.
class Triangular {
 public:
  struct Digest {
    Design design;
    Matrix gram;
    bool has_gram = false;
  };

  explicit Triangular(Specification spec) : spec_(std::move(spec)) {}

  double weight() const { return weight_; }
  Index footprint() const { return factor_.size() + gram_.size(); }
  Coordinates coordinates() const { return {spec_, standardisation_}; }

  /// Moves the other regressors' centres to 0, as sparse ones have theirs.
  void centre_only(const Indices& dense) {
    Array centre = standardisation_.centre();
    std::fill_n(centre.data(), spec_.features, 0.0);
    for (const Index j : dense) centre[j] = standardisation_.centre()[j];
    if ((centre != standardisation_.centre()).any())
      move_to(standardisation_.about(std::move(centre)));
  }

  /// R, which uses up the summary.
  Matrix factor() && {
    fold();
    return std::move(factor_);
  }

  void digest(const Block& block, Digest& out) const {
    out.has_gram = has_budget();
    if (!out.has_gram) return;
    standardisation_.view(block, spec_.intercept, out.design);
    clear_lower(out.gram, size());
    add_gram(out.design, block.weights, out.gram);
  }

  /// Returns whether digests made before this call are now stale.
  bool absorb(const Block& block, Digest& digest) {
    const double before = weight_;
    const bool had_budget = has_budget();
    if (digest.has_gram && !affords(digest.gram)) set_budget();
    if (digest.has_gram && affords(digest.gram)) {
      add_lower(digest.gram, gram_);
      weight_ += block.total_weight();
      return false;
    }
    if (weight_ == 0) start(Standardisation(block, spec_.intercept));
    Design design;
    standardisation_.view(block, spec_.intercept, design);
    Array squares = Array::Zero(size());
    kernel.add_powers(design.left(size()), nullptr, 2, squares.data());
    const bool outside =
        !(squares.maxCoeff<Eigen::PropagateNaN>() <= Standardisation::largest_square);
    if (outside) {
      move_to(standardisation_.widened(block));
      standardisation_.view(block, spec_.intercept, design);
    }
    absorb_design(factor_, design, block.weights);
    weight_ += block.total_weight();
    if (had_budget || outside || epoch(weight_) > epoch(before)) set_budget();
    return outside || had_budget != has_budget();
  }

  void add(const Block& rows) {
    if (rows.rows() == 0) return;
    Digest work;
    digest(rows, work);
    absorb(rows, work);
  }

  void merge(Triangular other) {
    if (other.weight_ == 0) return;
    if (weight_ == 0) start(other.standardisation_);
    move_to(standardisation_.widened(other.standardisation_));
    other.move_to(standardisation_);
    absorb_rows(factor_, other.factor_);
    weight_ += other.weight_;
    set_budget();
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("weight", weight_)("standardisation", standardisation_);
    archive("factor", factor_)("gram", gram_);
    const Index side = weight_ > 0 ? size() : 0;
    archive.expect(weight_ >= 0 && factor_.rows() == side && factor_.cols() == side);
    archive.expect(weight_ == 0 || standardisation_.columns() == spec_.columns());
    archive.expect(gram_.size() == 0 || (gram_.rows() == side && gram_.cols() == side));
    if (archive.loading() && gram_.size() > 0) budget_ = budget();
  }

 private:
  Index size() const { return spec_.width() + 1; }
  bool has_budget() const { return gram_.size() > 0; }

  /// An ill-conditioned R is looked at again each time that the weight grows by a quarter.
  static double epoch(double weight) {
    constexpr double growth = 1.25;
    return std::floor(std::log(weight) / std::log(growth));
  }

  void start(Standardisation standardisation) {
    standardisation_ = std::move(standardisation);
    factor_.setZero(size(), size());
  }

  bool affords(const Matrix& more) const {
    bool within = has_budget();
    for (Index j = 0; within && j < size(); ++j) within = gram_(j, j) + more(j, j) <= budget_[j];
    return within;
  }

  /// Moves the Gram matrix into R, which leaves no budget.
  void fold() {
    bool any = false;
    for (Index j = 0; j < gram_.rows(); ++j) any = any || gram_(j, j) != 0;
    if (any) {
      add_gram(Design(factor_), nullptr, gram_);
      const Cholesky whole(gram_);
      factor_ = whole.lower().transpose();
      for (const Index j : marked(whole.dropped())) factor_(j, j) = 0;
    }
    gram_.resize(0, 0);
  }

  /// The most that the Gram matrix's diagonal may reach. Its rounding is then at most `lost`
  /// epsilon of the least eigenvalue of the scaled R'R, which is above 1 / (the sum of the variance
  /// inflation factors). It is 0 if the matrix could not even grow by half.
  Array budget() const {
    constexpr double lost = 1e5;
    constexpr double most_inflation = 2 * lost;
    const Array squares = column_squares(factor_);
    Matrix upper = factor_;
    double inflation = 0;
    for (Index j = 0; j < size(); ++j) {
      if (squares[j] == 0) upper(j, j) = 1;
      inflation += squares[j] / (upper(j, j) * upper(j, j));
    }
    // The pivots alone often show that there is no budget, which spares the inverse.
    if (inflation < most_inflation) {
      inflation = kernel.dot(column_squares(upper_inverse(upper).transpose()).data(),
                             squares.data(), size());
    }
    return squares * (inflation < most_inflation ? lost / std::max(inflation, 1.0) : 0);
  }

  void set_budget() {
    fold();
    budget_ = budget();
    if (budget_.maxCoeff() > 0) gram_.setZero(size(), size());
  }

  /// Each column z_j becomes stretch_j z_j + shift_j times the column of ones.
  void move_to(const Standardisation& standardisation) {
    fold();
    const Restandardisation by = standardisation_.change_to(standardisation);
    const Index lead = Index{spec_.intercept};
    for (Index j = 0; j < spec_.columns(); ++j) {
      factor_.col(lead + j) *= by.stretch[j];
      if (spec_.intercept) factor_(0, lead + j) += by.shift[j] * factor_(0, 0);
    }
    standardisation_ = standardisation;
  }

  Specification spec_;
  double weight_ = 0;
  Standardisation standardisation_;
  Matrix factor_;
  /// The lower triangle, of the rows not yet in R; empty while R is ill-conditioned.
  Matrix gram_;
  Array budget_;
};

}  // namespace sacpp::detail
