#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "sacpp/core/result.hpp"
#include "sacpp/detail/base/batches.hpp"
#include "sacpp/detail/objective/coordinate_change.hpp"
#include "sacpp/detail/state/archive.hpp"
#include "sacpp/detail/stats/intervals.hpp"
#include "sacpp/detail/stats/sandwich.hpp"

// From sums in working coordinates to the standard errors that are reported.

namespace sacpp::detail {

/// The covariance bread * meat * bread' of the parameter in these coordinates.
struct Sandwich {
  Coordinates coordinates;
  Matrix bread;
  Matrix meat;

  void serialize(Archive& archive, const Specification& rows) {
    archive("coordinates", coordinates, rows)("bread", bread)("meat", meat);
    for (const Matrix* part : {&bread, &meat}) {
      archive.expect(part->rows() == coordinates.size() && part->cols() == coordinates.size());
    }
  }
};

/// A result, and the sandwich that gives the correlations of its entries, if the method has one.
struct Findings {
  Result result;
  std::optional<Sandwich> sandwich;

  Findings(Result own = {}, std::optional<Sandwich> of_entries = {})
      : result(std::move(own)), sandwich(std::move(of_entries)) {}
};

/// The variance of each entry of the estimate, in working units but about the raw origin. It starts
/// as the plain sandwich's, and corrections may then change it entry by entry.
struct EntryVariances {
  Sandwich plain;
  Matrix bread;  ///< It takes a summed gradient to those entries.
  Vector values;
  Vector dof = Vector::Constant(1, infinity);
  std::vector<Index> undetermined;

  EntryVariances(const Coordinates& coordinates, const Matrix& inverse, Matrix meat)
      : plain{coordinates, inverse, std::move(meat)},
        bread(to_raw(coordinates).uncentred(inverse)),
        values(sandwich_variances(bread, plain.meat)) {}

  void scale(double factor) {
    plain.meat *= factor;
    values *= factor;
  }
};

/// The batches for serial errors: about sqrt(rows) at most, so that each is long as well.
template <class Summary>
Batches<Summary> long_batches(Batches<Summary> batches) {
  constexpr double fewest = 4;
  batches.shrink_to(
      static_cast<std::size_t>(std::max(fewest, std::sqrt(static_cast<double>(batches.items())))));
  return batches;
}

/// Summed gradients (one column a batch) of consecutive batches of rows, and the batches' sizes.
struct BatchScores {
  Matrix sums;
  Vector sizes;

  /// By batch means: alone, batch k would move theta by bread * sum_k / share_k.
  EntryVariances variances(const Coordinates& coordinates, const Matrix& inverse) const {
    const auto dof = static_cast<double>(sizes.size() - 1);
    const Vector shares = sizes / sizes.sum();
    const Matrix total = product(sums, Vector(Vector::Ones(sizes.size())));
    Matrix gaps = sums;
    for (Index k = 0; k < sizes.size(); ++k) {
      Vector::Map(&gaps(0, k), gaps.rows()) =
          (Vector::Map(&sums(0, k), gaps.rows()) / shares[k] - total) * std::sqrt(shares[k] / dof);
    }
    EntryVariances out(coordinates, inverse, product(gaps, gaps, Transposed::right));
    out.dof[0] = dof;
    return out;
  }
};

/// Whether so many rows can show any error. A location needs two, and a regression more than it has
/// coefficients for a predictor.
inline bool shows_errors(const Result& result, const Specification& spec, double rows) {
  constexpr double rounding = 1e-9;  // Of a sample's count of rows.
  const Index dropped = static_cast<Index>(result.collinear.size()) / spec.predictors();
  const Index rank = spec.is_regression() ? spec.width() - dropped : 1;
  return rows > static_cast<double>(rank) * (1 + rounding);
}

/// Marks the errors that are not settled. An entry keeps one reason to have none.
inline void mark_unsettled(Result& result, const Specification& spec, double rows) {
  if (!shows_errors(result, spec, rows) || !result.converged) {
    result.std_error.setConstant(undefined);
    result.undetermined.clear();
    result.streamed.clear();
  }
  for (const Index j : result.undetermined) result.std_error[j] = infinity;
  for (const Index j : result.collinear) result.std_error[j] = undefined;
  for (const Index j : result.separated) result.std_error[j] = infinity;
  const auto remove = [](std::vector<Index>& entries, const std::vector<Index>& others) {
    if (entries.empty()) return;
    for (const Index j : others)
      entries.erase(std::remove(entries.begin(), entries.end(), j), entries.end());
  };
  for (const auto* others : {&result.collinear, &result.separated}) {
    remove(result.undetermined, *others);
    remove(result.streamed, *others);
  }
  remove(result.streamed, result.undetermined);
}

/// The entries of a parameter that users see: all but the reference levels.
inline Indices reported_entries(const Coordinates& coordinates) {
  const Indices references = coordinates.references();
  return those(first_indices(coordinates.size()), [&](Index j) {
    return !std::binary_search(references.begin(), references.end(), j);
  });
}

inline void leave_out_references(Result& result, const Coordinates& coordinates) {
  if (coordinates.references().empty()) return;
  const Indices kept = reported_entries(coordinates);
  for (Vector* values : {&result.estimate, &result.std_error, &result.dof}) {
    if (values->size() != coordinates.size()) continue;
    for (Index k = 0; k < Index(kept.size()); ++k) (*values)[k] = (*values)[kept[k]];
    *values = Vector(values->head(Index(kept.size())));
  }
  if (kept.empty()) result.dof.setConstant(1, infinity);
  for (auto* entries :
       {&result.collinear, &result.separated, &result.undetermined, &result.streamed}) {
    for (const Index j : std::exchange(*entries, {})) {
      const auto found = std::lower_bound(kept.begin(), kept.end(), j);
      if (found != kept.end() && *found == j) entries->push_back(found - kept.begin());
    }
  }
}

/// Completes a result, of so many rows, with these variances.
inline Findings findings(Result result, EntryVariances variances, double rows) {
  const Coordinates& coordinates = variances.plain.coordinates;
  result.std_error = to_raw(coordinates).in_new_units(variances.values.cwiseSqrt());
  result.dof = std::move(variances.dof);
  result.undetermined = std::move(variances.undetermined);
  mark_unsettled(result, coordinates.spec(), rows);
  leave_out_references(result, coordinates);
  return {std::move(result), std::move(variances.plain)};
}

}  // namespace sacpp::detail
