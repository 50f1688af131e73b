#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "sacpp/detail/base/indices.hpp"
#include "sacpp/detail/roots/field_tails.hpp"
#include "sacpp/detail/roots/pooled_root.hpp"

namespace sacpp::detail {

inline constexpr const char* unbounded_note =
    "there may be no root: on one side of the estimate, the mean of the field stays within its "
    "noise of zero; use more draws";
inline constexpr const char* no_slope_note =
    "the draws do not show the field's slope at the root: use more";

/// Decides which entries of a root the draws settle. Row j of A^-1 names the rows of H that decide
/// entry j, and those rows of A name the entries that they involve. An entry is lost with any row
/// or entry that it rests on. Entries at jumps, and those that are clearly held, have no row in
/// A^-1.
class Verdict {
 public:
  explicit Verdict(const PooledRoot& pool)
      : pool_(pool),
        all_(first_indices(pool.root().theta.size())),
        rows_(pattern(pool.released().inverse)),
        entries_(product(rows_, pattern(pool.field().slope))) {}

  /// The least effective size among the columns of the slope that entry j rests on.
  double slope_size(Index j) const {
    double least = infinity;
    for (const Index k : all_) {
      if (entries_(j, k) > 0) least = std::min(least, pool_.column_sizes()[k]);
    }
    return least;
  }

  /// Makes the errors of the lost entries infinite, and sets the degrees of freedom of the others.
  /// The noise is known on `dof` of them. The `tested` entries, in order, have the score test's
  /// errors. `couplings` is that test's too; if empty, jumps are taken to involve every entry.
  void apply(const FieldTails& tails, double dof, const Indices& tested, const Matrix& couplings,
             Root& root) const {
    // A count of events is not 3 standard errors from none until it passes 3^2.
    constexpr double least_events = 10;
    const bool at_bound = root.at_bound;
    const Indices unbounded = those(all_, [&](Index j) { return root.std_error[j] == infinity; });
    check_tails(tails, root);
    for (const Index j : unbounded) {
      const std::string rare = tails.note_of_fewer_than(least_events);
      root.give_up(j, rare.empty() ? unbounded_note : rare);
    }
    allow_for_slope(dof, tested, root);
    if (root.converged || root.at_bound) return;
    if (at_bound) return root.give_up(root.note);  // A lost entry could release the bound.
    spread_losses(couplings, root);
  }

 private:
  /// A slope with a smaller effective size has a relative error over 40%, and may be only noise.
  static constexpr double least_slope_size = 6;

  static Matrix pattern(Matrix values) {
    for (Index i = 0; i < values.size(); ++i) values.data()[i] = values.data()[i] != 0 ? 1 : 0;
    return values;
  }

  /// A row that no draw moves may be a constraint. But an entry that only such rows decide has an
  /// error of 0, which one more draw could prove wrong, unless it is a bound that decides. A bound
  /// holds a row of rare events only if more events, of size 1, could not turn its mean.
  void check_tails(const FieldTails& tails, Root& root) const {
    const Vector margins = pool_.margins();
    const Vector residual = pool_.field().at(pool_.root().theta);
    const bool any_held = *std::min_element(margins.begin(), margins.end()) < -clear_margin;
    for (const Index i : all_) {
      if (pool_.field().at_jump[i]) continue;
      const Tails& row = tails.row(i);
      const bool held = pool_.root().held[i] && margins[i] < -clear_margin;
      const bool could_turn = std::abs(residual[i]) < rare_event_bound(row.events(), row.count());
      const bool rare = row.is_rare() && (held ? could_turn : row.events() > 0);
      const std::string fault =
          rare ? rare_event_note(row.events(), row.count()) : heavy_tail_note(row);
      for (const Index j : all_) {
        if (!fault.empty() && (held || rows_(j, i) > 0)) root.give_up(j, fault);
      }
      const auto adds_noise = [&](Index k) { return rows_(i, k) > 0 && tails.row(k).events() > 0; };
      if (!any_held && std::none_of(all_.begin(), all_.end(), adds_noise))
        root.give_up(i, rare_event_note(0, row.count()));
    }
  }

  /// A variance on v degrees of freedom has the relative variance 2 / v. The slope's is 1 / N for
  /// the effective size N, which squaring multiplies by 4, so Satterthwaite's rule adds 2 / N to
  /// 1 / v. The test of an entry that rests on no other needs no slope.
  void allow_for_slope(double dof, const Indices& tested, Root& root) const {
    double least = infinity;
    for (const Index j : all_) {
      const auto is_other = [&](Index k) { return k != j && entries_(j, k) > 0; };
      const bool needless = std::binary_search(tested.begin(), tested.end(), j) &&
                            std::none_of(all_.begin(), all_.end(), is_other);
      const double size = needless ? infinity : slope_size(j);
      if (!(dof >= 1 && size >= least_slope_size)) root.give_up(j, no_slope_note);
      if (root.std_error[j] != infinity) least = std::min(least, size);
    }
    root.dof = std::max(1 / (1 / dof + 2 / least), 1.0);
  }

  void spread_losses(const Matrix& couplings, Root& root) const {
    const Indices jumps = marked(pool_.field().at_jump);
    if (!jumps.empty() && couplings.size() == 0) return root.give_up(root.note);
    Matrix rows = rows_;
    for (const Index j : jumps) rows(j, j) = 1;
    const Matrix involved = jumps.empty() ? entries_ : product(rows, couplings);
    Indices lost = those(all_, [&](Index j) { return root.std_error[j] == infinity; });
    for (std::size_t next = 0; next < lost.size(); ++next) {
      for (const Index j : all_) {
        if (root.std_error[j] == infinity || involved(j, lost[next]) == 0) continue;
        root.give_up(j, root.note);
        lost.push_back(j);
      }
    }
  }

  const PooledRoot& pool_;
  Indices all_;
  Matrix rows_;     ///< Not 0 where an entry rests on a row of H.
  Matrix entries_;  ///< The same for another entry.
};

}  // namespace sacpp::detail
