#pragma once

#include <optional>
#include <type_traits>
#include <vector>

#include "sacpp/fields/geometric_median.hpp"
#include "sacpp/fields/mean.hpp"
#include "sacpp/fields/quantile.hpp"
#include "sacpp/solvers/robbins_monro.hpp"
#include "sacpp/summaries/mean.hpp"
#include "sacpp/summaries/staged.hpp"

namespace sacpp {

/// A step of a regression: its scalar field, lifted by the row's regressors.
template <class Field>
class RegressionStep {
 public:
  static constexpr Response response = Field::response;

  explicit RegressionStep(const Options& options)
      : field_(field_for<Field>(options)),
        lead_(options.fit_intercept ? 1 : 0),
        penalty_(options.penalty) {}

  Index size(Index features) const { return features + lead_; }

  /// After t rows the penalty weighs 1 / t against the mean loss. It is applied implicitly, which
  /// is stable at any step.
  void operator()(Vector& theta, double gain, const double* row, double y, Count t) const {
    auto coef = theta.tail(theta.size() - lead_);
    const auto x = Vector::Map(row, coef.size());
    const double step = gain * field_.slope(coef.dot(x) + (lead_ == 1 ? theta[0] : 0), y);
    coef -= step * x;
    if (lead_ == 1) theta[0] -= step;
    if (penalty_ > 0) coef /= 1 + gain * penalty_ / static_cast<double>(t);
  }

 private:
  Field field_;
  Index lead_;
  double penalty_;
};

/// A step of a location, or for quantiles, of one location a level.
template <class Field>
class LocationStep {
 public:
  static constexpr Response response = Response::none;

  explicit LocationStep(const Options& options) {
    if constexpr (std::is_same_v<Field, fields::Quantile>) {
      for (const double level : options.levels) fields_.emplace_back(level);
    } else {
      fields_.emplace_back();
    }
  }

  Index size(Index features) const { return features * Index(fields_.size()); }

  void operator()(Vector& theta, double gain, const double* row, double /*y*/, Count /*t*/) {
    if (h_.size() == 0) h_.resize(theta.size() / Index(fields_.size()));
    Index first = 0;
    for (const Field& field : fields_) {
      auto part = theta.segment(first, h_.size());
      field(part, Vector::Map(row, h_.size()), h_);
      part -= gain * h_;
      first += h_.size();
    }
  }

 private:
  std::vector<Field> fields_;
  Vector h_;
};

/// The Robbins-Monro recursion on the raw rows, one step a row, with or without averaging.
template <class Step>
class Textbook {
 public:
  static constexpr Index max_features = max_columns;

  Textbook() = default;

  Textbook(Index columns, const Options& options)
      : solver_(options.start(size(columns, options)), options.step.value_or(PowerStep()),
                options.method == Method::averaged) {
    if (is_mean) moments_ = MeanSummary(columns, {});
  }

  /// Bad rows and divergence leave the recursion as it was.
  void absorb(const Table& table, const Screen& screen, const Options& options, Tally& tally) {
    // One unweighted row can be refused before it changes anything, which spares `update` a copy.
    if (table.rows() == 1 && !table.weights && !is_mean) {
      return feed<true>(table, screen, options, tally);
    }
    backup_.solver = solver_;
    backup_.moments = moments_;
    const Tally counted = tally;
    try {
      feed<false>(table, screen, options, tally);
    } catch (...) {
      solver_ = backup_.solver;
      moments_ = backup_.moments;
      tally = counted;
      throw;
    }
  }

  void merge(const Textbook& other, const Options& options) {
    solver_.merge(other.solver_);
    if (moments_ && other.moments_) moments_->merge(*other.moments_, options);
  }

  Result result(const Options& options, const Source* /*whole*/) const {
    const Index size = solver_.theta().size();
    Result result = Result::unknown(size, is_mean ? size : 0);
    if (solver_.steps() == 0) return result;
    result.estimate = solver_.estimate();
    require<DivergenceError>(all_finite(result.estimate), "the average of the iterates diverged");
    if (moments_)
      result.companion = moments_->result(BlockBuffer(size).block(), {}, nullptr).companion;
    if (options.method == Method::averaged && !solver_.average().empty()) {
      result.errors = solver_.average().std_error();
    } else {
      result.no_errors =
          "method=\"sgd\" has no standard errors: use method=\"newton\" or \"averaged\"";
    }
    return result;
  }

