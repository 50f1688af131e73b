#pragma once

#include <optional>

#include "sacpp/data/frame.hpp"
#include "sacpp/detail/base/batches.hpp"
#include "sacpp/detail/linalg/gram.hpp"

namespace sacpp {

/// A weighted mean and the sums of squares about it: one a column, or a whole matrix (its lower
/// triangle). Two are joined by the formula of Chan, Golub and LeVeque, which never cancels.
struct CentredSums {
  double weight = 0;
  Vector mean;
  Matrix scatter;

  bool is_diagonal() const { return scatter.cols() == 1; }
  Vector squares() const { return is_diagonal() ? Vector(scatter) : Vector(scatter.diagonal()); }

  void merge(const CentredSums& other) {
    if (other.weight == 0) return;
    const double share = other.weight / (weight + other.weight);
    const auto gap = other.mean - mean;
    if (is_diagonal()) {
      scatter += other.scatter + weight * share * gap.cwiseAbs2();
    } else {
      for (Index j = 0, rest = mean.size(); rest > 0; ++j, --rest) {
        scatter.col(j).tail(rest) +=
            other.scatter.col(j).tail(rest) + weight * share * gap[j] * gap.tail(rest);
      }
    }
    mean += share * gap;
    weight += other.weight;
  }

  /// Follows z -> stretch * z + shift, where the features are z and then perhaps z^2.
  void change(const FrameChange& by) {
    const Index count = by.stretch.size();
    const auto map = [&](auto&& features) {
      if (features.rows() > count) {
        features.bottomRows(count).array().colwise() *= by.stretch.square();
        features.bottomRows(count).array() +=
            features.topRows(count).array().colwise() * (2 * by.stretch * by.shift);
      }
      features.topRows(count).array().colwise() *= by.stretch;
    };
    map(mean);
    mean.head(count).array() += by.shift;
    if (mean.size() > count) mean.tail(count).array() += by.shift.square();
    if (!is_diagonal()) mirror(scatter);
    map(scatter);
    if (!is_diagonal()) scatter.transposeInPlace();
    map(scatter);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("weight", weight)("mean", mean)("scatter", scatter);
  }
};

/// Exact moments of a stream's columns, in a frame that keeps them finite in any unit.
class Moments {
 public:
  enum class Order : std::uint8_t { variances, covariances, fourth };

  struct Digest {
    CentredSums sums;
    Design features;
    Matrix squared;  ///< The columns squared, for fourth moments.
    Vector squares;
  };

  Moments() = default;

  /// With `by_batch` it also keeps the moments of consecutive batches of rows.
  Moments(Index columns, Order order, bool by_batch, bool centred = true)
      : columns_(columns), order_(order), centred_(centred), total_(blank()) {
    if (by_batch) batches_.emplace();
  }

  const Frame& frame() const { return frame_; }
  const CentredSums& total() const { return total_; }
  const std::optional<Batches<CentredSums>>& batches() const { return batches_; }

  /// Without a matrix of sums to repay, wide blocks can be short enough for the cache.
  Index block_rows() const {
    if (order_ != Order::variances) return sacpp::block_rows(columns_);
    return columns_ == 1     ? 2056
           : columns_ > 8192 ? 8
           : columns_ > 64   ? 72
                             : sacpp::block_rows(columns_);
  }

  Index footprint() const { return total_.scatter.size() * (batches_ ? 65 : 1); }

  bool digest(const Block& block, Count /*ahead*/, Digest& out) const {
    if (total_.weight == 0) return false;
    sum(block, out);
    return kernel.are_finite(out.sums.mean.data(), features());
  }

  /// Returns whether digests made before this call are now stale.
  bool absorb(const Block& block, Digest& digest) {
    const bool first = total_.weight == 0;
    const bool outside = first || !holds(digest.sums);
    if (first) frame_ = Frame(block, centred_);
    if (outside) {
      if (!first) move_to(frame_.widened(block));
      sum(block, digest);
    }
    total_.merge(digest.sums);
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
    if (total_.weight == 0) frame_ = other.frame_;
    move_to(frame_.widened(other.frame_));
    other.move_to(frame_);
    total_.merge(other.total_);
    if (batches_ && other.batches_) batches_->merge(*other.batches_);
  }

