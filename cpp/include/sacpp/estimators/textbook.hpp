#pragma once

#include <optional>
#include <type_traits>

#include "sacpp/detail/solvers/robbins_monro.hpp"
#include "sacpp/estimators/steps.hpp"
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
    archive("solver", solver_)("step", step_)("moments", moments_);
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
    Vector rows;
    std::vector<Visit> visits;
  };

  static Index size(Index columns, const Options& options) {
    const Index count = Step::size(columns - responses, options);
    require(count <= 10 * max_columns, "level has too many values for this many columns");
    return count;
  }

  void feed(const Table& table, const Screen& screen, bool single, Tally& tally) {
    const Index features = table.features();
    const Index size = single ? 1 : std::clamp<Index>(16384 / features, 8, 248);
    for (Index first = 0; first < table.rows(); first += size) {
      const Index count = std::min(size, table.rows() - first);
      if (!single) table.read_ahead(first + size, size);
      if (const double* rows = clean_rows(table, first, count)) {
        run(rows, features, count, nullptr, single);
        tally.seen += count;
      } else {
        if (backup_.buffer.cols() != table.columns()) backup_.buffer = BlockBuffer(table.columns());
        backup_.buffer.clear();
        const Tally read = screen.read(table, first, count, backup_.buffer, size);
        const Block block = backup_.buffer.block();
        double* transposed = room_for(block.rows() * features);
        transpose(block.values.data(), block.values.outerStride(),
                  Matrix::Map(transposed, features, block.rows()));
        backup_.y = block.values.rightCols<1>();
        run(transposed, features, block.rows(), block.weights, single);
        if (moments_) moments_->add(block);
        tally.merge(read);
      }
      if (single) return;
      solver_.require_finite();
      poll_interrupt();
    }
  }

  /// Storage for rows, followed by the zeros that a `Visit` may read.
  double* room_for(Index values) {
    if (backup_.rows.size() < values + kernels::lanes) backup_.rows.resize(values + kernels::lanes);
    kernels::store(&backup_.rows[values], kernels::splat(0));
    return backup_.rows.data();
  }

  /// The rows one after the other, with their y read, if they lie so and need no screening.
  const double* clean_rows(const Table& table, Index first, Index count) {
    const Panel& x = table.x.front();
    if (is_mean || table.x.size() > 1 || table.weights || !x.has_packed_rows()) return nullptr;
    const double* rows = nullptr;
    if (x.has_plain_rows() && x.cols() >= kernels::lanes) {
      rows = x.row(first);
    } else {
      x.read_packed(first, count, room_for(count * x.cols()));
      rows = backup_.rows.data();
    }
    backup_.y.resize(count);
    if (table.y) table.y->read(first, backup_.y);
    return kernel.are_finite(rows, count * x.cols()) && is_clean(backup_.y) ? rows : nullptr;
  }

  static bool is_clean(const Vector& y) {
    if (Step::response == Response::label) return Screen::are_labels(y);
    return Step::response == Response::none || all_finite(y);
  }

  /// A row of weight w takes ceil(w) steps, the last of them partial; at most 1,024, each longer.
  void run(const double* rows, Index features, Index count, const double* weights, bool single) {
    if (single && count == 1) return take_or_refuse({rows, responses == 1 ? backup_.y[0] : 0, 1});
    std::vector<Visit>& visits = backup_.visits;
    visits.resize(weights == nullptr ? count : 0);
    for (Index i = 0; i < count; ++i) {
      const Visit whole{rows + i * features, responses == 1 ? backup_.y[i] : 0, 1};
      if (weights == nullptr) {
        visits[i] = whole;
        continue;
      }
      const double each = std::max(1.0, weights[i] / 1024);
      for (int k = 0; k * each < weights[i]; ++k) {
        visits.push_back({whole.x, whole.y, std::min(each, weights[i] - k * each)});
      }
    }
    solver_.move_many(Index(visits.size()), [&](Vector& theta, const double* gains, Index first,
                                                Index size, WeightedSum* batch) {
      step_(theta, {&visits[first], gains, size, solver_.steps(), batch});
    });
  }

  void take_or_refuse(const Visit& visit) {
    backup_.theta = solver_.theta();
    solver_.move([&](Vector& theta, double gain) {
      step_(theta, {&visit, &gain, 1, solver_.steps(), nullptr});
      if (all_finite(theta)) return;
      theta = backup_.theta;
      solver_.diverged();
    });
  }

  RobbinsMonro solver_;
  Step step_;
  std::optional<MeanSummary> moments_;  ///< Gives a mean its variances.
  Scratch<Backup> backup_;
};

}  // namespace sacpp
