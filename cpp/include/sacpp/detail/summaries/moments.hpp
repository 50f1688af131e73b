#pragma once

#include <optional>

#include "sacpp/detail/base/batches.hpp"
#include "sacpp/detail/data/standardisation.hpp"
#include "sacpp/detail/data/weights.hpp"
#include "sacpp/detail/stats/pooling.hpp"

namespace sacpp::detail {

/// A weighted mean and the sums of squares about it: one a column, or a whole matrix of products
/// (its lower triangle).
struct CentredSums {
  double weight = 0;
  Vector mean;
  Matrix scatter;

  bool is_diagonal() const { return scatter.cols() == 1; }
  double squares(Index j) const { return scatter(j, is_diagonal() ? 0 : j); }

  void merge(const CentredSums& other) {
    if (other.weight == 0) return;
    const Pooling pooling(weight, other.weight);
    const Array gap = other.mean - mean;
    const Index size = mean.size();
    if (is_diagonal()) {
      Array::Map(scatter.data(), size) +=
          Array::Map(other.scatter.data(), size) + pooling.between(gap, gap);
    } else {
      add_lower(other.scatter, scatter);
      for (Index j = 0; j < size; ++j) {
        kernel.add_scaled(pooling.between(gap[j], 1.0), &gap[j], &scatter(j, j), size - j);
      }
    }
    kernel.add_scaled(pooling.mean_shift(1.0), gap.data(), mean.data(), size);
    weight += other.weight;
  }

  /// Follows z -> stretch * z + shift, where the features are z and then perhaps z^2.
  void change(const Restandardisation& by) {
    const Index count = by.stretch.size();
    const bool squared = mean.size() > count;
    const auto map_columns = [&](double* features, Index total) {
      for (double* f = features; f < features + total; f += mean.size()) {
        for (Index j = 0; j < count; ++j) {
          const double a = by.stretch[j];
          if (squared) f[count + j] = a * a * f[count + j] + 2 * a * by.shift[j] * f[j];
          f[j] *= a;
        }
      }
    };
    map_columns(mean.data(), mean.size());
    for (Index j = 0; j < count; ++j) {
      mean[j] += by.shift[j];
      if (squared) mean[count + j] += by.shift[j] * by.shift[j];
    }
    if (!is_diagonal()) mirror(scatter);
    map_columns(scatter.data(), scatter.size());
    if (!is_diagonal()) scatter = Matrix(scatter.transpose());
    map_columns(scatter.data(), scatter.size());
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("weight", weight)("mean", mean)("scatter", scatter);
  }
};

/// Exact moments of a stream's columns, standardised so that they stay finite in any unit.
class Moments {
 public:
  enum class Order : std::uint8_t { variances, covariances, fourth };

  struct Digest {
    CentredSums sums;
    CentredSums under_squares;
    WeightSums weights;
    Design features;
    Matrix squared;  ///< The columns squared, for fourth moments.
  };

  /// With `by_batch` it also keeps the moments of consecutive batches of rows. For variances alone,
  /// the first columns may be those of the blocks' sparse part.
  Moments(Index columns, Order order, bool by_batch, bool centred = true)
      : columns_(columns), order_(order), centred_(centred) {
    if (by_batch) batches_.emplace();
  }

  const Standardisation& standardisation() const { return standardisation_; }
  const CentredSums& total() const { return total_; }
  WeightSums weights(WeightType type) const { return weights_.read_as(type, total_.weight); }

  /// The same sums under the squares of the weights, if `keep_squared_weights` was called.
  const CentredSums& under_squares() const { return under_squares_ ? *under_squares_ : total_; }
  void keep_squared_weights() { keeps_squares_ = true; }
  const std::optional<Batches<CentredSums>>& batches() const { return batches_; }

