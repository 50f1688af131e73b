#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/data/source.hpp"
#include "sacpp/detail/linalg/design.hpp"

namespace sacpp {

/// The least and greatest value of each column, and the rows' total weight.
struct Extent {
  Array low;
  Array high;
  double weight = 0;

  explicit Extent(Index columns)
      : low(Array::Constant(columns, infinity)), high(Array::Constant(columns, -infinity)) {}

  void add(const Block& block) {
    low = low.min(block.values.colwise().minCoeff().transpose().array());
    high = high.max(block.values.colwise().maxCoeff().transpose().array());
    weight += block.total_weight();
  }

  void merge(const Extent& other) {
    low = low.min(other.low);
    high = high.max(other.high);
    weight += other.weight;
  }
};

/// z' = stretch * z + shift, for each column.
struct FrameChange {
  Array stretch;
  Array shift;
};

/// Working units for raw columns: z = (x - centre) * scale, at most 2 in size for the rows that set
/// them. Sums of squares then neither overflow, underflow nor cancel, whatever the raw units. The
/// centre is a data value and the scale a power of two, so ties and constant columns stay exact.
class Frame {
 public:
  Frame() = default;

  /// Centres on the medians of `typical` rows, or on 0.
  Frame(const Extent& extent, const Block& typical, bool centred)
      : centre_(Array::Zero(typical.cols())), scale_(Array::Constant(typical.cols(), infinity)) {
    const Index count = std::min<Index>(typical.rows(), 63);
    Array values(count);
    for (Index j = 0; centred && j < columns(); ++j) {
      for (Index i = 0; i < count; ++i) values[i] = typical.values(i * typical.rows() / count, j);
      std::nth_element(values.begin(), values.begin() + count / 2, values.end());
      centre_[j] = values[count / 2];
    }
    cover(extent);
  }

  Frame(const Block& rows, bool centred) : Frame(extent_of(rows), rows, centred) {}

  Index columns() const { return scale_.size(); }
  const Array& centre() const { return centre_; }
  const Array& scale() const { return scale_; }

  /// Whether sums of z^2 over this much weight are small enough for fourth moments to be safe.
  template <class Squares>
  static bool holds(const Squares& squares, double weight) {
    return (squares.array() <= 1e60 * weight).all();
  }

  /// This frame, with its scales lowered until it holds these rows too.
  Frame widened(const Block& rows) const {
    Frame wider = *this;
    wider.cover(extent_of(rows));
    return wider;
  }

  /// The same for the rows that set another frame.
  Frame widened(const Frame& other) const {
    Extent centres(0);
    centres.low = centres.high = other.centre_;
    Frame wider = *this;
    wider.cover(centres);
    wider.scale_ = wider.scale_.min(other.scale_);
    return wider;
  }

  /// Gives every column one scale, so that distances keep their meaning.
  void make_isotropic() { scale_.setConstant(scale_.minCoeff()); }

  void leave_raw(Index column) {
    centre_[column] = 0;
    scale_[column] = 1;
  }

  /// Makes `design` a view of the rows in working units, after a column of ones if `intercept`.
  void view(const Block& rows, bool intercept, Design& design) const {
    const Index lead = intercept ? 1 : 0;
    design.reset(rows.rows(), lead + columns());
    if (intercept) design[0] = {rows.values.data(), 0, 1};
    for (Index j = 0; j < columns(); ++j) {
      design[lead + j] = {rows.values.col(j).data(), scale_[j], -centre_[j] * scale_[j]};
    }
  }

  Array to_raw(const Array& z) const { return (z + centre_ * scale_) / scale_; }

  FrameChange change_to(const Frame& other) const {
    return {other.scale_ / scale_, centre_ * other.scale_ - other.centre_ * other.scale_};
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("centre", centre_)("scale", scale_);
    archive.expect(centre_.size() == scale_.size() && all_finite(centre_) && all_finite(scale_) &&
                   (scale_ > 0).all());
  }

 private:
  static Extent extent_of(const Block& rows) {
    Extent extent(rows.cols());
    extent.add(rows);
    return extent;
  }

  /// A constant column gets a vast scale, so that its first change shows at once in any unit.
  void cover(const Extent& extent) {
    for (Index j = 0; j < columns(); ++j) {
      const double c = centre_[j];
      const double reach = std::max(extent.high[j] - c, c - extent.low[j]);
      const int exponent = reach > 0 ? -std::min(std::ilogb(reach), 1023)
                           : c != 0  ? 400 - std::ilogb(c)
                                     : 1000;
      scale_[j] = std::min(scale_[j], std::ldexp(1.0, std::clamp(exponent, -1022, 1000)));
    }
  }

  Array centre_;
  Array scale_;
};

}  // namespace sacpp
