#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "sacpp/core/interrupt.hpp"
#include "sacpp/detail/base/quasi_random.hpp"
#include "sacpp/roots/problem.hpp"

namespace sacpp::detail {

/// The independent families of random streams under one seed.
enum class SeedFamily : std::uint8_t { draws, noise, inputs, chains };

inline std::uint64_t stream_seed(std::uint64_t seed, SeedFamily family, Count index) {
  return Random(Random(seed, static_cast<std::uint64_t>(family))(), index)();
}

/// Checks a block of draws against the shape so far, and returns the shape that it settles.
inline Shape shape_with(Shape shape, const Draws& draws, Index rows, const Field& field,
                        const RootOptions& options) {
  require(draws.rows == rows, "sample must return ", rows, " draws, got ", draws.rows);
  require_finite_rows(draws.values(), "the draws x");
  const Index x = draws.cols - draws.controls;
  if (shape.theta > 0) {
    require(x == shape.x && draws.controls == shape.controls, "each draw must have ", shape.x,
            " entries and ", shape.controls, " control variates as before, got ", x, " and ",
            draws.controls);
    return shape;
  }
  const Index size = field.size(x);
  return {size > 0 ? size : options.theta0.size(), x, draws.controls, shape.w};
}

/// The first few entries of a point, for a message.
inline std::string point_text(const double* point, Index size) {
  constexpr Index most_shown = 8;
  std::string text;
  for (Index j = 0; j < std::min(size, most_shown); ++j)
    text += message(j > 0 ? " " : "", point[j]);
  return text;
}

[[noreturn]] inline void throw_not_finite(const double* theta, Index size) {
  throw InputError(
      "field must return finite values, got NaN or infinity at theta = " + point_text(theta, size) +
      "; if that is outside its domain, set theta0 or bounds");
}

/// Draws blocks for `find_root`, and keeps their count and shape.
class DrawSource {
 public:
  DrawSource(const RootProblem& problem, const RootOptions& options)
      : problem_(problem), options_(options), points_(options.noise) {}

  std::function<void(const Draws&)> watch;  ///< If set, it is given each block first.

  const Shape& shape() const { return shape_; }
  Count spent() const { return spent_; }
  Count omitted() const { return omitted_; }

  /// The block is one quasi-random replicate, or with `go_on` more of the last one.
  Draws draw(Count count, bool go_on = false) {
    poll_interrupt();
    if (!go_on) replicate_ = spent_;
    const auto rows = static_cast<Index>(count);
    Request request{stream_seed(options_.seed, SeedFamily::draws, spent_), rows, RowMatrix(rows, 0),
                    RowMatrix(rows, options_.noise)};
    points_.fill(stream_seed(options_.seed, SeedFamily::noise, replicate_), spent_ - replicate_,
                 request.uniforms);
    Draws draws = problem_.simulator->draw(std::move(request));
    const Index failed = problem_.omit_failed ? omit_failed(draws) : 0;
    shape_ = shape_with(shape_, draws, rows - failed, problem_.field, options_);
    omitted_ += failed;
    spent_ += rows;
    problem_.report(rows);
    if (watch) watch(draws);
    return draws;
  }

 private:
  /// Leaves the draws that have no NaN, and returns how many had one.
  Index omit_failed(Draws& draws) {
    kept_.resize(draws.rows, draws.cols);
    double* end = kept_.data();
    Index failed = 0;
    for (Index i = 0; i < draws.rows; ++i) {
      const double* row = draws.data + i * draws.cols;
      if (draws.has_failed(i)) {
        ++failed;
      } else {
        end = std::copy_n(row, draws.cols, end);
      }
    }
    draws.data = kept_.data();
    draws.rows -= failed;
    return failed;
  }

  const RootProblem& problem_;
  const RootOptions& options_;
  QuasiRandom points_;
  Shape shape_;
  RowMatrix kept_;
  Count spent_ = 0;
  Count omitted_ = 0;
  Count replicate_ = 0;  ///< The draw at which the last replicate began.
};

}  // namespace sacpp::detail
