#pragma once

#include <array>

#include "sacpp/detail/data/kept_rows.hpp"
#include "sacpp/detail/objective/leverage.hpp"
#include "sacpp/detail/objective/working_sums.hpp"

namespace sacpp::detail {

/// The residuals, and their sizes relative to how far each row's fitted value may move.
inline void locate(const Design& design, const Vector& theta, const Leverage& leverage,
                   Array& residuals, Array& margins) {
  design.times(theta, residuals);
  residuals = design.last_col() - residuals;
  leverage.score(design, margins);
  kernel.sqrt(margins.data(), margins.size());
  margins = residuals.abs() / margins;
}

/// Sorts the rows of a quantile regression about a sequence of planes. A row is near if it is in
/// a band about the first plane, or on the other side of a later one. The others are pooled, by
/// their side. It keeps the rows that are near only since the last plane.
class BandSums final : public WorkingSums {
 public:
  static constexpr const char* name = "band";

  /// Each is a weighted sum of rows: of the regressors, of y, and of 1.
  std::array<Vector, 2> pools;
  KeptRows kept;
  Count newly_near = 0;

  BandSums() = default;

  /// It keeps no more than about `most` rows of a slice.
  BandSums(const Coordinates& coordinates, Leverage leverage, double band,
           std::vector<Vector> planes, Count most)
      : WorkingSums(coordinates),
        kept(spec()),
        leverage_(std::move(leverage)),
        band_(band),
        planes_(std::move(planes)),
        most_(most) {
    for (Vector& pool : pools) pool.setZero(spec().size() + 2);
  }

  const std::vector<Vector>& planes() const { return planes_; }

  const char* kind() const override { return name; }
  std::unique_ptr<RowSums> clone() const override { return std::make_unique<BandSums>(*this); }

  void add(const Block& rows) override {
    const Index size = spec().size();
    Work& work = work_;
    coordinates().design(rows, work.design);
    locate(work.design, planes_.front(), leverage_, work.residuals, work.margins);
    // The number of the plane since which each row is near, or -1.
    work.since.resize(rows.rows());
    for (Index i = 0; i < rows.rows(); ++i) work.since[i] = work.margins[i] > band_ ? -1 : 0;
    const Array y = work.design.last_col();
    const auto last = static_cast<int>(planes_.size()) - 1;
    for (int k = 1; k <= last; ++k) {
      work.design.times(planes_[k], work.margins);
      for (Index i = 0; i < rows.rows(); ++i) {
        const bool crossed = (y[i] > work.margins[i]) != (work.residuals[i] > 0);
        if (crossed && work.since[i] < 0) work.since[i] = k;
      }
    }
    std::vector<int> picks;
    for (int i = 0; i < rows.rows(); ++i) {
      if (work.since[i] == last) picks.push_back(i);
    }
    newly_near += Count(picks.size());
    if (kept.count() <= most_) kept.add(rows, picks);
    for (const bool above : {false, true}) {
      Array& members = work.margins;
      for (Index i = 0; i < rows.rows(); ++i) {
        members[i] = static_cast<int>(work.since[i] < 0) *
                     static_cast<int>((work.residuals[i] > 0) == above);
      }
      rows.weigh(members);
      Vector& pool = pools[above ? 1 : 0];
      work.design.add_transposed_times(members.data(), size, pool.data());
      pool[size] += kernel.dot(members.data(), y.data(), y.size());
      pool[size + 1] += members.sum();
    }
  }

  void merge(const RowSums& later) override {
    const auto& other = static_cast<const BandSums&>(later);
    for (const int side : {0, 1}) pools[side] += other.pools[side];
    if (kept.count() <= most_) kept.merge(other.kept);
    newly_near += other.newly_near;
  }

  void serialize(Archive& archive, const Specification& rows) override {
    serialize_coordinates(archive, rows);
    archive("leverage", leverage_)("band", band_)("planes", planes_)("most", most_);
    archive("below", pools[0])("above", pools[1])("kept", kept, spec())("newly_near", newly_near);
    const Index size = spec().size();
    archive.expect(leverage_.size() == size && !planes_.empty());
    for (const Vector& plane : planes_) archive.expect(plane.size() == size);
    for (const Vector& pool : pools) archive.expect(pool.size() == size + 2);
  }

 private:
  struct Work {
    Design design;
    Array residuals;
    Array margins;
    std::vector<int> since;
  };

  Leverage leverage_;
  double band_ = 0;
  std::vector<Vector> planes_;
  Count most_ = 0;
  Scratch<Work> work_;
};

}  // namespace sacpp::detail
