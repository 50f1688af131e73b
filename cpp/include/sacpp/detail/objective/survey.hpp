#pragma once

#include "sacpp/detail/data/source.hpp"
#include "sacpp/detail/data/weights.hpp"
#include "sacpp/detail/objective/coordinates.hpp"

namespace sacpp::detail {

/// A first look at some rows, of which there must be some: their weights, and coordinates for them.
struct Survey {
  WeightSums weights;
  Coordinates coordinates;
  double mean_y = 0;          ///< Only under a log link.
  double sparse_entries = 0;  ///< Of a row, on average.

  Survey(const Specification& spec, const Source& source) {
    const std::optional<double> log_degree =
        spec.loss ? spec.loss->properties().log_degree : std::nullopt;
    const auto add = [&](Sums& sums, const Block& block, Index /*number*/) {
      sums.dense.add(block);
      sums.weights.merge(WeightSums::of(block, spec.weight_type));
      if (log_degree) sums.y += block.weighted_sum(block.col(block.cols() - 1).data());
      const Index entries = block.sparse.entries(block.rows());
      for (Index k = 0; k < entries; ++k) {
        const Index e = block.sparse.starts[0] + k;
        double& largest = sums.sparse[spec.layout->features[block.sparse.columns[e]]];
        largest = std::max(largest, std::abs(block.sparse.values[e]));
      }
      sums.entries += static_cast<double>(entries);
    };
    const Sums sums = source.reduce(
        Sums{Extent(source.columns()), Array::Zero(spec.layout ? spec.features : 0)}, add);
    require(sums.dense.weight > 0, "X needs at least one row whose sample_weight is not zero");
    weights = sums.weights;
    weights.total = sums.dense.weight;
    sparse_entries = sums.entries / static_cast<double>(source.rows());
    mean_y = sums.y / weights.total;

    const BlockBuffer typical = subsample(source, Standardisation::typical_rows);
    const Array centres = Standardisation::centres(typical.block(), spec.is_centred());
    Extent extent(spec.variables());
    Array centre = Array::Zero(spec.variables());
    for (Index j = 0; j < sums.sparse.size(); ++j) {
      extent.low[j] = 0;
      extent.high[j] = sums.sparse[j];
    }
    for (Index column = 0; column < source.columns(); ++column) {
      const Index j = spec.variable_of(column);
      extent.low[j] = sums.dense.low[column];
      extent.high[j] = sums.dense.high[column];
      centre[j] = centres[column];
    }
    coordinates = {spec, Standardisation(extent, std::move(centre))};
    if (log_degree && mean_y > 0) {
      coordinates.set_loss_scale(std::exp2(-std::round(*log_degree * std::log2(mean_y))));
    }
  }

 private:
  struct Sums {
    Extent dense;
    Array sparse;  ///< The largest size of each feature's sparse entries.
    WeightSums weights = {};
    double y = 0;
    double entries = 0;

    void merge(const Sums& other) {
      dense.merge(other.dense);
      sparse = sparse.max(other.sparse);
      weights.merge(other.weights);
      y += other.y;
      entries += other.entries;
    }
  };
};

}  // namespace sacpp::detail
