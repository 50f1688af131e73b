#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/detail/methods/model.hpp"
#include "sacpp/detail/methods/working_memory.hpp"
#include "sacpp/detail/stats/intervals.hpp"
#include "sacpp/estimators/pass.hpp"

namespace sacpp {

/// Estimates from a stream of rows. A call that throws leaves the estimator as it was. `Mean`,
/// `LinearRegression` and the others are this, with a model.
class AnyEstimator {
 public:
  AnyEstimator(const detail::Model& model, Options options)
      : model_(&model), options_(std::move(options)) {
    validate(options_);
  }

  /// Starts afresh; by default, with the exact M-estimate. `partial_fit` may continue from it.
  AnyEstimator& fit(const Table& table) {
    AnyEstimator fresh = blank();
    fresh.partial_fit(table);
    const detail::Screen screen = fresh.format_.screen(options_, table);
    const detail::Source whole(table, screen, detail::thread_count(options_.n_jobs));
    fresh.finish(std::cref(whole), true);
    return *this = std::move(fresh);
  }

  /// Hands each chunk of some rows to its argument, anew at each call.
  using Chunks = std::function<void(const std::function<void(const Table&)>&)>;

  /// The same on rows that need not fit in memory. It reads them two or three times as a rule.
  AnyEstimator& fit_chunks(const Chunks& chunks) {
    AnyEstimator fresh = blank();
    chunks([&](const Table& table) { fresh.first_pass(table); });
    fresh.finish_fit([&](Pass& pass) { chunks([&](const Table& table) { pass.add(table); }); });
    return *this = std::move(fresh);
  }

  /// `fit_chunks` in two parts, for rows on several machines. This one is `partial_fit`, and notes
  /// which rows it took. Estimators that made it on other rows may be merged.
  AnyEstimator& first_pass(const Table& table) {
    const detail::Crew crew;
    partial_fit(table);
    first_pass_.add(table, detail::thread_count(options_.n_jobs));
    return *this;
  }

  /// Makes the fit exact. `read` must give all the rows of the first pass to each `Pass`.
  AnyEstimator& finish_fit(const std::function<void(Pass&)>& read) {
    const detail::MakePass make_pass = [&](const std::vector<detail::RowSums*>& sums) {
      Pass pass(*model_, options_, format_, first_pass_, passes_, sums);
      read(pass);
      pass.deliver(sums);
    };
    finish(make_pass, false);
    return *this;
  }

  /// Takes the next rows. Memory does not grow with the stream.
  AnyEstimator& partial_fit(const Table& table) {
    table.check_shapes();
    const bool first = !state_;
    const Count seen = tally_.seen;
    std::optional<detail::RowFormat> before;
    if (first || format_.coding()) before = format_;
    try {
      if (first) {
        format_.start(*model_, options_, table);
        start();
      }
      format_.check(*model_, table);
      if (format_.add_levels(table)) recode();
      memory_.run(
          [&] { state_->absorb(table, format_.screen(options_, table), options_, tally_); });
    } catch (...) {
      if (tally_.seen > seen) {
        forget_result();
      } else if (before) {
        format_ = std::move(*before);
        first ? state_.reset() : recode();
      }
      throw;
    }
    if (tally_.seen > seen || (before && before->coding() != format_.coding() && !exact_))
      forget_result();
    return *this;
  }

  /// Takes a panel of one row.
  AnyEstimator& update_from(const Panel& x, std::optional<double> y = {}) {
    row_.x.assign(1, x);
    row_.y.reset();
    if (y) row_.y.emplace(&*y, 1, 1, sizeof(double), sizeof(double));
    return partial_fit(row_);
  }

