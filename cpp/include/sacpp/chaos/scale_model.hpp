#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sacpp/chaos/setup.hpp"
#include "sacpp/chaos/sparse_fit.hpp"

namespace sacpp {

/// A smooth model of a quantity of one sign, such as a variance or a slope, as a function of w: a
/// few terms in its logarithm, held to the range that was seen. It is 0 if nothing was seen.
class ScaleModel {
 public:
  ScaleModel() = default;

  /// Fits the latest of the values whose `support`, or inverse squared relative error, is positive.
  ScaleModel(const Inputs& inputs, const RowMatrix& w, const Array& importance, const Array& values,
             const Array& support) {
    std::vector<Index> rows;
    const Index most = std::max<Index>(192, 24 * inputs.size());
    for (Index i = values.size() - 1; i >= 0 && length(rows) < most; --i) {
      if (support[i] > 0 && std::isnormal(values[i])) rows.push_back(i);
    }
    if (rows.empty()) return;
    const Array seen = values(rows);
    const Array noise = support(rows).max(1).inverse();
    const Array logs = seen.abs().log() + noise / 2;
    TermValues table(inputs);
    table.move_to(w(rows, Eigen::seqN(0, w.cols())));
    const Array weights = (noise + 0.02).inverse();
    const SparseFit fit(inputs, table, logs, weights, importance(rows), {},
                        {std::min<Index>(4 + 3 * inputs.size(), 60), 6});
    series_ = {fit.terms(), fit.coefficients()};
    low_ = logs.minCoeff();
    high_ = logs.maxCoeff();
    sign_ = seen.sign().sum() < 0 ? -1 : 1;
    const auto spare = static_cast<double>(length(rows) - length(series_.terms));
    if (spare < 4 || (sign_ * seen < 0).any()) return;
    const double square = (weights * fit.residuals().square()).sum() / spare / weights.mean();
    scatter_ = std::max(square - (weights * noise).sum() / weights.sum(), 0.0);
  }

  /// The variance of the logarithm around the model; large if it cannot be relied on.
  double scatter() const { return scatter_; }

  Array at(TermValues& values) const {
    if (series_.terms.empty()) return Array::Zero(values.rows());
    return sign_ * series_.at(values).array().max(low_).min(high_).exp();
  }

  bool fits(const Inputs& inputs) const {
    return series_.terms.empty() ||
           (are_valid(series_.terms, inputs) && series_.coefficients.cols() == 1);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("series", series_)("low", low_)("high", high_)("sign", sign_)("scatter", scatter_);
  }

 private:
  Series series_;
  double low_ = 0;
  double high_ = 0;
  double sign_ = 1;
  double scatter_ = 1e3;
};

}  // namespace sacpp