  bool is_for(Index columns, const Options& options) const {
    return solver_.theta().size() == size(columns, options) && solver_.is_unbounded() &&
           moments_.has_value() == is_mean && (!moments_ || moments_->is_for(columns, {}));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(solver_, moments_);
  }

 private:
  static constexpr bool is_mean = std::is_same_v<Step, LocationStep<fields::Mean>>;
  static constexpr Index responses = Step::response == Response::none ? 0 : 1;

  struct Backup {
    RobbinsMonro solver;
    std::optional<MeanSummary> moments;
    Vector theta;
    Vector y;
    BlockBuffer buffer;
    Matrix rows;
  };

  static Index size(Index columns, const Options& options) {
    const Index count = Step(options).size(columns - responses);
    require(count <= 10 * max_columns, "level has too many values for this many columns");
    return count;
  }

  template <bool Careful>
  void feed(const Table& table, const Screen& screen, const Options& options, Tally& tally) {
    Step step(options);
    const Panel& x = table.x.front();
    const Index features = table.features();
    const Index size = std::clamp<Index>(2048 / features, 4, 256);
    const bool plain = table.x.size() == 1 && !table.weights && !is_mean && x.has_plain_rows() &&
                       (x.row_step() == features || table.rows() == 1);
    for (Index first = 0; first < table.rows(); first += size) {
      const Index count = std::min(size, table.rows() - first);
      backup_.y.resize(count);
      if (table.y) table.y->read(first, backup_.y);
      if (plain && Screen::are_finite(x.row(first), count * features) && is_clean(backup_.y)) {
        run<Careful>(step, x.row(first), features, count, nullptr);
        tally.seen += count;
      } else {
        if (backup_.buffer.cols() != table.columns()) backup_.buffer = BlockBuffer(table.columns());
        backup_.buffer.clear();
        const Tally read = screen.read(table, first, count, backup_.buffer, size);
        const Block block = backup_.buffer.block();
        backup_.rows = block.values.leftCols(features).transpose();
        backup_.y = block.values.rightCols<1>();
        run<Careful>(step, backup_.rows.data(), features, block.rows(), block.weights);
        if (moments_) moments_->add(block);
        tally.merge(read);
      }
      if (Careful) return;
      solver_.require_finite();
      poll_interrupt();
    }
  }

  static bool is_clean(const Vector& y) {
    if (Step::response == Response::label) return Screen::are_labels(y);
    return Step::response == Response::none || all_finite(y);
  }

  /// A row of weight w takes ceil(w) steps, the last of them partial; at most 1,024, each longer.
  template <bool Careful>
  void run(Step& step, const double* rows, Index features, Index count, const double* weights) {
    const Index ahead = count * features;
    for (Index i = 0; i < count; ++i) {
      const double* row = rows + i * features;
      for (Index j = 0; j < features; j += 8) kernels::prefetch(row, ahead + j);
      const double y = backup_.y[i];
      const auto move = [&](double share) {
        solver_.move(
            [&](Vector& theta, double gain) {
              if (Careful) backup_.theta = theta;
              step(theta, gain * share, row, y, solver_.steps() + 1);
              if (!Careful || all_finite(theta)) return;
              theta = backup_.theta;
              solver_.diverged();
            },
            share);
      };
      if (weights == nullptr) {
        move(1);
        continue;
      }
      const double each = std::max(1.0, weights[i] / 1024);
      for (int k = 0; k * each < weights[i]; ++k) move(std::min(each, weights[i] - k * each));
    }
  }

  RobbinsMonro solver_;
  std::optional<MeanSummary> moments_;  ///< Gives a mean its variances.
  Scratch<Backup> backup_;
};

}  // namespace sacpp
