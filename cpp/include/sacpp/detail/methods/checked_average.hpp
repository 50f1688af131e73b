#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "sacpp/detail/inference/bread.hpp"
#include "sacpp/detail/methods/method_state.hpp"

namespace sacpp::detail {

/// An averaged regression, whose batch means are checked against a sandwich.
///
/// Along a direction in which the loss is nearly flat, as between correlated columns, the iterates
/// hardly move, so they look settled. But no average can be more precise than the exact fit, whose
/// error the stream's first rows show. An entry whose batches claim a far smaller one has not
/// mixed.
class CheckedAverage final : public MethodState {
 public:
  CheckedAverage(std::unique_ptr<MethodState> average, const Specification& spec)
      : average_(std::move(average)), objective_(objective_of(spec)), first_(spec.columns()) {}

  std::unique_ptr<MethodState> clone() const override {
    return std::make_unique<CheckedAverage>(*this);
  }
  Index matrices() const override { return 0; }

  void absorb(const Table& table, const Screen& screen, const Options& options,
              Tally& tally) override {
    const Tally before = tally;
    average_->absorb(table, screen, options, tally);
    rounding_.add(table);
    rows_ += tally.seen - before.seen - (tally.weightless - before.weightless);
    for (Index next = 0, count = 0; next < table.rows() && room() > 0; next += count) {
      count = std::min(room(), table.rows() - next);
      screen.read(table, next, count, first_, capacity());
    }
  }

  void merge(const MethodState& other, const Options& options) override {
    const auto& theirs = static_cast<const CheckedAverage&>(other);
    average_->merge(*theirs.average_, options);
    rounding_.merge(theirs.rounding_);
    rows_ += theirs.rows_;
    if (room() > 0)
      first_.append(theirs.first_.block().part(0, std::min(room(), theirs.first_.rows())),
                    capacity());
  }

  Findings result(const Options& options, const AllRows* whole) const override {
    // Batch means of mixed iterates are this low once in 1,000.
    constexpr double least_share = 0.25;
    // So few rows may overstate an error by the inverse of this.
    constexpr double sure_share = 0.8;
    Result result = average_->result(options, whole).result;
    if (first_.rows() <= objective_->spec().size() || !all_finite(result.estimate)) return result;
    const Vector least = exact_errors(result.estimate, options);
    std::vector<Index> unmixed;
    for (Index j = 0; j < least.size(); ++j) {
      if (result.std_error[j] < least_share * least[j]) unmixed.push_back(j);
      if (result.std_error[j] < sure_share * least[j]) result.std_error[j] = sure_share * least[j];
    }
    result.mark_unmixed(unmixed);
    return result;
  }

  void serialize(Archive& archive, const Specification& spec, const Options& options) override {
    average_->serialize(archive, spec, options);
    archive.added("first_rows", first_)
        .added("rows_taken", rows_)
        .added("first_rounding", rounding_);
    archive.expect(admits(spec, first_.block(), 0) && rows_ >= first_.rows() && rows_ < most_rows);
  }

 private:
  Index capacity() const {
    constexpr Index fewest = 1024;
    constexpr Index rows_an_entry = 12;
    return std::max(fewest, rows_an_entry * objective_->spec().size());
  }
  Index room() const { return capacity() - first_.rows(); }

  /// HC0's of the first rows at the estimate, scaled to the stream's length.
  Vector exact_errors(const Vector& estimate, const Options& options) const {
    const double share = static_cast<double>(first_.rows()) / static_cast<double>(rows_);
    const Source rows({first_.block()}, first_.cols(), 1);
    const Problem problem(*objective_, rows, options.penalty * share, rounding_);
    const SandwichSums sums =
        SandwichSums::at(problem, problem.point(from_raw(problem.coordinates).parameter(estimate)),
                         SandwichSums::of_hessian | SandwichSums::of_meat);
    const EntryVariances variances(problem.coordinates, bread_of(problem, sums, false).inverse,
                                   sums.meat);
    return to_raw(problem.coordinates).in_new_units((share * variances.values).cwiseSqrt());
  }

  Owned<MethodState> average_;
  std::shared_ptr<const Objective> objective_;
  BlockBuffer first_;
  Rounding rounding_;
  Count rows_ = 0;  ///< Of a weight above 0.
};

}  // namespace sacpp::detail
