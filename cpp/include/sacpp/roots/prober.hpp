#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/roots/cross_product.hpp"
#include "sacpp/roots/differences.hpp"
#include "sacpp/roots/linearization.hpp"

namespace sacpp {

/// Measures the local models of the groups of a trial, many of them in each call of the field.
class Prober {
 public:
  struct Settings {
    double width = 2;    ///< A probe is to move the mean field by so many standard errors each way,
    double slack = 2.5;  ///< within this factor.
    bool contrast = false;
  };

  explicit Prober(Limits limits) : limits_(std::move(limits)) {}

  Settings settings;
  std::vector<Linearization> models;  ///< One a group, and maybe spare ones.

  const Limits& limits() const { return limits_; }

  /// Evaluates H at `point(group)` for each group, and passes its rows to `use(group, rows)`.
  template <class Point, class Use>
  void look(Trial& trial, const Indices& groups, bool central, const Point& point, const Use& use) {
    for (const Index group : groups) trial.admit(group, limits_.clip(point(group))[0]);
    trial.in_parts(groups, part_, [&](Index rows) {
      poll_interrupt();
      locate(trial, point, points_);
      make_room(h_, rows, points_.rows());
      trial.evaluate(part_, points_, central, h_.topRows(rows));
      Index first = 0;
      for (const Index group : part_) {
        use(group, h_.middleRows(first, trial.rows(group)));
        first += trial.rows(group);
      }
    });
  }

  /// Of a column of H, as a group gave it.
  template <bool WithGrain>
  static Reading reading(const Trial& trial, Index group, const double* column) {
    return reading<WithGrain>(trial, column, trial.rows(group), trial.set_aside(group));
  }

  /// Measures each group's mean and its noise at its theta. NaN marks a field that is not finite.
  void centre(Trial& trial, const Indices& groups) {
    look(
        trial, groups, true, [&](Index group) -> const Vector& { return models[group].theta; },
        [&](Index group, Eigen::Ref<Matrix> h) { describe(trial, group, h); });
  }

  /// Measures each group's slope by central differences on the same draws. H may be an indicator,
  /// so each probe is widened or narrowed until it moves the mean by a few standard errors.
  void slopes(Trial& trial, const Indices& groups) {
    const Index size = trial.shape().theta;
    searches_.resize(models.size());
    for (const Index group : groups) prepare(models[group], searches_[group]);
    Indices open;
    for (Index j = 0; j < size; ++j) {
      open.clear();
      for (const Index group : groups) {
        if (is_measured(models[group], j)) open.push_back(group);
        searches_[group].restart();
      }
      while (!open.empty()) probe(trial, open, j);
      for (const Index group : groups) {
        Linearization& model = models[group];
        model.bent = (j > 0 && model.bent) || searches_[group].bend > 0.6;
        if (is_measured(model, j)) model.depth = std::min(model.depth, searches_[group].depth);
      }
    }
    for (const Index group : groups) conclude(models[group]);
  }

 private:
  /// Of a probe whose response has no noise to speak of.
  static constexpr double full_support = 1e6;

  /// The search for one probe's length, as a multiple of its present one.
  struct Search {
    Matrix whitener;  ///< A factor of the mean's covariance.
    double too_short = 0;
    double too_long = infinity;
    double effect = 0;
    double depth = 0;
    double bend = 0;  ///< The second difference over the first, for a probe of two errors each way.
    int tries = 0;

    void restart() {
      too_short = 0, too_long = infinity, effect = 0, depth = 0, bend = 0, tries = 0;
    }
  };

  template <bool WithGrain>
  static Reading reading(const Trial& trial, const double* column, Index rows,
                         const PartialReading& rest) {
    Reading found = rest.with(read<WithGrain>(column, rows), rows);
    if (trial.serial()) found.error *= std::sqrt(serial_inflation(column, rows));
    if (trial.serial()) found.grain = 0;
    return found;
  }

  template <class Point>
  void locate(const Trial& trial, const Point& point, Matrix& points) const {
    points.resize(trial.shape().theta, static_cast<Index>(part_.size()));
    for (Index k = 0; k < points.cols(); ++k) points.col(k) = limits_.clip(point(part_[k]));
  }

