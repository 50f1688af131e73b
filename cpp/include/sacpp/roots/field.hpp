#pragma once

#include <algorithm>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"
#include "sacpp/detail/kernels/kernels.hpp"
#include "sacpp/fields/geometric_median.hpp"
#include "sacpp/fields/mean.hpp"
#include "sacpp/fields/quantiles.hpp"

namespace sacpp {

/// How many entries theta, a draw x and the parameter w have. A stored draw is a row of x and then
/// its control variates.
struct Shape {
  Index theta = 0;
  Index x = 0;
  Index controls = 0;
  Index w = 0;

  Index stride() const { return x + controls; }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("theta", theta)("x", x)("controls", controls)("w", w);
    for (const Index size : {theta, x, controls, w}) archive.expect(size >= 0 && size <= 1 << 24);
  }
};

/// Consecutive stored draws that share theta and w.
struct Run {
  const double* theta = nullptr;
  const double* w = nullptr;
  const double* x = nullptr;
  Index rows = 1;
};

using Runs = std::vector<Run>;

/// H(theta, x, w), a block at a time.
class Field {
 public:
  virtual ~Field() = default;

  /// The entries of theta when x has `x_size`, or 0 if theta0 is to say.
  virtual Index size(Index /*x_size*/) const { return 0; }

  /// Whether a row of H is sure to depend on its own draw alone, and not on the rest of its block.
  virtual bool is_pointwise() const { return false; }

  /// Whether H_j is the field's own value on the scalars theta_j and x_j, for every j.
  virtual bool is_entrywise() const { return false; }

  /// Entries of theta that cannot decrease in this order, as quantiles of rising levels cannot.
  virtual std::vector<Index> ascending() const { return {}; }

  /// Writes a row of `h` for each draw of each run, in order.
  virtual void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const = 0;
};

namespace detail {

/// Sorts the entries of theta that `Field::ascending` lists. That never increases their error.
inline void rearrange(const std::vector<Index>& ascending, double* theta) {
  for (std::size_t j = 1; j < ascending.size(); ++j) {
    for (std::size_t k = j; k > 0 && theta[ascending[k]] < theta[ascending[k - 1]]; --k)
      std::swap(theta[ascending[k]], theta[ascending[k - 1]]);
  }
}

/// `Field::evaluate` by a function `(theta, x, w, h)` of one draw. Its rows are gathered and
/// transposed a few at a time, since one row of `h` is spread over as many cache lines as entries.
template <class Function>
void for_each_draw(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix>& h,
                   const Function& function) {
  constexpr Index most_gathered = 64;
  Matrix gathered(shape.theta, std::min(most_gathered, h.rows()));
  Index done = 0;
  Index count = 0;
  for (const Run& run : runs) {
    for (Index i = 0; i < run.rows; ++i) {
      function(Vector::Map(run.theta, shape.theta),
               Vector::Map(run.x + i * shape.stride(), shape.x), Vector::Map(run.w, shape.w),
               Vector::Map(&gathered(0, count), shape.theta));
      ++count;
      if (count < most_gathered && done + count < h.rows()) continue;
      kernel.transpose(gathered.data(), shape.theta,
                       {&h(done, 0), count, shape.theta, h.outerStride()});
      done += std::exchange(count, 0);
    }
  }
}

}  // namespace detail

/// The field of a function `(theta, x, w, h)` of one draw, whose arguments are Eigen vectors.
template <class Function>
class Pointwise final : public Field {
 public:
  explicit Pointwise(Function function) : function_(std::move(function)) {}

  bool is_pointwise() const override { return true; }

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    detail::for_each_draw(shape, runs, h, function_);
  }

 private:
  Function function_;
};

/// The field of one of `sacpp::fields`. It fills `h` down its columns, in loops that vectorise.
template <class Formula>
class BuiltIn final : public Field {
 public:
  explicit BuiltIn(Formula formula = {}) : formula_(std::move(formula)) {}

  bool is_pointwise() const override { return true; }

  bool is_entrywise() const override {
    return std::is_same_v<Formula, fields::Mean> || std::is_same_v<Formula, fields::Quantile>;
  }

  Index size(Index x_size) const override {
    require(x_size > 0, "a built-in field needs draws: sample cannot be None");
    return formula_.size(x_size);
  }

  std::vector<Index> ascending() const override {
    if constexpr (std::is_same_v<Formula, fields::Quantiles>) return formula_.ascending();
    return {};
  }

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    require(shape.theta == size(shape.x), "this field needs a theta of ", size(shape.x),
            " entries, got ", shape.theta);
    const Index stride = shape.stride();
    Index done = 0;
    for (const Run& run : runs) {
      for (Index first = 0; first < run.rows; first += cached_rows) {
        const Index rows = std::min(cached_rows, run.rows - first);
        for (Index j = 0; j < shape.theta; ++j) {
          const auto entry = formula_.entry(run.theta, j);
          const double* x = run.x + first * stride + (shape.x > 1 ? j : 0);
          double* out = &h(done, j);
          for (Index i = 0; i < rows; ++i) out[i] = entry(x[i * stride]);
        }
        if constexpr (std::is_same_v<Formula, fields::GeometricMedian>) normalise(h, done, rows);
        done += rows;
      }
    }
  }

 private:
  static constexpr Index cached_rows = 256;

  /// Divides some rows of `h` by their lengths.
  static void normalise(Eigen::Ref<Matrix>& h, Index first, Index rows) {
    double factors[cached_rows];
    std::fill_n(factors, rows, 0.0);
    for (Index j = 0; j < h.cols(); ++j) {
      const double* column = &h(first, j);
      for (Index i = 0; i < rows; ++i) factors[i] += column[i] * column[i];
    }
    detail::kernel.sqrt(factors, rows);
    for (Index i = 0; i < rows; ++i) factors[i] = Formula::factor(factors[i], h.row(first + i));
    for (Index j = 0; j < h.cols(); ++j) {
      double* column = &h(first, j);
      for (Index i = 0; i < rows; ++i) column[i] *= factors[i];
    }
  }

  Formula formula_;
};

/// Two-level variance reduction. A draw is (x, y, y_1, ..., y_ratio): an exact draw, the cheap
/// one coupled to it, and independent cheap ones. H(x) - H(y) + mean H(y_k) has the mean of H(x).
class TwoLevel final : public Field {
 public:
  TwoLevel(const Field& field, Index ratio) : field_(field), parts_(ratio + 2) {
    require(ratio >= 1, "ratio must be at least 1, got ", ratio);
  }

  std::vector<Index> ascending() const override { return field_.ascending(); }

  Index size(Index x_size) const override {
    require(x_size % parts_ == 0, "a two-level draw must have ", parts_, " parts of one length");
    return field_.size(x_size / parts_);
  }

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    require(shape.controls == 0, "two-level draws cannot have control variates too");
    Runs parts = runs;
    for (Run& run : parts) run.rows *= parts_;
    Matrix each(h.rows() * parts_, shape.theta);
    field_.evaluate({shape.theta, shape.x / parts_, 0, shape.w}, parts, each);
    for (Index j = 0; j < shape.theta; ++j) {
      for (Index i = 0; i < h.rows(); ++i) {
        const double* part = &each(i * parts_, j);
        h(i, j) = part[0] - part[1] +
                  std::accumulate(part + 2, part + parts_, 0.0) / static_cast<double>(parts_ - 2);
      }
    }
  }

 private:
  const Field& field_;
  Index parts_;
};

}  // namespace sacpp
