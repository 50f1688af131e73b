#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "sacpp/detail/base/scratch.hpp"
#include "sacpp/detail/linalg/rows.hpp"
#include "sacpp/detail/methods/method_state.hpp"
#include "sacpp/detail/methods/row_steps.hpp"
#include "sacpp/detail/solvers/robbins_monro.hpp"
#include "sacpp/detail/summaries/mean.hpp"

namespace sacpp::detail {

/// The Robbins-Monro recursion on the raw rows, one step a row, with or without averaging.
class Textbook final : public MethodState {
 public:
  using MakeStepper = std::function<std::unique_ptr<RowStepper>()>;

  /// Theta has `size` entries. `with_variances` also keeps those of the columns.
  Textbook(Specification spec, Index size, MakeStepper make_stepper, const Options& options,
           bool with_variances = false)
      : spec_(std::move(spec)),
        make_stepper_(std::move(make_stepper)),
        penalty_(spec_.is_regression() ? options.penalty : 0),
        recursion_(options.start(size), options.step.value_or(PowerStep()),
                   options.method == Method::averaged) {
    if (with_variances) moments_.emplace(spec_.features, moment_options());
  }

  std::unique_ptr<MethodState> clone() const override { return std::make_unique<Textbook>(*this); }
  Index matrices() const override { return 0; }

  /// Divergence and interruptions leave it as it was, too.
  void absorb(const Table& table, const Screen& screen, const Options& /*options*/,
              Tally& tally) override {
    if (!work_.stepper) work_.stepper = make_stepper_();
    // One unweighted row can be refused before it is averaged, which spares `update` a large copy.
    if (table.rows() == 1 && !table.weights && !moments_)
      return take_or_refuse(table, screen, tally);
    work_.recursion = recursion_;
    work_.moments = moments_;
    work_.last = last_;
    const Tally counted = tally;
    const double weight = weight_;
    try {
      feed(table, screen, tally);
    } catch (...) {
      recursion_ = work_.recursion;
      moments_ = work_.moments;
      last_ = work_.last;
      weight_ = weight;
      tally = counted;
      throw;
    }
  }

  void merge(const MethodState& other, const Options& options) override {
    const auto& theirs = static_cast<const Textbook&>(other);
    weight_ += theirs.weight_;
    if (theirs.recursion_.steps() > 0) last_ = {};
    recursion_.merge(theirs.recursion_,
                     is_sampling() ? std::optional(theirs.weight_ / weight_) : std::nullopt);
    if (moments_ && theirs.moments_) moments_->merge(*theirs.moments_, options);
  }

  Findings result(const Options& options, const AllRows* /*whole*/) const override {
    const Index size = recursion_.theta().size();
    Result result = Result::unknown(size, moments_ ? size : 0);
    if (recursion_.steps() == 0) return result;
    result.estimate = recursion_.estimate();
    require<DivergenceError>(all_finite(result.estimate), "the average of the iterates diverged");
    if (moments_) {
      result.companion =
          moments_->result(BlockBuffer(size).block(), moment_options(), nullptr).companion;
    }
    if (options.method == Method::averaged && spec_.is_wide()) {
      result.mark_unchecked();
    } else if (options.method == Method::averaged && !recursion_.average().empty()) {
      result.set_errors(recursion_.average().std_error());
      result.mark_unmixed(recursion_.average().unmixed());
    } else {
      result.no_errors =
          "method=\"sgd\" has no standard errors: use method=\"newton\" or \"averaged\"";
    }
    return result;
  }

  void serialize(Archive& archive, const Specification& /*spec*/,
                 const Options& /*options*/) override {
    const Index size = recursion_.theta().size();
    archive("recursion", recursion_);
    archive.added("weight", weight_).added("last_step", last_, spec_);
    archive.expect(weight_ >= 0 && weight_ < infinity);
    if (moments_) archive("moments", *moments_);
    archive.expect(recursion_.theta().size() == size && recursion_.is_unbounded());
  }

 private:
  struct Work {
    std::unique_ptr<RowStepper> stepper;
    RobbinsMonro recursion;  ///< With `last` and `moments`, the state before this call.
    LastStep last;
    std::optional<MeanSummary> moments;
    Vector theta;
    std::vector<RowStep> steps;

    BlockBuffer buffer;
    Matrix x;  ///< One row of X a column.
    Matrix y;
  };

  /// Clean rows: their X one after the other, unless it is sparse, and a block that ends with their
  /// offsets and y.
  struct Rows {
    const double* x;
    Block block;
  };

  bool is_sampling() const { return spec_.weight_type == WeightType::sampling; }

  Options moment_options() const {
    Options options;
    options.weight_type = spec_.weight_type;
    return options;
  }

  Rows read(const Table& table, const Screen& screen, Index first, Index count, Tally& tally) {
    if (spec_.layout) return {nullptr, screened(table, screen, first, count, tally)};
    if (work_.x.cols() < count) work_.x.resize(spec_.features, count);
    const Panel& x = table.x.front();
    if (!moments_ && table.x.size() == 1 && !table.weights && !table.offset &&
        x.has_packed_rows()) {
      // Rows that lie one after the other, and prove clean, need not be turned into columns and
      // back.
      if (!x.has_plain_rows()) x.read_packed(first, count, work_.x.data());
      work_.y.resize(count, 1);
      if (table.y) table.y->read(first, work_.y);
      const Rows rows{x.has_plain_rows() ? x.row(first) : work_.x.data(),
                      {work_.y.data(), count, 1, count, nullptr}};
      if (kernel.are_finite(rows.x, count * spec_.features) &&
          (!table.y || (Screen::are_finite(rows.block) && spec_.loss->admits(rows.block.col(0))))) {
        tally.seen += count;
        return rows;
      }
    }
    const Block block = screened(table, screen, first, count, tally);
    transpose(block.values.data(), block.values.outerStride(), work_.x.leftCols(block.rows()));
    if (moments_) moments_->add(block);
    return {work_.x.data(), block};
  }

