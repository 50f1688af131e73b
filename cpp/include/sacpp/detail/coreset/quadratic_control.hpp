#pragma once

#include <optional>
#include <vector>

#include "sacpp/detail/base/batches.hpp"
#include "sacpp/detail/inference/clusters.hpp"
#include "sacpp/detail/objective/coordinate_change.hpp"

namespace sacpp::detail {

/// A coreset's control variate: over every thinning, the sum of each row's weight before less its
/// weight after, times its loss to second order. It is kept in all and, for serial errors, by batch
/// of the stream. For clusters, its gradient at the expansion points is kept by group. All these
/// are empty until the first thinning.
class QuadraticControl {
 public:
  QuadraticControl(bool by_batch, bool by_group) : by_group_(by_group) {
    if (by_batch) batches_.emplace();
  }

  const Quadratic& total() const { return total_; }
  const std::optional<Batches<Quadratic>>& batches() const { return batches_; }

  /// One column a group.
  const Matrix& groups() const { return groups_; }
  Index footprint() const {
    return groups_.size() +
           total_.hessian.size() * (1 + (batches_ ? Index(batches_->all().size()) : 0));
  }

  /// Makes room for `rows` more positions.
  void extend(Index rows) {
    if (batches_) extend(*batches_, rows);
  }

  /// The batches, if there were so many more positions.
  Batches<Quadratic> batches_with(Index rows) const {
    Batches<Quadratic> longer = batches_.value();
    extend(longer, rows);
    return longer;
  }

  /// The positions at which each batch ends.
  std::vector<double> cuts() const { return batches_ ? batches_->ends() : std::vector<double>(); }

  void start(Index size) {
    for (Quadratic* sum : all()) sum->reset(Vector::Zero(size));
    if (by_group_) groups_.setZero(size, cluster_groups);
  }

  void move_to(const Vector& point) {
    for (Quadratic* sum : all()) sum->move_to(point);
  }

  void change(const CoordinateChange& change) {
    for (Quadratic* sum : all()) *sum = change.quadratic(std::move(*sum));
    if (by_group_) groups_ = change.gradients(std::move(groups_));
  }

  void add(const Quadratic& sum) { total_.merge(sum); }
  void add(const Derivatives& rows, const Array& weights, Digits digits) {
    rows.add_expansions(weights.data(), total_, digits);
  }
  void add_by_group(const Block& block, const Derivatives& rows, const Array& weights) {
    if (by_group_) rows.add_gradients(weights.data(), groups_of(block), groups_);
  }
  Quadratic& of_batch(Index k) { return batches_->all()[k].summary; }

  /// Appends that of a later stream, in the same coordinates.
  void merge(const QuadraticControl& later) {
    total_.merge(later.total_);
    groups_ += later.groups_;
    if (batches_ && later.batches_) batches_->merge(*later.batches_);
  }

  /// Whether it has this size of parameter, and batches of this many rows.
  bool fits(Index size, Count rows) {
    for (const Quadratic* sum : all()) {
      if (!sum->has_size(size)) return false;
    }
    const bool grouped = by_group_ && size > 0;
    return groups_.rows() == (grouped ? size : 0) &&
           groups_.cols() == (grouped ? cluster_groups : 0) &&
           (!batches_ || batches_->items() == rows);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    const bool by_batch = batches_.has_value();
    archive("total", total_)("batches", batches_).added("groups", groups_);
    archive.expect(batches_.has_value() == by_batch);
  }

 private:
  void extend(Batches<Quadratic>& batches, Index rows) const {
    batches.extend(
        rows, [&] { return Quadratic(total_.at); }, [](Quadratic& /*sum*/, Index, Index) {});
  }

  std::vector<Quadratic*> all() {
    std::vector<Quadratic*> sums{&total_};
    for (Index k = 0; batches_ && k < Index(batches_->all().size()); ++k)
      sums.push_back(&of_batch(k));
    return sums;
  }

  Quadratic total_;
  std::optional<Batches<Quadratic>> batches_;
  bool by_group_;
  Matrix groups_;
};

/// Calls `visit(batch, first, count)` for each run of rows whose ascending positions lie in one
/// batch. `cuts` are the batches' ends.
template <class Position, class Visit>
void for_each_run(const std::vector<double>& cuts, Index rows, const Position& position,
                  const Visit& visit) {
  for (Index batch = 0, first = 0, end = 0; batch < Index(cuts.size()); ++batch, first = end) {
    while (end < rows && position(end) < cuts[batch]) ++end;
    if (end > first) visit(batch, first, end - first);
  }
}

}  // namespace sacpp::detail
