#pragma once

#include <optional>
#include <vector>

#include "sacpp/detail/base/batches.hpp"
#include "sacpp/summaries/anchor.hpp"

namespace sacpp {

/// What a coreset's dropped rows left behind: in all, and for serial errors by batch of the stream.
/// The quadratics are empty until there is an anchor.
class Tilts {
 public:
  void keep_batches(bool wanted) {
    if (wanted) batches_.emplace();
  }

  const Quadratic& total() const { return total_; }
  const std::optional<Batches<Quadratic>>& batches() const { return batches_; }

  Index footprint() const {
    return total_.curvature.size() * (1 + (batches_ ? Index(batches_->all().size()) : 0));
  }

  /// The positions at which each batch but the last ends.
  std::vector<double> cuts() const {
    std::vector<double> ends;
    if (!batches_) return ends;
    double end = 0;
    for (const auto& batch : batches_->all())
      ends.push_back(end += static_cast<double>(batch.size));
    if (!ends.empty()) ends.pop_back();
    return ends;
  }

  /// Makes room for `rows` more positions.
  void extend(Index rows) {
    if (!batches_) return;
    batches_->extend(
        rows, [&] { return Quadratic(total_.at); }, [](Quadratic& /*sum*/, Index, Index) {});
  }

  void join_batches(Batches<Quadratic> fewer) { batches_ = std::move(fewer); }

  void start(Index size) {
    each([&](Quadratic& sum) { sum = Quadratic(Vector::Zero(size)); });
  }

  void move_to(const Vector& point) {
    each([&](Quadratic& sum) {
      sum.slope = sum.gradient(point);
      sum.at = point;
    });
  }

  Tilts carried(const Coordinates& to, const Coordinates& from, int degree) const {
    Tilts moved = *this;
    moved.each([&](Quadratic& sum) { sum = to.carry(sum, from, degree); });
    return moved;
  }

  void add(const Quadratic& sum) { total_.merge(sum); }

  /// Adds sifted rows to their batches. `position(i)` ascends.
  template <class Position>
  void add_by_batch(const Sifting& rows, const Position& position) {
    if (!batches_) return;
    Index first = 0;
    double end = 0;
    fields::Terms run;
    for (auto& batch : batches_->all()) {
      end += static_cast<double>(batch.size);
      Index count = 0;
      while (first + count < rows.removed.size() && position(first + count) < end) ++count;
      if (count == 0) continue;
      run.slope = rows.terms.slope.segment(first, count);
      run.curvature = rows.terms.curvature.segment(first, count);
      if (rows.terms.isotropic.size() > 0) {
        run.isotropic = rows.terms.isotropic.segment(first, count);
      }
      run.directions = rows.terms.directions.part(first, count);
      batch.summary.add(run, rows.removed.segment(first, count), Digits::full);
      first += count;
    }
  }

  /// Appends the tilts of a later stream, in the same coordinates.
  void merge(const Tilts& later) {
    total_.merge(later.total_);
    if (batches_ && later.batches_) batches_->merge(*later.batches_);
  }

  bool has_size(Index size) {
    bool all = true;
    each([&](Quadratic& sum) { all = all && sum.has_size(size); });
    return all;
  }

  bool covers(Count rows, bool by_batch) const {
    if (!batches_) return !by_batch;
    for (const auto& batch : batches_->all()) rows -= batch.size;
    return by_batch && rows == 0;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("total", total_)("batches", batches_);
  }

 private:
  template <class Visit>
  void each(const Visit& visit) {
    visit(total_);
    if (!batches_) return;
    for (auto& batch : batches_->all()) visit(batch.summary);
  }

  Quadratic total_;
  std::optional<Batches<Quadratic>> batches_;
};

}  // namespace sacpp
