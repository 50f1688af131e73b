#pragma once

#include <type_traits>
#include <utility>
#include <vector>

#include "sacpp/core/errors.hpp"
#include "sacpp/core/types.hpp"
#include "sacpp/detail/linalg/rows.hpp"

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

  /// Writes a row of `h` for each draw of each run, in order.
  virtual void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const = 0;

  /// H of one draw for a scalar theta. Override it where a block of one row would cost more.
  virtual double at(const Shape& shape, double theta, const double* x, const double* w) const {
    double h = 0;
    evaluate(shape, {{&theta, w, x, 1}}, Matrix::Map(&h, 1, 1));
    return h;
  }

  /// Whether H of each draw is known to be monotone in a scalar theta.
  virtual bool is_monotone() const { return false; }

  /// How many values of H to ask for at once: few stay in the cache, many pay for a costly call.
  virtual Index values_per_call() const { return 2048; }
};

/// `Field::evaluate` by a function `(theta, x, w, h)` of one draw.
template <class Function>
void for_each_draw(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix>& h,
                   const Function& function) {
  Index row = 0;
  for (const Run& run : runs) {
    for (Index i = 0; i < run.rows; ++i) {
      function(Vector::Map(run.theta, shape.theta),
               Vector::Map(run.x + i * shape.stride(), shape.x), Vector::Map(run.w, shape.w),
               h.row(row++).transpose());
    }
  }
}

/// The field of a function `(theta, x, w, h)` of one draw, whose arguments are Eigen vectors.
template <class Function>
class Pointwise final : public Field {
 public:
  explicit Pointwise(Function function) : function_(std::move(function)) {}

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    for_each_draw(shape, runs, h, function_);
  }

 private:
  Function function_;
};

template <class Formula, class = void>
inline constexpr bool works_in_place = false;
template <class Formula>
inline constexpr bool works_in_place<Formula, std::void_t<decltype(&Formula::in_place)>> = true;

template <class Formula, class = void>
inline constexpr bool declared_monotone = false;
template <class Formula>
inline constexpr bool declared_monotone<Formula, std::enable_if_t<Formula::monotone>> = true;

/// The field of one of `sacpp::fields`.
template <class Formula>
class BuiltIn final : public Field {
 public:
  explicit BuiltIn(Formula formula = {}) : formula_(std::move(formula)) {}

  Index size(Index x_size) const override {
    require(x_size > 0, "a built-in field needs draws: sample cannot be None");
    return Formula::size(x_size);
  }

  bool is_monotone() const override { return declared_monotone<Formula>; }

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    require(shape.theta == size(shape.x), "this field needs a theta of ", size(shape.x),
            " entries, got ", shape.theta);
    if (shape.stride() == 1) return of_scalars<Formula::size(1)>(runs, h);
    if constexpr (works_in_place<Formula>) {
      if (h.rows() >= 16 * static_cast<Index>(runs.size())) return of_vectors(shape, runs, h);
    }
    for_each_draw(shape, runs, h,
                  [this](const auto& theta, const auto& x, const auto& /*w*/, auto&& out) {
                    formula_(theta, x, out);
                  });
  }

  double at(const Shape& shape, double theta, const double* x, const double* w) const override {
    if constexpr (Formula::size(1) == 1) {
      using One = Eigen::Matrix<double, 1, 1>;
      if (shape.x == 1) {
        One value;
        formula_(One(theta), One(*x), value);
        return value[0];
      }
    }
    return Field::at(shape, theta, x, w);
  }

 private:
  /// With the sizes known, the compiler vectorises the loop over draws.
  template <int Size>
  void of_scalars(const Runs& runs, Eigen::Ref<Matrix>& h) const {
    using Small = Eigen::Matrix<double, Size, 1>;
    const Formula formula = formula_;
    const Index stride = h.outerStride();
    double* out = h.data();
    for (const Run& run : runs) {
      const Small theta = Eigen::Map<const Small>(run.theta);
      const double* x = run.x;
      for (Index i = 0, rows = run.rows; i < rows; ++i) {
        Small value;
        formula(theta, Eigen::Matrix<double, 1, 1>(x[i]), value);
        for (Index j = 0; j < Size; ++j) out[i + j * stride] = value[j];
      }
      out += run.rows;
    }
  }

  void of_vectors(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix>& h) const {
    Index first = 0;
    for (const Run& run : runs) {
      transpose(run.x, shape.stride(), h.middleRows(first, run.rows));
      formula_.in_place(run.theta, h.middleRows(first, run.rows));
      first += run.rows;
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

  Index size(Index x_size) const override {
    require(x_size % parts_ == 0, "a two-level draw must have ", parts_, " parts of one length");
    return field_.size(x_size / parts_);
  }

  Index values_per_call() const override { return field_.values_per_call() / parts_; }

  void evaluate(const Shape& shape, const Runs& runs, Eigen::Ref<Matrix> h) const override {
    require(shape.controls == 0, "two-level draws cannot have control variates too");
    Runs parts = runs;
    for (Run& run : parts) run.rows *= parts_;
    Matrix each(h.rows() * parts_, shape.theta);
    field_.evaluate({shape.theta, shape.x / parts_, 0, shape.w}, parts, each);
    for (Index j = 0; j < shape.theta; ++j) {
      const Eigen::Map<const Matrix> draws(&each(0, j), parts_, h.rows());
      h.col(j) = draws.row(0) - draws.row(1) + draws.bottomRows(parts_ - 2).colwise().mean();
    }
  }

 private:
  const Field& field_;
  Index parts_;
};

}  // namespace sacpp