  Block screened(const Table& table, const Screen& screen, Index first, Index count, Tally& tally) {
    if (work_.buffer.cols() != spec_.columns()) work_.buffer = BlockBuffer(spec_.columns());
    work_.buffer.clear();
    tally.merge(screen.read(table, first, count, work_.buffer, count));
    return work_.buffer.block();
  }

  /// Dense rows stay in the cache. Sparse ones must repay a pass over theta.
  Index rows_at_once() const {
    constexpr Index values_at_once = 8192;
    return spec_.layout ? sparse_block_rows(spec_.size())
                        : std::clamp<Index>(values_at_once / spec_.width(), 16, 504);
  }

  void feed(const Table& table, const Screen& screen, Tally& tally) {
    const Index size = rows_at_once();
    for (Index first = 0; first < table.rows(); first += size) {
      table.read_ahead(first + size, size);
      const Rows rows = read(table, screen, first, std::min(size, table.rows() - first), tally);
      for (Position next; next.row < rows.block.rows();) {
        const Index count = plan(rows.block, std::min<Count>(size, recursion_.room()), next);
        recursion_.run(count,
                       [&](Vector& theta, WeightedSum* batch) { take(rows, count, theta, batch); });
      }
      recursion_.require_finite();
      poll_interrupt();
    }
  }

  /// A row, and the steps that it has taken.
  struct Position {
    Index row = 0;
    double steps = 0;
  };

  /// Writes up to `most` steps from `next` on, moves that past them, and returns their number.
  ///
  /// A sampling weight scales its row's step, over the mean weight so far. The running mean, whose
  /// step is 1 / t, is then the weighted mean. A frequency weight w takes ceil(w) steps, the last
  /// of them partial, and a very heavy row takes `most_steps`, each longer. The penalty weighs 1 /
  /// total against the mean loss. Its step is implicit, which is stable at any gain.
  Index plan(const Block& rows, Count most, Position& next) {
    constexpr double most_steps = 1024;
    if (Count(work_.steps.size()) < most) work_.steps.resize(most);
    RowStep* const steps = work_.steps.data();
    const bool sampling = is_sampling();
    auto [row, taken] = next;
    auto number = static_cast<double>(recursion_.steps());
    double weight_so_far = weight_;
    Index count = 0;
    for (; count < most && row < rows.rows(); ++count) {
      const double whole = rows.weight(row);
      double weight = whole;
      steps[count].row = row++;
      if (!sampling && whole > 1) {
        const double each = std::max(whole / most_steps, 1.0);
        weight = std::min(each, whole - taken * each);
        taken = (taken + 1) * each < whole ? taken + 1 : 0;
        row -= taken > 0 ? 1 : 0;
      }
      number += 1;
      weight_so_far += weight;
      const double total = sampling ? weight_so_far : number;
      const double gain =
          recursion_.gain(count) * (total == number ? weight : weight * number / total);
      steps[count].gain = gain;
      steps[count].shrink = penalty_ > 0 ? 1 / (1 + gain / total * penalty_) : 1;
      steps[count].weight = weight;
    }
    next = {row, taken};
    weight_ = weight_so_far;
    return count;
  }

  /// Takes the steps that were planned.
  void take(const Rows& rows, Index count, Vector& theta, WeightedSum* batch) {
    const Block& block = rows.block;
    const auto column = [&](Index from_end) { return block.col(block.cols() - from_end).data(); };
    work_.stepper->take({work_.steps.data(),
                         count,
                         {rows.x, spec_.features, block.rows(), spec_.features},
                         block.sparse,
                         column(1),
                         spec_.has_offset_column() ? column(2) : nullptr,
                         theta.data(),
                         batch != nullptr ? batch->sum.data() : nullptr},
                        last_);
    if (batch == nullptr) return;
    double weight = batch->weight;
    for (Index k = 0; k < count; ++k) weight += work_.steps[k].weight;
    batch->weight = weight;
  }

  void take_or_refuse(const Table& table, const Screen& screen, Tally& tally) {
    Tally one;
    const Rows rows = read(table, screen, 0, 1, one);
    if (rows.block.rows() == 1) {
      const double weight = weight_;
      Position first;
      work_.theta = recursion_.theta();
      work_.last = last_;
      take(rows, plan(rows.block, 1, first), work_.theta, nullptr);
      if (!kernel.are_finite(work_.theta.data(), work_.theta.size())) {
        weight_ = weight;
        last_ = work_.last;
        recursion_.diverged();
      }
      recursion_.move([&](Vector& theta, double /*gain*/) { theta.swap(work_.theta); });
    }
    tally.merge(one);
  }

  Specification spec_;
  MakeStepper make_stepper_;
  double penalty_;

  RobbinsMonro recursion_;
  LastStep last_;
  double weight_ = 0;  ///< Of the rows so far.
  std::optional<MeanSummary> moments_;
  Scratch<Work> work_;
};

/// The recursion of a location for each of these formulas of `sacpp::fields`.
template <class Formula>
std::unique_ptr<MethodState> textbook_locations(const std::vector<Formula>& formulas,
                                                const Specification& spec, const Options& options,
                                                bool with_variances = false) {
  const auto make_stepper = [formulas] {
    return std::make_unique<LocationStepper<Formula>>(formulas);
  };
  return std::make_unique<Textbook>(spec, spec.features * Index(formulas.size()), make_stepper,
                                    options, with_variances);
}

}  // namespace sacpp::detail
