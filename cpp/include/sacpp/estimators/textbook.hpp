#pragma once

#include <optional>
#include <type_traits>

#include "sacpp/estimators/steps.hpp"
#include "sacpp/solvers/robbins_monro.hpp"
#include "sacpp/summaries/mean.hpp"

namespace sacpp {

/// The Robbins-Monro recursion on the raw rows, one step a row, with or without averaging.
template <class Step>
class Textbook {
 public:
  static constexpr Index max_features = max_columns;

  Textbook() = default;

  Textbook(Index columns, const Options& options)
      : solver_(options.start(size(columns, options)), options.step.value_or(PowerStep()),
                options.method == Method::averaged),
        step_(columns - responses, options) {
    if (is_mean) moments_ = MeanSummary(columns, {});
  }

  /// Bad rows and divergence leave the recursion as it was.
  void absorb(const Table& table, const Screen& screen, const Options& /*options*/, Tally& tally) {
    // One unweighted row can be refused before it is averaged, which spares `update` a large copy.
    const bool single = table.rows() == 1 && !table.weights && !is_mean;
    backup_.step = step_;
    if (!single) {
      backup_.solver = solver_;
      backup_.moments = moments_;
    }
    const Tally counted = tally;
    try {
      feed(table, screen, single, tally);
    } catch (...) {
      step_ = backup_.step;
      if (!single) {
        solver_ = backup_.solver;
        moments_ = backup_.moments;
      }
      tally = counted;
      throw;
    }
  }

  void merge(const Textbook& other, const Options& options) {
    solver_.merge(other.solver_);
    step_.restart_at(solver_.theta());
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
           step_.is_for(columns - responses, options) && moments_.has_value() == is_mean &&
           (!moments_ || moments_->is_for(columns, {}));
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive(solver_, step_, moments_);
  }

 private:
  static constexpr bool is_mean = std::is_same_v<Step, LocationStep<fields::Mean>>;
  static constexpr Index responses = Step::response == Response::none ? 0 : 1;

  struct Backup {
    RobbinsMonro solver;
    Step step;
    std::optional<MeanSummary> moments;
    Vector theta;
    Vector y;
    BlockBuffer buffer;
    Matrix rows;
  };

  static Index size(Index columns, const Options& options) {
    const Index count = Step::size(columns - responses, options);
    require(count <= 10 * max_columns, "level has too many values for this many columns");
    return count;
  }

  void feed(const Table& table, const Screen& screen, bool single, Tally& tally) {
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
        run(x.row(first), features, count, nullptr, single);
        tally.seen += count;
      } else {
        if (backup_.buffer.cols() != table.columns()) backup_.buffer = BlockBuffer(table.columns());
        backup_.buffer.clear();
        const Tally read = screen.read(table, first, count, backup_.buffer, size);
        const Block block = backup_.buffer.block();
        backup_.rows = block.values.leftCols(features).transpose();
        backup_.y = block.values.rightCols<1>();
        run(backup_.rows.data(), features, block.rows(), block.weights, single);
        if (moments_) moments_->add(block);
        tally.merge(read);
      }
      if (single) return;
      solver_.require_finite();
      poll_interrupt();
    }
  }

  static bool is_clean(const Vector& y) {
    if (Step::response == Response::label) return Screen::are_labels(y);
    return Step::response == Response::none || all_finite(y);
  }

  /// A row of weight w takes ceil(w) steps, the last of them partial; at most 1,024, each longer.
  void run(const double* rows, Index features, Index count, const double* weights, bool single) {
    if (single) backup_.theta = solver_.theta();
    for (Index i = 0; i < count; ++i) {
      const double* row = rows + i * features;
      for (Index j = 0; j < features; j += 8) kernels::prefetch(row, count * features + j);
      const double weight = weights != nullptr ? weights[i] : 1;
      const double each = std::max(1.0, weight / 1024);
      for (int k = 0; k * each < weight; ++k) {
        const double share = std::min(each, weight - k * each);
        const auto descend = [&](Vector& theta, double gain) {
          step_(theta, gain * share, row, backup_.y[i], solver_.steps() + 1);
          if (!single || all_finite(theta)) return;
          theta = backup_.theta;
          solver_.diverged();
        };
        solver_.move(descend, share);
      }
    }
  }

  RobbinsMonro solver_;
  Step step_;
  std::optional<MeanSummary> moments_;  ///< Gives a mean its variances.
  Scratch<Backup> backup_;
};

}  // namespace sacpp
