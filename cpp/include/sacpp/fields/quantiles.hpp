#pragma once

#include <algorithm>
#include <vector>

#include "sacpp/fields/quantile.hpp"

namespace sacpp::fields {

/// Several quantiles of a scalar draw: H_j = 1{x <= theta_j} - level_j.
class Quantiles {
 public:
  explicit Quantiles(const std::vector<double>& levels) {
    require(!levels.empty(), "level must be a number or a list of them, got an empty list");
    for (const double level : levels) {
      require(std::count(levels.begin(), levels.end(), level) < 2, "level has ", level, " twice");
      each_.emplace_back(level);
    }
  }

  Index size(Index x_size) const {
    require(x_size == 1, "several levels need scalar draws, of shape (n,)");
    return static_cast<Index>(each_.size());
  }

  /// The entries of theta, from the lowest level to the highest.
  std::vector<Index> ascending() const {
    std::vector<Index> order(each_.size());
    for (std::size_t j = 0; j < each_.size(); ++j) {
      const auto is_lower = [&](const Quantile& other) { return other.level() < each_[j].level(); };
      order[std::count_if(each_.begin(), each_.end(), is_lower)] = static_cast<Index>(j);
    }
    return order;
  }

  auto entry(const double* theta, Index j) const { return each_[j].entry(theta, j); }

 private:
  std::vector<Quantile> each_;
};

}  // namespace sacpp::fields
