#pragma once

#include <memory>

#include "sacpp/core/options.hpp"
#include "sacpp/losses/loss.hpp"

namespace sacpp::detail {

/// What a stream's rows hold, and how the parameter is laid out. A regression's is its
/// coefficients, intercept first, predictor after predictor. Without a loss it is a location,
/// shaped like a row.
struct Specification {
  Index features = 0;
  std::shared_ptr<const Loss> loss = nullptr;
  bool intercept = false;
  bool offset = false;
  WeightType weight_type = WeightType::sampling;

  bool is_regression() const { return loss != nullptr; }
  Index predictors() const { return loss ? loss->properties().predictors : 1; }

  /// The loss's power of the unit of y, or 0 if y keeps its units. A distance has the first power.
  int degree() const { return loss ? loss->properties().degree : 1; }

  /// A loss that lets y be shifted sees y - offset, and needs no column for the offset.
  bool has_offset_column() const { return offset && degree() == 0; }

  /// A block's columns are X, then the offset's if it has one, then y.
  Index columns() const { return features + Index{has_offset_column()} + Index{is_regression()}; }

  /// The entries of the parameter for one predictor, and for all.
  Index width() const { return features + Index{intercept}; }
  Index size() const { return width() * predictors(); }

  /// Whether a shift of the columns only shifts the parameter, so that they may be centred.
  bool is_centred() const { return intercept || !is_regression(); }
};

}  // namespace sacpp::detail
