#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sacpp/data/table.hpp"
#include "sacpp/detail/data/layout.hpp"

namespace sacpp::detail {

/// How finely each column of a stream's X was stored: the machine epsilon of the coarsest type that
/// it has come in.
class Rounding {
 public:
  /// The error that a value of column j may carry, relative to its size. A double has usually been
  /// through several operations, and a narrower type has had one or two since it was a double.
  double relative(Index j) const { return std::max(type_epsilon(j), 2 * epsilon); }

  /// A whole number is exact in a type that holds every one up to it: a year, a count or a dummy.
  bool is_exact(Index j, double value) const {
    return std::abs(value) < 2 / type_epsilon(j) &&
           value == static_cast<double>(static_cast<Count>(value));
  }

  void add(const Table& table) {
    Index first = 0;
    for (const Panel& panel : table.x) {
      for (Index j = 0; panel.may_be_narrow() && j < panel.cols(); ++j) {
        coarsen(first + j, panel.type_epsilon(j));
      }
      first += panel.cols();
    }
  }

  /// The same for the features of a layout, in place of the columns of X.
  Rounding of_features(const Layout& layout) const {
    Rounding moved;
    for (Index id = 0; id < Index(epsilons_.size()); ++id) {
      if (layout.feature_of(id) >= 0) moved.coarsen(layout.feature_of(id), epsilons_[id]);
    }
    return moved;
  }

  void merge(const Rounding& other) {
    for (std::size_t j = 0; j < other.epsilons_.size(); ++j) coarsen(Index(j), other.epsilons_[j]);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("epsilons", epsilons_);
    for (const double each : epsilons_) archive.expect(each >= epsilon && each <= 1);
  }

 private:
  double type_epsilon(Index j) const {
    return j < Index(epsilons_.size()) ? epsilons_[j] : epsilon;
  }

  void coarsen(Index j, double to) {
    if (!(to > type_epsilon(j))) return;
    if (j >= Index(epsilons_.size())) epsilons_.resize(j + 1, epsilon);
    epsilons_[j] = std::min(to, 1.0);
  }

  std::vector<double> epsilons_;  ///< Up to the last column that is narrower than a double.
};

/// The base of a summary that looks for collinear columns. Its stream keeps the member up to date.
struct KnowsRounding {
  Rounding rounding;
};

}  // namespace sacpp::detail
