#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "sacpp/detail/base/scratch.hpp"
#include "sacpp/detail/linalg/rows.hpp"
#include "sacpp/detail/methods/method_state.hpp"
#include "sacpp/detail/methods/row_fields.hpp"
#include "sacpp/detail/solvers/robbins_monro.hpp"
#include "sacpp/detail/summaries/mean.hpp"

namespace sacpp::detail {

/// The Robbins-Monro recursion on the raw rows, one step a row, with or without averaging.
class Textbook final : public MethodState {
 public:
  using MakeField = std::function<std::unique_ptr<RowField>()>;

  /// Theta has `size` entries. `with_variances` also keeps those of the columns.
  Textbook(Specification spec, Index size, MakeField make_field, const Options& options,
           bool with_variances = false)
      : spec_(std::move(spec)),
        make_field_(std::move(make_field)),
        recursion_(options.start(size), options.step.value_or(PowerStep()),
                   options.method == Method::averaged) {
    if (with_variances) moments_.emplace(spec_.features, moment_options());
    if (options.penalty == 0 || !spec_.is_regression()) return;
    ridge_.setConstant(size, options.penalty);
    for (Index first = 0; spec_.intercept && first < size; first += spec_.width())
      ridge_[first] = 0;
  }

  std::unique_ptr<MethodState> clone() const override { return std::make_unique<Textbook>(*this); }
  Index matrices() const override { return 0; }

  /// Divergence and interruptions leave it as it was, too.
  void absorb(const Table& table, const Screen& screen, const Options& /*options*/,
              Tally& tally) override {
    if (!work_.field) work_.field = make_field_();
    // One unweighted row can be refused before it is averaged, which spares `update` a large copy.
    if (table.rows() == 1 && !table.weights && !moments_)
      return take_or_refuse(table, screen, tally);
    work_.recursion = recursion_;
    work_.moments = moments_;
    const Tally counted = tally;
    const double weight = weight_;
    try {
      feed(table, screen, tally);
    } catch (...) {
      recursion_ = work_.recursion;
      moments_ = work_.moments;
      weight_ = weight;
      tally = counted;
      throw;
    }
  }

  void merge(const MethodState& other, const Options& options) override {
    const auto& theirs = static_cast<const Textbook&>(other);
    weight_ += theirs.weight_;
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
    if (options.method == Method::averaged && !recursion_.average().empty()) {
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
    archive.added("weight", weight_);
    archive.expect(weight_ >= 0 && weight_ < infinity);
    if (moments_) archive("moments", *moments_);
    archive.expect(recursion_.theta().size() == size && recursion_.is_unbounded());
  }

 private:
  struct Work {
    std::unique_ptr<RowField> field;
    RobbinsMonro recursion;  ///< With `moments`, the state before this call.
    std::optional<MeanSummary> moments;
    Vector theta;
    BlockBuffer buffer;
    Matrix x;  ///< One row of X a column.
    Matrix y;
  };

  /// Clean rows: their X one after the other, and a block that ends with their offsets and y.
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
    if (work_.buffer.cols() != spec_.columns()) work_.buffer = BlockBuffer(spec_.columns());
    work_.buffer.clear();
    tally.merge(screen.read(table, first, count, work_.buffer, count));
    const Block block = work_.buffer.block();
    transpose(block.values.data(), block.values.outerStride(), work_.x.leftCols(block.rows()));
    if (moments_) moments_->add(block);
    return {work_.x.data(), block};
  }

  Row row(const Rows& rows, Index i) const {
    Row row{rows.x + i * spec_.features};
    if (spec_.is_regression()) row.y = rows.block.values(i, rows.block.cols() - 1);
    if (spec_.offset && spec_.has_offset_column())
      row.offset = rows.block.values(i, spec_.features);
    return row;
  }

  void feed(const Table& table, const Screen& screen, Tally& tally) {
    constexpr Index values_at_once = 2048;  // They stay in the first-level cache.
    const Index size = std::clamp<Index>(values_at_once / spec_.width(), 8, 248);
    for (Index first = 0; first < table.rows(); first += size) {
      table.read_ahead(first + size, table.x.front().has_packed_rows() ? 0 : size);
      const Rows rows = read(table, screen, first, std::min(size, table.rows() - first), tally);
      for (Index i = 0; i < rows.block.rows(); ++i) {
        table.x.front().prefetch_row(first + size + i);  // While this step waits for the last.
        const double weight = rows.block.weight(i);
        if (is_sampling()) {
          descend_once(row(rows, i), weight);
          count_once(weight);
        } else {
          repeat(row(rows, i), weight);
        }
      }
      recursion_.require_finite();
      poll_interrupt();
    }
  }

  /// A sampling weight scales its row's step, over the mean weight so far. The running mean, whose
  /// step is 1 / t, is then the weighted mean.
  EIGEN_ALWAYS_INLINE void descend_once(const Row& row, double weight) {
    const auto rows = static_cast<double>(recursion_.steps() + 1);
    const double total = is_sampling() ? weight_ + weight : rows;
    descend(row, total == rows ? weight : weight * rows / total, total);
  }

  EIGEN_ALWAYS_INLINE void count_once(double weight) {
    weight_ += weight;
    recursion_.count_step(weight);
  }

  /// A frequency weight w takes ceil(w) steps, the last of them partial. A very heavy row takes
  /// `most_steps`, each longer.
  void repeat(const Row& row, double weight) {
    constexpr double most_steps = 1024;
    const double each = weight > most_steps ? weight / most_steps : 1;
    for (int k = 0; k * each < weight; ++k) {
      const double share = std::min(each, weight - k * each);
      descend_once(row, share);
      count_once(share);
    }
  }

  /// The penalty weighs 1 / `total` against the mean loss.
  EIGEN_ALWAYS_INLINE void descend(const Row& row, double share, double total) {
    const double gain = recursion_.gain() * share;
    const RowField::Step step = work_.field->at(recursion_.theta(), row, gain);
    recursion_.descend(step.length, step.direction, work_.field->leads_with_one);
    if (ridge_.size() > 0) recursion_.shrink(gain / total, ridge_);
  }

  void take_or_refuse(const Table& table, const Screen& screen, Tally& tally) {
    Tally one;
    const Rows rows = read(table, screen, 0, 1, one);
    if (rows.block.rows() == 1) {
      work_.theta = recursion_.theta();
      descend_once(row(rows, 0), 1);
      if (!kernel.are_finite(recursion_.theta().data(), work_.theta.size())) {
        recursion_.set_theta(work_.theta);
        recursion_.diverged();
      }
      count_once(1);
    }
    tally.merge(one);
  }

  Specification spec_;
  MakeField make_field_;
  Array ridge_;  ///< The penalty on each entry; empty without one.

  RobbinsMonro recursion_;
  double weight_ = 0;  ///< Of the rows so far.
  std::optional<MeanSummary> moments_;
  Scratch<Work> work_;
};

/// The recursion of a location for each of these formulas of `sacpp::fields`.
template <class Formula>
std::unique_ptr<MethodState> textbook_locations(const std::vector<Formula>& formulas,
                                                const Specification& spec, const Options& options,
                                                bool with_variances = false) {
  const auto make_field = [formulas, features = spec.features] {
    return std::make_unique<LocationFields<Formula>>(formulas, features);
  };
  return std::make_unique<Textbook>(spec, spec.features * Index(formulas.size()), make_field,
                                    options, with_variances);
}

}  // namespace sacpp::detail