  void describe(const Trial& trial, Index group, Eigen::Ref<Matrix>& h) {
    Linearization& model = models[group];
    const Index n = h.rows();
    const Index half = n / 2;
    model.mean.resize(h.cols());
    model.error.resize(h.cols());
    model.inflation = 1;
    for (Index j = 0; j < h.cols(); ++j) {
      const bool for_search = j == 0 && model.is_guess && !model.solved;
      const Reading found = for_search ? reading<true>(trial, group, &h(0, j))
                                       : reading<false>(trial, group, &h(0, j));
      if (j == 0) model.first_row = for_search ? found : Reading();
      model.mean[j] = found.mean;
      model.error[j] = found.error;
      if (trial.serial())
        model.inflation = std::max(model.inflation, serial_inflation(&h(0, j), n));
    }
    model.controlled = model.mean;
    if (!all_finite(model.mean)) return;
    const bool controls = trial.shape().controls > 0 && half >= 4 * (trial.shape().controls + 1);
    if (controls) {
      subtract_controls(trial, group, h);
      model.controlled = h.colwise().mean();
    }
    model.contrast.setZero(h.cols());
    for (Index j = 0; settings.contrast && half > 0 && j < h.cols(); ++j) {
      model.contrast[j] = read<false>(&h(0, j), half).mean - model.controlled[j];
    }
    if (h.cols() == 1 && !controls) {
      model.covariance = model.error.cwiseAbs2();
      return;
    }
    for (Index j = 0; j < h.cols(); ++j) {
      h.col(j).array() -= model.controlled[j];
      if (model.error[j] == 0) h.col(j).setZero();
    }
    model.covariance = gram_of(h);
    model.covariance *= model.inflation / static_cast<double>(n * std::max<Index>(n - 1, 1));
  }

  /// Each half of the group uses coefficients fitted on the other, so the mean stays unbiased.
  static void subtract_controls(const Trial& trial, Index group, Eigen::Ref<Matrix>& h) {
    const Shape& shape = trial.shape();
    const Matrix c = Eigen::Map<const RowMatrix>(trial.draws(group), h.rows(), shape.stride())
                         .rightCols(shape.controls);
    const Index half = h.rows() / 2;
    const Index rest = h.rows() - half;
    const auto fit = [&](Index first, Index rows) {
      const Matrix centred =
          c.middleRows(first, rows).rowwise() - c.middleRows(first, rows).colwise().mean();
      const Matrix target = h.middleRows(first, rows).rowwise() - h.row(first);
      return control_coefficients(cross_product(centred, centred), cross_product(centred, target));
    };
    const Matrix early = fit(0, half);
    const Matrix late = fit(half, rest);
    h.topRows(half) -= c.topRows(half) * late;
    h.bottomRows(rest) -= c.bottomRows(rest) * early;
  }

  static bool is_measured(const Linearization& model, Index j) {
    return !model.pinned(j) && !(model.reuses_exact && model.exact[j]);
  }

  static void prepare(Linearization& model, Search& search) {
    const Index size = model.theta.size();
    model.reuses_exact = model.reuses_exact && model.exact.size() == size && !model.any_pinned() &&
                         (model.error.array() > 0).all();
    model.response.resize(size, size);
    model.displacement.resize(size, size);
    model.leeway.setZero();
    model.depth = model.atom_depth;
    const bool exact = (model.error.array() == 0).all();
    if (exact || model.any_pinned()) {
      Vector lengths = model.probes.rowwise().norm();
      if (exact) lengths = 1e-6 * model.theta.cwiseAbs().cwiseMax(lengths);
      model.probes = lengths.asDiagonal();
    }
    for (Index j = 0; j < size; ++j) {
      const double least = std::max(1e-14 * std::abs(model.theta[j]), 1e-150);
      if (!(model.probes.row(j).cwiseAbs().maxCoeff() >= least)) model.probes(j, j) = least;
      model.support[j] = model.pinned(j) ? infinity : is_measured(model, j) ? 0 : full_support;
      if (model.support[j] == full_support) continue;
      model.displacement.col(j).setUnit(j);
      model.response.col(j).setZero();
      if (model.pinned(j)) model.response(j, j) = 1;
    }
    if (size > 1) search.whitener = model.whitener();
  }

  /// One try of probe j on the open groups; those that are done leave.
  void probe(Trial& trial, Indices& open, Index j) {
    const auto lower = [&](Index g) { return models[g].theta - models[g].probes.col(j); };
    const auto upper = [&](Index g) { return models[g].theta + models[g].probes.col(j); };
    for (const Index group : open) {
      trial.admit(group, limits_.clip(lower(group))[0]);
      trial.admit(group, limits_.clip(upper(group))[0]);
    }
    std::size_t kept = 0;
    trial.in_parts(open, part_, [&](Index rows) {
      poll_interrupt();
      locate(trial, lower, lower_points_);
      locate(trial, upper, points_);
      differences_.take(trial, part_, rows, lower_points_, points_, h_);
      for (Index k = 0, first = 0; k < points_.cols(); first += trial.rows(part_[k++])) {
        const Index group = part_[k];
        const Index n = trial.rows(group);
        lower_ = differences_.lower_sums().col(k) / static_cast<double>(n);
        lower_[0] = trial.set_aside(group).with({lower_[0]}, n).mean;
        if (!accept(trial, group, j, h_.middleRows(first, n))) open[kept++] = group;
      }
    });
    open.resize(kept);
  }

