#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/data/block.hpp"
#include "sacpp/detail/linalg/gram.hpp"

namespace sacpp::detail {

/// The least and greatest value of each column, and the rows' total weight.
struct Extent {
  Array low;
  Array high;
  double weight = 0;

  explicit Extent(Index columns = 0)
      : low(Array::Constant(columns, infinity)), high(Array::Constant(columns, -infinity)) {}

  /// Of so many columns. The block's dense ones are the last, and any others are its sparse ones.
  Extent(const Block& block, Index columns) : Extent(columns) {
    const Index sparse = columns - block.cols();
    low.head(sparse) = high.head(sparse) = 0;
    for (Index k = 0, count = sparse > 0 ? block.sparse.entries(block.rows()) : 0; k < count; ++k) {
      const Index e = block.sparse.starts[0] + k;
      const Index j = block.sparse.columns[e];
      low[j] = std::min(low[j], block.sparse.values[e]);
      high[j] = std::max(high[j], block.sparse.values[e]);
    }
    add(block);
  }

  /// The block's dense columns are the last ones.

  void add(const Block& block) {
    const Index first = low.size() - block.cols();
    kernel.widen_ranges(strided(block.values), low.data() + first, high.data() + first);
    weight += block.total_weight();
  }

  void merge(const Extent& other) {
    low = low.min(other.low);
    high = high.max(other.high);
    weight += other.weight;
  }
};

/// z' = stretch * z + shift, for each column.
struct Restandardisation {
  Array stretch;
  Array shift;
};

/// Working units for raw columns: z = (x - centre) * scale, at most 2 in size for the rows that set
/// them. Sums of squares then neither overflow, underflow nor cancel, whatever the raw units. The
/// centre is a data value and the scale a power of two, so ties and constant columns stay exact.
class Standardisation {
 public:
  /// How many rows give a centre. Any value within the bulk of the column will do.
  static constexpr Index typical_rows = 63;

  /// The most that z^2 may be on average, so that sums of fourth powers stay finite.
  static constexpr double largest_square = 1e60;

  /// The raw units themselves.
  explicit Standardisation(Index columns = 0)
      : centre_(Array::Zero(columns)), scale_(Array::Ones(columns)) {}

  Standardisation(const Extent& extent, Array centre)
      : centre_(std::move(centre)), scale_(Array::Constant(centre_.size(), infinity)) {
    cover(extent);
  }

  /// The median of each column over a few of these rows, or 0 if they are not to be `centred`.
  static Array centres(const Block& typical, bool centred) {
    const Index count = std::min(typical.rows(), typical_rows);
    Array values(count);
    Array centre = Array::Zero(typical.cols());
    for (Index j = 0; centred && j < centre.size(); ++j) {
      for (Index i = 0; i < count; ++i) values[i] = typical.values(i * typical.rows() / count, j);
      std::nth_element(values.data(), values.data() + count / 2, values.data() + count);
      centre[j] = values[count / 2];
    }
    return centre;
  }

  /// Any `sparse` columns come first, and are not centred.
  Standardisation(const Block& rows, bool centred, Index sparse = 0)
      : Standardisation(sparse + rows.cols()) {
    centre_.tail(rows.cols()) = centres(rows, centred);
    scale_.setConstant(infinity);
    cover(Extent(rows, columns()));
  }

  Index columns() const { return scale_.size(); }
  const Array& centre() const { return centre_; }
  const Array& scale() const { return scale_; }

  /// This, with its scales lowered until it holds these rows too.
  Standardisation widened(const Block& rows) const {
    Standardisation wider = *this;
    wider.cover(Extent(rows, columns()));
    return wider;
  }

  /// The same for the rows that set another.
  Standardisation widened(const Standardisation& other) const {
    Extent centres;
    centres.low = centres.high = other.centre_;
    Standardisation wider = *this;
    wider.cover(centres);
    wider.scale_ = wider.scale_.min(other.scale_);
    return wider;
  }

  /// This, with its column j at `places[j]` among those of `other`. A column that it lacks was 0.
  Standardisation placed_in(const Standardisation& other, const Indices& places) const {
    Standardisation wider = other;
    wider.centre_.setZero();
    for (Index j = 0; j < columns(); ++j) {
      wider.centre_[places[j]] = centre_[j];
      wider.scale_[places[j]] = scale_[j];
    }
    return wider;
  }

  /// The same scales about other centres, which are within the columns' ranges.
  Standardisation about(Array centre) const {
    Standardisation moved = *this;
    moved.centre_ = std::move(centre);
    return moved;
  }

  /// Gives every column one scale, so that distances keep their meaning.
  void make_isotropic() { scale_.setConstant(scale_.minCoeff()); }

  void leave_unscaled(Index column) { scale_[column] = 1; }

  void leave_raw(Index column) {
    centre_[column] = 0;
    scale_[column] = 1;
  }

  /// Makes `design` a view of the dense columns, which are the last, in working units, after a
  /// column of ones if `intercept`.
  void view(const Block& rows, bool intercept, Design& design) const {
    const Index lead = intercept ? 1 : 0;
    const Index first = columns() - rows.cols();
    design.reset(rows.rows(), lead + rows.cols());
    if (intercept) design[0] = {rows.values.data(), 0, 1};
    for (Index j = 0; j < rows.cols(); ++j)
      design[lead + j] = column(first + j, rows.col(j).data());
  }

  /// These raw values of column j, in working units.
  Column column(Index j, const double* raw) const {
    return {raw, scale_[j], -centre_[j] * scale_[j]};
  }

  Array to_raw(const Array& z) const { return (z + centre_ * scale_) / scale_; }

  Restandardisation change_to(const Standardisation& other) const {
    return {other.scale_ / scale_, centre_ * other.scale_ - other.centre_ * other.scale_};
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("centre", centre_)("scale", scale_);
    archive.expect(centre_.size() == scale_.size());
    for (Index j = 0; j < columns(); ++j) {
      archive.expect(std::isfinite(centre_[j]) && scale_[j] > 0 && scale_[j] < infinity);
    }
  }

 private:
  /// A constant column gets a vast scale, so that its first change passes `largest_square` in any
  /// unit, while centre * scale stays finite.
  void cover(const Extent& extent) {
    constexpr int vast = 400;
    constexpr int vastest = 1000;
    for (Index j = 0; j < columns(); ++j) {
      const double c = centre_[j];
      const double range = std::max(extent.high[j] - c, c - extent.low[j]);
      if (range * scale_[j] < 2 && scale_[j] < infinity) continue;
      const int exponent = range > 0 ? -std::min(std::ilogb(range), 1022)
                           : c != 0  ? vast - std::ilogb(c)
                                     : vastest;
      scale_[j] = std::min(scale_[j], std::ldexp(1.0, std::min(exponent, vastest)));
    }
  }

  Array centre_;
  Array scale_;
};

}  // namespace sacpp::detail