  /// Without a matrix of sums to repay, wide blocks can be short enough for the cache.
  Index block_rows() const {
    if (order_ != Order::variances) return detail::block_rows(columns_);
    return columns_ == 1     ? 2056
           : columns_ > 8192 ? 8
           : columns_ > 64   ? 72
                             : detail::block_rows(columns_);
  }

  Index footprint() const {
    return total_.scatter.size() * (1 + (batches_ ? Index(batches_->all().size()) : 0));
  }

  bool digest(const Block& block, Count /*ahead*/, Digest& out) const {
    if (total_.weight == 0) return false;
    sum_whole(block, out);
    return kernel.are_finite(out.sums.mean.data(), features());
  }

  /// Returns whether digests made before this call are now stale.
  bool absorb(const Block& block, Digest& digest) {
    const bool first = total_.weight == 0;
    const bool outside = first || !holds(digest.sums);
    if (first) start(Standardisation(block, centred_, columns_ - block.cols()));
    if (outside) {
      if (!first) move_to(standardisation_.widened(block));
      sum_whole(block, digest);
    }
    add_under_squares(has_squares(block) ? &digest.under_squares : nullptr, digest.sums);
    total_.merge(digest.sums);
    weights_.merge(digest.weights);
    if (batches_) {
      batches_->extend(
          block.rows(), [&] { return blank(); },
          [&](CentredSums& batch, Index start, Index count) {
            if (count < block.rows()) sum(block.part(start, count), digest);
            batch.merge(digest.sums);
          });
    }
    return outside;
  }

  void add(const Block& block) {
    if (block.rows() == 0) return;
    Digest work;
    digest(block, 0, work);
    absorb(block, work);
  }

  void merge(Moments other) {
    if (other.total_.weight == 0) return;
    if (total_.weight == 0) start(other.standardisation_);
    move_to(standardisation_.widened(other.standardisation_));
    other.move_to(standardisation_);
    add_under_squares(other.under_squares_ ? &*other.under_squares_ : nullptr, other.total_);
    total_.merge(other.total_);
    weights_.merge(other.weights_);
    if (batches_ && other.batches_) batches_->merge(*other.batches_);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    const bool by_batch = batches_.has_value();
    archive("standardisation", standardisation_)("total", total_)("batches", batches_);
    archive.added("weights", weights_).added("under_squared_weights", under_squares_);
    const auto fits = [&](const CentredSums& sums) {
      return sums.mean.size() == features() && sums.scatter.rows() == features() &&
             sums.scatter.cols() == (order_ == Order::variances ? 1 : features());
    };
    archive.expect(total_.weight == 0 ||
                   (total_.weight > 0 && standardisation_.columns() == columns_ && fits(total_)));
    archive.expect(!under_squares_ || (total_.weight > 0 && fits(*under_squares_)));
    archive.expect(batches_.has_value() == by_batch);
    if (!batches_) return;
    archive.expect((total_.weight == 0) == batches_->all().empty());
    for (const auto& batch : batches_->all()) archive.expect(fits(batch.summary));
  }

 private:
  Index features() const { return order_ == Order::fourth ? 2 * columns_ : columns_; }

  CentredSums blank() const {
    return {0, Vector::Zero(features()),
            Matrix::Zero(features(), order_ == Order::variances ? 1 : features())};
  }

  void start(Standardisation standardisation) {
    total_ = blank();
    standardisation_ = std::move(standardisation);
  }

  bool holds(const CentredSums& sums) const {
    bool within = true;
    for (Index j = 0; j < columns_; ++j) {
      within &= sums.squares(j) + sums.weight * sums.mean[j] * sums.mean[j] <=
                Standardisation::largest_square * sums.weight;
    }
    return within;
  }

  bool has_squares(const Block& block) const { return keeps_squares_ && block.weights != nullptr; }

  /// Before `total_` takes `sums`. Until there are weights, the two are the same.
  void add_under_squares(const CentredSums* under_squares, const CentredSums& sums) {
    if (under_squares != nullptr && !under_squares_) under_squares_ = total_;
    if (under_squares_) under_squares_->merge(under_squares != nullptr ? *under_squares : sums);
  }