  bool is_for(Index columns, Order order, bool by_batch) const {
    return columns_ == columns && order_ == order && batches_.has_value() == by_batch;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("columns", columns_)("order", order_)("centred", centred_)("total", total_)(
        "frame", frame_)("batches", batches_);
    archive.expect(columns_ >= 1 && columns_ <= total_.mean.size() && order_ <= Order::fourth);
    archive.expect(total_.weight == 0 || (total_.weight > 0 && frame_.columns() == columns_));
    const auto fits = [&](const CentredSums& sums) {
      return sums.mean.size() == features() && sums.scatter.rows() == features() &&
             sums.scatter.cols() == (order_ == Order::variances ? 1 : features());
    };
    archive.expect(fits(total_));
    if (!batches_) return;
    for (const auto& batch : batches_->all()) archive.expect(fits(batch.summary));
  }

 private:
  Index features() const { return order_ == Order::fourth ? 2 * columns_ : columns_; }

  CentredSums blank() const {
    return {0, Vector::Zero(features()),
            Matrix::Zero(features(), order_ == Order::variances ? 1 : features())};
  }

  bool holds(const CentredSums& sums) const {
    const Index stride = sums.is_diagonal() ? 1 : features() + 1;
    const Eigen::Map<const Vector, 0, Eigen::InnerStride<>> squares(sums.scatter.data(), columns_,
                                                                    Eigen::InnerStride<>(stride));
    return Frame::holds(squares + sums.weight * sums.mean.head(columns_).cwiseAbs2(), sums.weight);
  }

  void sum(const Block& block, Digest& out) const {
    CentredSums& sums = out.sums;
    sums.weight = block.total_weight();
    Design& design = out.features;
    frame_.view(block, false, design);
    if (order_ == Order::fourth) {
      design.reset(block.rows(), features());
      out.squared.resize(block.rows(), columns_);
      for (Index j = 0; j < columns_; ++j) {
        out.squared.col(j) = design.col(j).square();
        design[columns_ + j] = {out.squared.col(j).data()};
      }
    }
    const bool diagonal = order_ == Order::variances;
    sums.mean.setZero(features());
    out.squares.setZero(features());
    add_powers(design, block.weights, sums.mean, out.squares);
    sums.mean /= sums.weight;
    const auto explained = sums.weight * sums.mean.array().square();
    // Squares about the frame's centre serve, unless more than two of their bits would cancel.
    if (diagonal && (explained - 0.75 * out.squares.array()).maxCoeff() <= 0) {
      sums.scatter = out.squares - explained.matrix();
      return;
    }
    for (Index j = 0; j < features(); ++j) design[j].origin = -sums.mean[j];
    if (diagonal) {
      sums.scatter.setZero(features(), 1);
      add_powers(design, block.weights, out.squares, sums.scatter.col(0));
    } else {
      clear_lower(sums.scatter, features());
      add_gram(design, block.weights, sums.scatter);
    }
  }

  /// Adds each column's weighted sum to `first`, and that of its squares to `second`.
  static void add_powers(const Design& design, const double* weights, Vector& first,
                         Eigen::Ref<Vector> second) {
    kernel.add_power_sums(design.left(design.cols()), weights, first.data(), second.data());
  }

  void move_to(const Frame& frame) {
    const FrameChange change = frame_.change_to(frame);
    total_.change(change);
    if (batches_) {
      for (auto& batch : batches_->all()) batch.summary.change(change);
    }
    frame_ = frame;
  }

  Index columns_ = 0;
  Order order_ = Order::variances;
  bool centred_ = true;
  CentredSums total_;
  Frame frame_;
  std::optional<Batches<CentredSums>> batches_;
};

}  // namespace sacpp
