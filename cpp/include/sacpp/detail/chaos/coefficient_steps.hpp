#pragma once

#include <algorithm>
#include <cmath>

#include "sacpp/detail/roots/boundary.hpp"
#include "sacpp/detail/roots/recursion.hpp"

namespace sacpp::detail {

/// The recursion on the coefficients u_k of theta(w) = sum_k u_k B_k(w), which lie term after term.
/// A draw (x, w) adds weight * H(theta(w), x, w) B_k(w) to the batch of u_k. A box clips the theta
/// that H is given.
class CoefficientSteps {
 public:
  /// Consecutive draws.
  struct Block {
    const double* x;
    const double* w;
    const Matrix& terms;    ///< B_k(w), a column a draw.
    const Matrix& weights;  ///< A row a draw and a column a row of H, or empty if all are 1.
  };

  CoefficientSteps(const Field& field, const Shape& shape, const Bounds& box, Recursion& recursion)
      : field_(field), shape_(shape), box_(box), recursion_(recursion) {}

  void take(const Block& block) {
    const Index draws = block.terms.cols();
    for (Index first = 0; first < draws;) {
      const bool scalar = shape_.theta == 1 && shape_.controls == 0 && recursion_.batch_size() == 1;
      first = scalar ? take_singly(block, first)
                     : take_batch(block, first, recursion_.room(draws - first));
    }
    recursion_.solver().require_finite();
  }

 private:
  /// Some draws of one batch. Returns their end.
  Index take_batch(const Block& block, Index first, Index rows) {
    const Index size = shape_.theta;
    const Index terms = block.terms.rows();
    const Vector& coefficients = recursion_.solver().theta();
    thetas_.setZero(size, rows);
    runs_.resize(rows);
    for (Index i = 0; i < rows; ++i) {
      const double* values = &block.terms(0, first + i);
      if (size == 1) thetas_(0, i) = kernel.dot(coefficients.data(), values, terms);
      for (Index k = 0; size > 1 && k < terms; ++k) {
        for (Index j = 0; j < size; ++j) thetas_(j, i) += coefficients[k * size + j] * values[k];
      }
      if (is_bounded(box_)) project(box_, thetas_.col(i));
      runs_[i] = {&thetas_(0, i), block.w + (first + i) * shape_.w,
                  block.x + (first + i) * shape_.stride(), 1};
    }
    h_.resize(rows, size);
    recursion_.evaluate(field_, shape_, runs_, h_);
    double* sum = recursion_.batch_sum().data();
    for (Index i = 0; i < rows; ++i) {
      const double* values = &block.terms(0, first + i);
      for (Index j = 0; j < size; ++j) {
        const double h = h_(i, j) * (block.weights.size() > 0 ? block.weights(first + i, j) : 1);
        if (size == 1) kernel.add_scaled(h, values, sum, terms);
        for (Index k = 0; size > 1 && k < terms; ++k) sum[k * size + j] += h * values[k];
      }
    }
    recursion_.count(rows);
    return first + rows;
  }

  /// The same for a scalar theta while each batch is one draw, at twice the speed. Returns the end.
  Index take_singly(const Block& block, Index first) {
    const Index terms = block.terms.rows();
    const Count step = recursion_.position().step;
    const auto end = static_cast<Index>(
        std::min<Count>(block.terms.cols(), first + next_change(recursion_.batch(), step) - step));
    const Vector& coefficients = recursion_.solver().theta();
    const EntryRange range = entry_range(box_, coefficients, 0);
    double theta = kernel.dot(coefficients.data(), &block.terms(0, first), terms);
    h_.resize(1, 1);
    const Eigen::Ref<Matrix> out = h_;
    runs_.assign(1, {&theta, block.w + first * shape_.w, block.x + first * shape_.x, 1});
    Run& run = runs_[0];
    const double* values = &block.terms(0, first);
    const double* weights = block.weights.size() > 0 ? block.weights.data() : nullptr;
    const double& h = h_(0, 0);
    for (Index i = first; i < end; ++i, run.w += shape_.w, run.x += shape_.x, values += terms) {
      if (theta < range.low || theta > range.high) theta = range.nearest_end(theta);
      field_.evaluate(shape_, runs_, out);
      if (!std::isfinite(h)) recursion_.fail(&theta, 1, h);
      theta = recursion_.step_ahead(weights != nullptr ? h * weights[i] : h, values,
                                    i + 1 < end ? values + terms : values);
    }
    return end;
  }

  const Field& field_;
  const Shape& shape_;
  const Bounds& box_;
  Recursion& recursion_;
  Matrix thetas_;  ///< A column a draw.
  Runs runs_;
  Matrix h_;
};

}  // namespace sacpp::detail
