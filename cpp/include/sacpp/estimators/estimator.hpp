#pragma once

#include <algorithm>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/detail/methods/model.hpp"
#include "sacpp/detail/methods/working_memory.hpp"
#include "sacpp/detail/stats/intervals.hpp"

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
    AnyEstimator fresh(*model_, options_);
    fresh.names_ = names_;
    fresh.partial_fit(table);
    const detail::Screen screen = fresh.screen();
    const detail::Source whole(table, screen, detail::thread_count(options_.n_jobs));
    fresh.cached_ = fresh.compute(&whole);
    bool has_weight = !std::isnan(fresh.cached_->estimate[0]);
    if (!has_weight) whole.for_each([&](const detail::Block&, Index) { has_weight = true; });
    require(has_weight, "fit needs at least one complete row whose sample_weight is not zero");
    fresh.exact_ = options_.method == Method::newton;
    return *this = std::move(fresh);
  }

  /// Takes the next rows. Memory does not grow with the stream.
  AnyEstimator& partial_fit(const Table& table) {
    table.check_shapes();
    const bool first = !state_;
    const Count seen = tally_.seen;
    try {
      if (first) start(table.features(), table.offset.has_value());
      check_columns(table);
      require(table.y.has_value() == spec_.is_regression(), model_->kind(),
              spec_.is_regression() ? " needs y" : " takes no y");
      memory_.run([&] { state_->absorb(table, screen(), options_, tally_); });
    } catch (...) {
      if (tally_.seen > seen) forget_result();
      if (first && tally_.seen == 0) state_.reset();
      throw;
    }
    if (tally_.seen > seen) forget_result();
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
    if (!state_) start(other.spec_.features, other.spec_.offset);
    require(spec_.features == other.spec_.features, "cannot merge an estimator of ",
            other.spec_.features, " features into one of ", spec_.features);
    require(spec_.offset == other.spec_.offset,
            "cannot merge rows with an offset and rows without");
    if (names_.empty()) names_ = other.names_;
    const InterruptScope whole_or_nothing(nullptr);
    memory_.run([&] { state_->merge(*other.state_, options_); });
    if (other.tally_.seen > 0) forget_result();
    tally_.merge(other.tally_);
    return *this;
  }

  /// Worked out on the first call after a change. Unlike the other const members, it and those
  /// that read it must not be called from two threads at once.
  const Result& result() const {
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
  Index n_features() const { return state_ ? spec_.features : 0; }
  Count n_samples_seen() const { return tally_.seen; }
  Count n_omitted() const { return tally_.omitted; }

  /// The shape of the rows and of the parameter, once there are rows.
  const detail::Specification& spec() const { return spec_; }

  /// Throws unless the table has the columns of the earlier rows.
  void check_columns(const Table& table) const {
    require(table.features() == spec_.features, "X has ", table.features(), " features, but ",
            model_->kind(), " is expecting ", spec_.features, " features as input");
    require(table.offset.has_value() == spec_.offset, "the first rows came with",
            spec_.offset ? "" : "out", " an offset, and so must all others");
  }

  /// The names of X's columns, for messages.
  const std::vector<std::string>& names() const { return names_; }
  void set_names(std::vector<std::string> names) { names_ = std::move(names); }

  /// Changes the options that the rows seen so far do not depend on.
  void set_options(Options options) {
    validate(options);
    const char* conflict = options_.conflict(options);
    require(conflict == nullptr, conflict != nullptr ? conflict : "",
            " cannot change in the middle of a stream: call fit, or start a new estimator");
    if (options.cov_type != options_.cov_type) forget_result();
    options_ = std::move(options);
  }

  template <class Archive>
  void serialize(Archive& archive) {
    Index features = n_features();
    bool offset = spec_.offset;
    std::optional<Result> exact = exact_ ? cached_ : std::nullopt;
    archive("options", options_)("features", features)("offset", offset)("names", names_);
    archive("tally", tally_)("exact_result", exact);
    if (archive.loading()) {
      validate(options_);
      if (features != 0) start(features, offset);
      archive.expect(!exact || (state_ && exact->estimate.size() == model_->size(spec_, options_)));
      exact_ = exact.has_value();
      cached_ = std::move(exact);
    }
    if (state_) archive("state", *state_, spec_, options_);
  }

 private:
  void validate(const Options& options) const {
    options.validate();
    model_->validate(options);
  }

  void start(Index features, bool offset) {
    require(features >= 1, "X has 0 feature(s) while a minimum of 1 is required");
    const Index most = model_->max_features(options_);
    require(features <= most, "X has ", features, " columns, but this method of ", model_->kind(),
            " takes at most ", most);
    std::shared_ptr<const Loss> loss = model_->loss(options_);
    require(loss || !offset, model_->kind(), " takes no offset");
    spec_ = {features, loss, loss && options_.fit_intercept, offset};
    spec_.weight_type = options_.weight_type;
    detail::Owned<detail::MethodState> state(model_->method(spec_, options_));
    memory_ = {model_->kind(), spec_, state->matrices()};
    state_ = std::move(state);
  }

  detail::Screen screen() const { return {spec_, options_.nan_policy, names_}; }

  Result compute(const detail::Source* whole) const {
    Result result;
    memory_.run([&] { result = state_->result(options_, whole); });
    model_->finish(options_, result);
    return result;
  }

  void forget_result() {
    cached_.reset();
    exact_ = false;
  }

  const detail::Model* model_;
  Options options_;
  detail::Specification spec_;
  std::vector<std::string> names_;
  detail::Tally tally_;
  detail::Owned<detail::MethodState> state_;  ///< Null before the first rows.
  detail::WorkingMemory memory_;
  mutable std::optional<Result> cached_;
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

  Estimator& merge(const Estimator& other) { return AnyEstimator::merge(other), *this; }
};

}  // namespace sacpp
