#pragma once

#include <memory>

#include "sacpp/core/options.hpp"
#include "sacpp/detail/data/layout.hpp"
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
  bool clustered = false;
  /// Null if the features are a block's first columns. That of a stream's rows as they arrive has
  /// only `dense`, and its features are the numeric columns of X.
  std::shared_ptr<const Layout> layout = nullptr;

  bool is_regression() const { return loss != nullptr; }
  Index predictors() const { return loss ? loss->properties().predictors : 1; }

  /// The loss's power of the unit of y, or 0 if y keeps its units. A distance has the first power.
  int degree() const { return loss ? loss->properties().degree : 1; }

  /// A loss that lets y be shifted sees y - offset, and needs no column for the offset.
  bool has_offset_column() const { return offset && degree() == 0; }

  Index dense_features() const { return layout ? Index(layout->dense.size()) : features; }
  Indices dense_ids() const { return layout ? layout->dense : first_indices(features); }

  /// A block's dense columns are those features, then the offset if it has a column, then y.
  Index columns() const { return variables() - features + dense_features(); }

  /// The same with every feature: what a standardisation has entries for.
  Index variables() const { return features + Index{has_offset_column()} + Index{is_regression()}; }

  /// The variable that a block's dense column is.
  Index variable_of(Index column) const {
    if (column >= dense_features()) return column - dense_features() + features;
    return layout ? layout->features[layout->dense[column]] : column;
  }

  /// With the features of another layout, unless that is null.
  Specification with(std::shared_ptr<const Layout> other) const {
    Specification changed = *this;
    if (!other) return changed;
    changed.features = Index(other->ids().size());
    changed.layout = std::move(other);
    return changed;
  }

  /// The entries of the parameter for one predictor, and for all.
  Index width() const { return features + Index{intercept}; }
  Index size() const { return width() * predictors(); }

  /// Whether a regression has too many coefficients for the methods that keep no matrix to afford
  /// their cube even once, which checking an average's errors takes. Only then is it worth their
  /// while to keep a sparse X so.
  bool is_wide() const {
    constexpr Index most_narrow = 128;
    return is_regression() && size() > most_narrow;
  }

  /// Whether a shift of the columns only shifts the parameter, so that they may be centred.
  bool is_centred() const { return intercept || !is_regression(); }
};

}  // namespace sacpp::detail