  void sum_whole(const Block& block, Digest& out) const {
    out.weights = WeightSums::of(block, WeightType::sampling);
    if (has_squares(block)) {
      Array room;
      Block squared = block;
      squared.weights = variance_weights(block, WeightType::sampling, room);
      sum(squared, out);
      std::swap(out.sums, out.under_squares);
    }
    sum(block, out);
  }

  /// Two passes: the mean, and then the products about it.
  void sum(const Block& block, Digest& out) const {
    CentredSums& sums = out.sums;
    sums.weight = block.total_weight();
    Design& design = out.features;
    standardisation_.view(block, false, design);
    if (order_ == Order::fourth) {
      design.reset(block.rows(), features());
      out.squared.resize(block.rows(), columns_);
      for (Index j = 0; j < columns_; ++j) {
        Array::Map(&out.squared(0, j), block.rows()) = design.col(j).square();
        design[columns_ + j] = {&out.squared(0, j)};
      }
    }
    const Index sparse = columns_ - block.cols();
    const Columns dense = design.left(features() - sparse);
    sums.mean.setZero(features());
    kernel.add_powers(dense, block.weights, 1, sums.mean.data() + sparse);
    for_each_entry(block, [&](Index j, double z, double weight) { sums.mean[j] += weight * z; });
    sums.mean /= sums.weight;
    for (Index j = 0; j < dense.cols; ++j) design[j].origin = -sums.mean[sparse + j];
    if (order_ == Order::variances) {
      sums.scatter.setZero(features(), 1);
      kernel.add_powers(dense, block.weights, 2, sums.scatter.data() + sparse);
      if (sparse > 0) add_sparse_squares(block, sums);
    } else {
      clear_lower(sums.scatter, features());
      add_gram(design, block.weights, sums.scatter);
    }
  }

  /// Calls `visit(column, standardised value, weight)` for the block's sparse part.
  template <class Visit>
  void for_each_entry(const Block& block, const Visit& visit) const {
    const SparseRows& rows = block.sparse;
    const double* const scales = standardisation_.scale().data();
    for (Index i = 0; rows && i < block.rows(); ++i) {
      for (int e = rows.starts[i]; e < rows.starts[i + 1]; ++e)
        visit(rows.columns[e], rows.values[e] * scales[rows.columns[e]], block.weight(i));
    }
  }

  /// A column's zeros have the weight that its entries lack. Both weights are summed in one order,
  /// so that is exactly 0 for a column without zeros.
  void add_sparse_squares(const Block& block, CentredSums& sums) const {
    Array present = Array::Zero(columns_ - block.cols());
    for_each_entry(block, [&](Index j, double z, double weight) {
      sums.scatter(j, 0) += weight * (z - sums.mean[j]) * (z - sums.mean[j]);
      present[j] += weight;
    });
    double total = 0;
    for (Index i = 0; i < block.rows(); ++i) total += block.weight(i);
    Array::Map(sums.scatter.data(), present.size()) +=
        (total - present) * Array::Map(sums.mean.data(), present.size()).square();
  }

  void move_to(const Standardisation& standardisation) {
    const Restandardisation change = standardisation_.change_to(standardisation);
    total_.change(change);
    if (under_squares_) under_squares_->change(change);
    if (batches_) {
      for (auto& batch : batches_->all()) batch.summary.change(change);
    }
    standardisation_ = standardisation;
  }

  Index columns_;
  Order order_;
  bool centred_;
  bool keeps_squares_ = false;
  Standardisation standardisation_;
  CentredSums total_;  ///< Empty before the first rows.
  WeightSums weights_;
  std::optional<CentredSums> under_squares_;
  std::optional<Batches<CentredSums>> batches_;
};

}  // namespace sacpp::detail
