#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/detail/base/indices.hpp"
#include "sacpp/detail/roots/sample_mean.hpp"
#include "sacpp/roots/field.hpp"

namespace sacpp::detail {

/// Groups of draws, on each of which H can be evaluated at any theta with common random numbers.
/// `find_root` has one group, and the learner one for each value of w.
class CommonSample {
 public:
  explicit CommonSample(const Shape& shape) : shape_(shape) {}
  virtual ~CommonSample() = default;

  const Shape& shape() const { return shape_; }

  /// The rows of H that a group gives.
  virtual Index rows(Index group) const = 0;

  /// Sets `h` to the rows of H of each of `groups`, at the matching column of theta, stacked. A
  /// group's chains go on from its last call that was marked `central`.
  virtual void evaluate(const Indices& groups, const Matrix& theta, bool central, Matrix& h) = 0;

  /// Whether the rows are steps of chains, so that they are dependent and each call costs draws.
  virtual bool is_serial() const { return false; }

  /// A group's stored draws, if its rows are draws.
  virtual const double* draws(Index /*group*/) const { return nullptr; }

  /// Of a column of H that a group gave, with an error that allows for serial dependence.
  virtual SampleMean mean_of(const double* column, Index group) const {
    SampleMean found = sample_mean(column, rows(group));
    if (is_serial()) {
      found.std_error *= std::sqrt(serial_inflation(column, rows(group)));
      found.influence = 0;
    }
    return found;
  }

 private:
  Shape shape_;
};

/// Draws that are kept in memory.
class StoredSample final : public CommonSample {
 public:
  StoredSample(const Field& field, const Shape& shape, Runs groups)
      : CommonSample(shape), field_(field), groups_(std::move(groups)) {}

  /// One group, with no w.
  StoredSample(const Field& field, const Shape& shape, const double* x, Index rows)
      : StoredSample(field, shape, {{nullptr, nullptr, x, rows}}) {}

  Index rows(Index group) const override { return groups_[group].rows; }
  const double* draws(Index group) const override { return groups_[group].x; }

  void evaluate(const Indices& groups, const Matrix& theta, bool /*central*/, Matrix& h) override {
    poll_interrupt();
    Runs runs(groups.size());
    Index total = 0;
    for (Index k = 0; k < theta.cols(); ++k) {
      runs[k] = groups_[groups[k]];
      runs[k].theta = &theta(0, k);
      total += runs[k].rows;
    }
    h.resize(total, shape().theta);
    field_.evaluate(shape(), runs, h);
  }

 private:
  const Field& field_;
  Runs groups_;
};

}  // namespace sacpp::detail
