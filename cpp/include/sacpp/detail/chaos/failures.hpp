#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "sacpp/basis/inputs.hpp"
#include "sacpp/detail/chaos/even_levels.hpp"
#include "sacpp/roots/problem.hpp"

namespace sacpp::detail {

/// Copies the draws without a NaN among so many rows, and returns the end of the copy.
inline double* copy_successes(const Draws& draws, Index first, Index count, double* out) {
  for (Index i = first; i < first + count; ++i) {
    if (!draws.has_failed(i)) out = std::copy_n(draws.data + i * draws.cols, draws.cols, out);
  }
  return out;
}

/// The draws that did not fail, and their w.
struct Successes {
  RowMatrix w;
  RowMatrix x;

  Successes(const RowView& points, const Draws& draws) {
    Index count = 0;
    for (Index i = 0; i < draws.rows; ++i) count += draws.has_failed(i) ? 0 : 1;
    w.resize(count, points.cols());
    x.resize(count, draws.cols);
    copy_successes(draws, 0, draws.rows, x.data());
    for (Index i = 0, row = 0; i < draws.rows; ++i) {
      if (!draws.has_failed(i))
        std::copy_n(points.data() + i * points.outerStride(), w.cols(), &w(row++, 0));
    }
  }
};

/// Where draws fail: their counts in cells of equal probability along each input.
class Failures {
 public:
  Count count() const { return count_; }

  void add(const Inputs& inputs, const RowView& w, const Draws& draws) {
    if (edges_.size() == 0) {
      edges_ = cell_edges(inputs, cells);
      failed_ = tried_.setZero(cells, inputs.size());
    }
    for (Index i = 0; i < w.rows(); ++i) {
      const bool failed = draws.has_failed(i);
      count_ += failed ? 1 : 0;
      for (Index j = 0; j < w.cols(); ++j) {
        const double* edges = &edges_(0, j);
        const Index cell = std::lower_bound(edges, edges + cells - 1, w(i, j)) - edges;
        tried_(cell, j) += 1;
        failed_(cell, j) += failed ? 1 : 0;
      }
    }
  }

  /// Kulldorff's scan: the run of cells whose failures have the largest likelihood ratio against
  /// one rate everywhere. Empty unless that is significant, and its rate is twice that elsewhere.
  std::string warning() const {
    constexpr double level = 0.005;  // Bonferroni's bound on the chance of a false warning.
    if (count_ == 0) return {};
    const auto failed = static_cast<double>(count_);
    const double tried = std::accumulate(tried_.data(), tried_.data() + cells, 0.0);
    if (failed == tried) return message("all ", count_, " runs failed");
    const auto runs = static_cast<double>(edges_.cols() * cells * (cells + 1)) / 2;
    double best = std::pow(normal_quantile(level / runs), 2) / 2 + log_likelihood(failed, tried);
    std::string found;
    for (Index j = 0; j < edges_.cols(); ++j) {
      for (Index first = 0; first < cells; ++first) {
        double within = 0, of = 0;
        for (Index last = first; last < cells; ++last) {
          within += failed_(last, j), of += tried_(last, j);
          const double rate = within / of, other = (failed - within) / (tried - of);
          const double both =
              log_likelihood(within, of) + log_likelihood(failed - within, tried - of);
          if (!(rate > 2 * other && both > best)) continue;
          best = both;
          found =
              message("the failed runs gather where input w[", j, "] is ", range(j, first, last),
                      ": ", static_cast<Count>(within), " of ", static_cast<Count>(of),
                      " fail there, and ", static_cast<Count>(failed - within), " of ",
                      static_cast<Count>(tried - of), " elsewhere, so theta(w) is not known there");
        }
      }
    }
    return found;
  }

  bool fits(const Inputs& inputs) const {
    return edges_.size() == 0 ? count_ == 0 : edges_.cols() == inputs.size();
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("count", count_)("edges", edges_)("tried", tried_)("failed", failed_);
    for (const Matrix* table : {&edges_, &tried_, &failed_}) {
      archive.expect(table->cols() == edges_.cols() &&
                     (table->cols() == 0 || table->rows() == cells));
    }
    archive.expect(count_ >= 0 && count_ < Count{1} << 60 &&
                   std::all_of(tried_.data(), tried_.data() + tried_.size(), is_count) &&
                   std::all_of(failed_.data(), failed_.data() + failed_.size(), is_count));
  }

 private:
  static constexpr Index cells = 16;  ///< More would leave a few hundred runs too few in each.

  static bool is_count(double n) { return n >= 0 && n < 0x1p56; }

  static double log_likelihood(double failed, double tried) {
    const auto part = [&](double n) { return n > 0 ? n * std::log(n / tried) : 0; };
    return part(failed) + part(tried - failed);
  }

  std::string range(Index j, Index first, Index last) const {
    if (first == 0) return message("up to ", edges_(last, j));
    if (last == cells - 1) return message("above ", edges_(first - 1, j));
    return message("between ", edges_(first - 1, j), " and ", edges_(last, j));
  }

  Count count_ = 0;
  Matrix edges_;  ///< The upper end of each cell. Each table has a column an input.
  Matrix tried_;
  Matrix failed_;
};

}  // namespace sacpp::detail