  /// Absorbs an estimator that saw other rows, under the same options.
  AnyEstimator& merge(const AnyEstimator& other) {
    if (&other == this) return merge(AnyEstimator(other));
    require(model_ == other.model_, "cannot merge a ", other.model_->kind(), " into a ",
            model_->kind());
    const char* conflict = options_.conflict(other.options_);
    require(conflict == nullptr, "cannot merge estimators that differ in ",
            conflict != nullptr ? conflict : "");
    if (!other.state_) return *this;
    detail::RowFormat both = state_ ? format_ : other.format_;
    if (!format_.names.empty()) both.names = format_.names;
    const std::vector<int> ids = both.merge(other.format_);
    both.check_options(*model_, options_);
    format_ = std::move(both);
    state_ ? recode() : start();
    const InterruptScope whole_or_nothing(nullptr);
    memory_.run([&] {
      if (ids.empty()) return state_->merge(*other.state_, options_);
      const std::unique_ptr<detail::MethodState> theirs = other.state_->clone();
      theirs->recode(format_.coding(), ids);
      state_->merge(*theirs, options_);
    });
    first_pass_.merge(other.first_pass_);
    if (other.tally_.seen > 0) forget_result();
    tally_.merge(other.tally_);
    return *this;
  }

  /// Worked out on the first call after a change. Unlike the other const members, it and those
  /// that read it must not be called from two threads at once.
  const Result& result() const { return findings().result; }

  const detail::Findings& findings() const {
    require<UnavailableError>(bool(state_), model_->kind(), " has seen no rows yet");
    if (!cached_) cached_ = compute(nullptr);
    return *cached_;
  }

  /// Flat; a regression's intercept is first, and a matrix goes row by row.
  const Vector& estimate() const { return result().estimate; }

  const Vector& std_error() const {
    require<UnavailableError>(result().no_errors.empty(), result().no_errors);
    return result().std_error;
  }

  /// One row (low, high) for each entry of the estimate.
  Matrix conf_int(double confidence = 0.95) const {
    checked_probability(confidence, "confidence");
    const Vector& errors = std_error();
    const Matrix& sides = result().sides;
    const auto side = [&](Index k) { return sides.size() > 0 ? Vector(sides.col(k)) : errors; };
    return detail::confidence_intervals(estimate(), side(0), side(1), result().dof, confidence);
  }

  const detail::Model& model() const { return *model_; }
  const Options& options() const { return options_; }
  Index n_features() const { return format_.features(); }
  Count n_samples_seen() const { return tally_.seen; }
  Count n_omitted() const { return tally_.omitted; }
  /// How often the last `fit` read its rows; 1 for a stream.
  int n_passes() const { return passes_; }

  /// The shape of the rows and of the parameter, once there are rows.
  const detail::Specification& spec() const { return format_.spec(); }
  const detail::RowFormat& format() const { return format_; }

  /// The names of X's columns, for messages.
  const std::vector<std::string>& names() const { return format_.names; }
  void set_names(std::vector<std::string> names) { format_.names = std::move(names); }

  /// Changes the options that the rows seen so far do not depend on.
  void set_options(Options options) {
    validate(options);
    format_.check_options(*model_, options);
    const char* conflict = options_.conflict(options);
    require(conflict == nullptr, conflict != nullptr ? conflict : "",
            " cannot change in the middle of a stream: call fit, or start a new estimator");
    const bool same_start =
        options.theta0.size() == options_.theta0.size() && options.theta0 == options_.theta0;
    require(!state_ || options.method == Method::newton || same_start,
            "theta0 cannot change in the middle of a stream: call fit");
    if (options.cov_type != options_.cov_type) forget_result();
    options_ = std::move(options);
  }

  void serialize(detail::Archive& archive) {
    archive("options", options_)("tally", tally_)
        .added("first_pass", first_pass_)
        .added("passes", passes_);
    if (archive.loading()) validate(options_);
    format_.serialize(archive, *model_, options_);
    std::optional<Result> exact;
    std::optional<detail::Sandwich> sandwich;
    if (exact_) {
      exact = cached_->result;
      sandwich = cached_->sandwich;
    }
    archive("exact_result", exact).added("exact_sandwich", sandwich, spec());
    if (archive.loading() && n_features() > 0) start();
    if (archive.loading() && exact) {
      archive.expect(state_ && has_size(*exact, sandwich));
      exact_ = true;
      cached_ = std::make_shared<detail::Findings>(std::move(*exact), std::move(sandwich));
    }
    if (state_) archive("state", *state_, spec(), options_);
  }

 private:
  void validate(const Options& options) const {
    options.validate();
    model_->validate(options);
  }

  AnyEstimator blank() const {
    AnyEstimator fresh(*model_, options_);
    fresh.set_names(names());
    return fresh;
  }

