#pragma once

#include <algorithm>
#include <array>

#include "sacpp/core/types.hpp"

namespace sacpp::detail {

/// What inner samples show at design points: a row a point, and a column an entry of theta.
struct PointValues {
  // Means over a point's inner samples.
  Matrix value;     ///< The Newton value.
  Matrix variance;  ///< Of one sample's value. Quasi-random draws count as independent.
  /// The same from the halves of a sample: rough, but right for quasi-random draws and chains. At a
  /// pooled point it is from the spread of the draws, and `variance` is a model.
  Matrix half_variance;
  Matrix margin;       ///< `bound_margins` under a box, held within `clear_margin` of 0.
  Matrix sensitivity;  ///< Under a ball, d value / d lambda: see bounds_fit.hpp.
  // Of its last inner sample that measured them.
  Matrix slope;       ///< The diagonal of the slope.
  Matrix slope_size;  ///< Its effective size; 0 if it is not to be used.

  Index rows() const { return value.rows(); }
  Index entries() const { return value.cols(); }

  void reset(Index rows, Index entries) {
    for (const auto table : tables) (this->*table).setZero(rows, entries);
  }

  void copy_row(const PointValues& source, Index from, Index to) {
    for (const auto table : tables) {
      for (Index j = 0; j < entries(); ++j) (this->*table)(to, j) = (source.*table)(from, j);
    }
  }

  void copy_entry(const PointValues& source, Index from, Index to) {
    for (const auto table : tables)
      std::copy_n(&(source.*table)(0, from), rows(), &(this->*table)(0, to));
  }

  /// Takes the one row of `sample` into the means of a row, with a share of the weight.
  void average_in(const PointValues& sample, Index row, double share) {
    for (std::size_t k = 0; k < averaged; ++k) {
      Matrix& table = this->*tables[k];
      for (Index j = 0; j < entries(); ++j)
        table(row, j) += share * ((sample.*tables[k])(0, j) - table(row, j));
    }
  }

  bool has_size(Index rows, Index entries) const {
    return std::all_of(tables.begin(), tables.end(), [&](auto table) {
      return (this->*table).rows() == rows && (this->*table).cols() == entries;
    });
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("value", value)("variance", variance)("half_variance", half_variance)("margin", margin);
    archive("sensitivity", sensitivity)("slope", slope)("slope_size", slope_size);
  }

 private:
  static constexpr std::size_t averaged = 5;
  static constexpr std::array<Matrix PointValues::*, 7> tables{
      &PointValues::value,     &PointValues::variance,    &PointValues::half_variance,
      &PointValues::margin,    &PointValues::sensitivity, &PointValues::slope,
      &PointValues::slope_size};
};

}  // namespace sacpp::detail
