#pragma once

#include <algorithm>
#include <deque>
#include <string>
#include <vector>

#include "sacpp/chaos/assemble.hpp"
#include "sacpp/chaos/entry_fit.hpp"

namespace sacpp {

/// theta(w), its noise and its slope, as all the stages so far show them.
class StagedFit {
 public:
  StagedFit(const LearnerSetup& setup, const std::vector<Stage>& stages,
            const std::vector<FitMemory>& memory, bool dependent, Terms fixed)
      : setup_(setup),
        table_(stages, setup.options.noise > 0),
        values_(setup.inputs),
        fixed_(std::move(fixed)),
        dependent_(dependent) {
    if (empty()) return;
    table_.clip_where_bound(setup.limits(table_.value.cols()));
    values_.move_to(table_.w);
    for (Index j = 0; j < table_.value.cols(); ++j) {
      entries_.emplace_back(setup.inputs, table_, values_, j,
                            j < length(memory) ? memory[j] : FitMemory(), dependent, fixed_);
    }
  }

  StagedFit(const StagedFit&) = delete;
  StagedFit& operator=(const StagedFit&) = delete;

  bool empty() const { return table_.rows() == 0; }

  std::vector<FitMemory> memory() const {
    std::vector<FitMemory> all;
    all.reserve(entries_.size());
    for (const EntryFit& entry : entries_) all.push_back(entry.memory);
    return all;
  }

  ScaleModel slope(Index j) const {
    return {setup_.inputs, table_.w, table_.importance, table_.slope.col(j), table_.support.col(j)};
  }

  Forecast forecast(const RowMatrix& w, Index size) const {
    TermValues values(setup_.inputs);
    values.move_to(w);
    Forecast found{setup_.first_series(size).at(values), Matrix::Zero(w.rows(), size),
                   Matrix::Zero(w.rows(), size), Vector::Constant(size, 1e3),
                   !table_.thin && !table_.atoms && !is_shallow()};
    for (Index j = 0; j < length(entries_); ++j) {
      found.anchor.col(j) = entries_[j].series().at(values);
      found.deviation.col(j) = entries_[j].variance.at(values).sqrt();
      if (table_.thin) continue;
      const ScaleModel model = slope(j);
      found.slope.col(j) = model.at(values);
      found.scatter[j] = model.scatter();
    }
    return found;
  }

  ChaosExpansion expansion() const {
    const std::string fatal = fatal_doubt();
    std::vector<const SparseFit*> fits;
    Vector unresolved(length(entries_));
    for (const EntryFit& entry : entries_) {
      unresolved[length(fits)] = fatal.empty() ? entry.memory.misfit : infinity;
      fits.push_back(&entry.fit());
    }
    ChaosExpansion found =
        assemble(setup_, fits, fixed_, table_.importance * table_.size, unresolved);
    found.warning = fatal.empty() && fixed_.empty() ? misfit_doubt(found.coefficients()) : fatal;
    return found;
  }

 private:
  /// With few events in a visit, a Newton step spans so much of a curved tail that it falls short,
  /// and keeps part of the anchor's error. Each visit's own root is then the better value.
  bool is_shallow() const { return !dependent_ && table_.depth >= 0 && table_.depth < 6; }

  std::string fatal_doubt() const {
    if (table_.rootless > 0.02) {
      return message("the field has no root at about ", std::round(100 * table_.rootless),
                     "% of the values of w tried");
    }
    const bool short_of_terms = length(entries_[0].fit().terms()) < length(fixed_);
    if (table_.thin || table_.rows() < 8 || short_of_terms)
      return "too few draws to resolve theta(w): run the learner for longer";
    return {};
  }

  /// With one input: whether a small but real part of the variance is spread over high degrees.
  bool has_long_tail(const VectorView& coefficients) const {
    const Index n = coefficients.size();
    const double tail =
        coefficients.tail(n / 2).squaredNorm() / coefficients.tail(n - 1).squaredNorm();
    return setup_.inputs.size() == 1 && n >= 20 && tail > 4e-3 && tail < 0.05;
  }

  std::string misfit_doubt(const Matrix& coefficients) const {
    for (Index j = 0; j < length(entries_); ++j) {
      const double misfit = entries_[j].memory.misfit;
      const double share =
          misfit / (misfit + coefficients.col(j).tail(coefficients.rows() - 1).squaredNorm());
      if (!(share > 1.5e-3) && has_long_tail(coefficients.col(j))) {
        return "the basis is not resolving theta(w): its coefficients decay slowly, as at a jump";
      }
      if (!(share > 1.5e-3)) continue;
      return message("the basis is not resolving theta(w): ", std::round(1e4 * share) / 100,
                     "% of its variance is unexplained. It may have a jump, or need more draws");
    }
    return {};
  }

  const LearnerSetup& setup_;
  NodeTable table_;
  TermValues values_;
  Terms fixed_;
  bool dependent_;
  std::deque<EntryFit> entries_;
};

}  // namespace sacpp