  void start() {
    state_ = detail::Owned<detail::MethodState>(model_->method(spec(), options_));
    recode();
  }

  void recode() {
    detail::Specification widest = spec();
    if (format_.coding()) {
      state_->recode(format_.coding(), {});
      widest.features = format_.coding()->ids();
    }
    memory_ = {model_->kind(), widest, state_->matrices()};
  }

  void finish(const detail::MakePass& pass, bool in_memory) {
    constexpr const char* no_rows =
        "fit needs at least one complete row whose sample_weight is not zero";
    require(bool(state_), no_rows);
    if (format_.coding()) format_.coding()->refuse_id_columns(tally_.seen, names());
    passes_ = 1;
    const auto counted = [&](const std::vector<detail::RowSums*>& sums) {
      ++passes_;
      pass(sums);
    };
    const detail::AllRows whole{tally_.seen, counted, in_memory};
    auto found = compute(&whole);
    require(tally_.seen > tally_.weightless, no_rows);
    require(
        found->result.estimate.size() > 0,
        "the model has no coefficient: X's factors have one level each, and there is no intercept");
    cached_ = std::move(found);
    exact_ = options_.method == Method::newton;
    first_pass_ = {};
  }

  /// Whether a stored exact result suits these rows.
  bool has_size(const Result& result, const std::optional<detail::Sandwich>& sandwich) const {
    if (!sandwich)
      return !format_.coding() && result.estimate.size() == model_->size(spec(), options_);
    const detail::Layout* const layout = sandwich->coordinates.spec().layout.get();
    const Index ids = format_.coding() ? format_.coding()->ids() : spec().features;
    bool known = layout == nullptr || (Index(layout->features.size()) <= ids &&
                                       (format_.coding() || layout->references.empty()));
    for (Index id = 0; layout != nullptr && id < spec().features; ++id)
      known = known && layout->feature_of(id) >= 0;
    return known && result.no_errors.empty() &&
           result.estimate.size() == Index(detail::reported_entries(sandwich->coordinates).size());
  }

  std::shared_ptr<const detail::Findings> compute(const detail::AllRows* whole) const {
    auto found = std::make_shared<detail::Findings>();
    memory_.run([&] { *found = state_->result(options_, whole); });
    model_->finish(options_, found->result);
    return found;
  }

  void forget_result() {
    cached_.reset();
    exact_ = false;
    passes_ = 1;
  }

  const detail::Model* model_;
  Options options_;
  detail::RowFormat format_;
  detail::Tally tally_;
  detail::Owned<detail::MethodState> state_;  ///< Null before the first rows.
  detail::WorkingMemory memory_;
  detail::Fingerprint first_pass_;
  int passes_ = 1;
  mutable std::shared_ptr<const detail::Findings> cached_;
  bool exact_ = false;  ///< Whether the cached result is `fit`'s, which the state cannot redo.
  detail::Scratch<Table> row_;
};

/// The estimator of one model. The members that take rows return it, so that calls can be chained.
template <class Model>
class Estimator : public AnyEstimator {
 public:
  static constexpr const char* kind = Model::name;

  Estimator() : Estimator(Options()) {}
  explicit Estimator(Options options) : AnyEstimator(detail::the<Model>(), std::move(options)) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): only the returned type differs.
  Estimator& fit(const Table& table) { return AnyEstimator::fit(table), *this; }
  Estimator& fit(const Panel& x) { return fit(Table{{x}}); }
  Estimator& fit(const Panel& x, const Panel& y) { return fit(Table{{x}, y}); }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  Estimator& partial_fit(const Table& table) { return AnyEstimator::partial_fit(table), *this; }
  Estimator& partial_fit(const Panel& x) { return partial_fit(Table{{x}}); }
  Estimator& partial_fit(const Panel& x, const Panel& y) { return partial_fit(Table{{x}, y}); }

  /// Takes one row.
  Estimator& update(const VectorView& x, std::optional<double> y = {}) {
    return update_from(Panel(x).transposed(), y), *this;
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  Estimator& fit_chunks(const Chunks& chunks) { return AnyEstimator::fit_chunks(chunks), *this; }

  Estimator& merge(const Estimator& other) { return AnyEstimator::merge(other), *this; }
};

}  // namespace sacpp