  bool accept(const Trial& trial, Index group, Index j, Eigen::Ref<Matrix> change) {
    Linearization& model = models[group];
    Search& search = searches_[group];
    const PartialReading unchanged{trial.set_aside(group).count, {0}};
    const Index size = change.cols();
    change_.resize(size);
    Reading signal{0, 0, 0};
    bool exact_row_moved = false;
    double strongest = 0;
    double bend = 0;
    for (Index i = 0; i < size; ++i) {
      signal = model.pinned(i) ? Reading{0, 0, 0}
                               : reading<false>(trial, &change(0, i), change.rows(), unchanged);
      change_[i] = signal.mean;
      if (model.error[i] > 0 && std::abs(signal.mean) > strongest * model.error[i]) {
        strongest = std::abs(signal.mean) / model.error[i];
        const double curve = std::abs(2 * (lower_[i] - model.mean[i]) + signal.mean);
        bend = std::max(curve - 3 * signal.error, 0.0) / std::abs(signal.mean);
      }
      if (model.error[i] > 0 || !(std::abs(signal.mean) > 1e-9 * std::abs(model.mean[i]))) continue;
      exact_row_moved = true;
      if (search.tries == 0 && signal.error <= 1e-6 * std::abs(signal.mean))
        model.leeway[i] += std::abs(signal.mean);
    }
    double effect = infinity;
    if (all_finite(change_)) {
      effect = size > 1 ? whitened_effect(trial, model, search, change, signal)
                        : (model.error[0] > 0 ? std::abs(signal.mean) / model.error[0] : 0);
      if (effect > 0 || exact_row_moved) {
        model.response.col(j) = change_;
        model.displacement.col(j) = limits_.clip(model.theta + model.probes.col(j)) -
                                    limits_.clip(model.theta - model.probes.col(j));
        model.support[j] = std::min(std::pow(signal.mean / signal.error, 2), full_support);
        const bool centred = model.displacement.col(j).isApprox(2 * model.probes.col(j), 0.01);
        search.bend = centred && strongest > 0.5 ? bend * 4 / strongest : 0;
        model.curvature = size == 1 && centred ? (2 * (lower_[0] - model.mean[0]) + change_[0]) /
                                                     model.probes.squaredNorm()
                                               : 0;
        // A probe that never cleared the noise has found a plateau, not a slope.
        if (centred && effect > 0 && effect < 0.3) model.response.col(j).setZero();
        search.depth = std::min(model.support[j] / std::max(effect, 1.0), 1 / search.bend);
      }
      if (effect == 0 && exact_row_moved) return true;
    }
    return !rescale(search, effect, model.probes.col(j), trial.serial() ? 8 : 40);
  }

  /// The length of the change in standard errors. `signal` gets its reading along itself, which
  /// takes the place of its first column.
  double whitened_effect(const Trial& trial, const Linearization& model, const Search& search,
                         Eigen::Ref<Matrix>& change, Reading& signal) const {
    Vector direction = solve_lower(search.whitener, model.noisy_part(change_));
    const double effect = direction.norm();
    search.whitener.transpose().triangularView<Eigen::Upper>().solveInPlace(direction);
    const Vector& along = effect > 0 ? direction : change_;
    change.col(0) = along[0] * change.col(0) + along[1] * change.col(1);
    for (Index i = 2; i < along.size(); ++i) change.col(0) += along[i] * change.col(i);
    signal = reading<false>(trial, change.data(), change.rows(), {});
    return effect;
  }

  /// Changes the probe's length, unless it will do or no better one is in reach.
  bool rescale(Search& search, double effect, Eigen::Ref<Vector> probe, int patience) const {
    const double ratio = effect / (2 * settings.width);
    if (ratio >= 1 / settings.slack && ratio <= settings.slack) return false;
    const bool saturated = ratio < 1 && effect > 0 && effect == search.effect && search.tries > 2 &&
                           search.too_long == infinity;
    (ratio < 1 ? search.too_short : search.too_long) = 1;
    search.effect = effect;
    if (saturated || ++search.tries >= patience) return false;
    if (search.too_long < 1.2 * search.too_short && effect > 0 && effect < infinity) return false;
    const double most = std::pow(4.0, 1 + search.tries / 2);
    double factor = std::clamp(1 / ratio, 1 / most, most);
    if (!(factor > 1.05 * search.too_short && factor < search.too_long / 1.05)) {
      factor = std::sqrt(search.too_short * search.too_long);
    }
    const double length = factor * probe.cwiseAbs().maxCoeff();
    if (!(length < 1e140 && length > 1e-150)) return false;
    probe *= factor;
    search.too_short /= factor;
    search.too_long /= factor;
    return true;
  }

  static void conclude(Linearization& model) {
    model.sloped = invert(model.response, model.decoder);
    model.exact = model.support == (model.sloped ? full_support : -1);
    model.reuses_exact = false;
    if (!model.sloped) return;
    model.inverse = model.displacement.lazyProduct(model.decoder);
    model.mask(model.inverse);
  }

  Limits limits_;
  std::vector<Search> searches_;
  Indices part_;
  Matrix points_;
  Matrix lower_points_;
  Matrix h_;
  Differences differences_;
  Vector change_;
  Vector lower_;  ///< The mean at the lower end of a probe.
};

}  // namespace sacpp
