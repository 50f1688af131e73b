#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <limits>

namespace sacpp {

using Index = Eigen::Index;
using Count = std::int64_t;  ///< Rows or draws of a whole stream, which may pass 2^32.
using Vector = Eigen::VectorXd;
using Array = Eigen::ArrayXd;
using Matrix = Eigen::MatrixXd;
using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using VectorView = Eigen::Ref<const Vector>;
using MatrixView = Eigen::Ref<const Matrix>;
using RowView = Eigen::Ref<const RowMatrix>;

/// A stored count of rows is below this, so that it is exact as a double and sums do not overflow.
inline constexpr Count most_rows = Count{1} << 53;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double undefined = std::numeric_limits<double>::quiet_NaN();
inline constexpr double epsilon = std::numeric_limits<double>::epsilon();
inline constexpr double pi = 3.141592653589793238462643383279502884;

/// Whether no entry is NaN or infinite. Unlike Eigen's allFinite, this vectorises in every version.
template <class Values>
bool all_finite(const Eigen::DenseBase<Values>& values) {
  return (values.derived().array() * 0.0).sum() == 0.0;
}

}  // namespace sacpp
