#pragma once

#include <algorithm>
#include <vector>

#include "sacpp/summaries/self_scaled.hpp"

namespace sacpp {

/// One self-scaled run for each level and column, as a regression on an intercept alone.
class SelfScaledQuantiles {
 public:
  static constexpr Index max_features = max_matrix_columns;

  using Run = SelfScaled<fields::Pinball>;
  using Digest = Run::Digest;

  SelfScaledQuantiles() = default;

  SelfScaledQuantiles(Index columns, const Options& options) {
    const Index size = columns * Index(options.levels.size());
    require(size <= max_columns, "level has too many values for this many columns");
    const Vector starts = options.start(size);
    for (Index entry = 0; entry < size; ++entry) {
      Options single;
      single.levels = {options.levels[entry / columns]};
      if (options.theta0.size() > 0) single.theta0 = starts.segment(entry, 1);
      runs_.emplace_back(1, single);
    }
  }

  static Index block_rows() { return sacpp::block_rows(1); }
  Index footprint() const { return 400 * Index(runs_.size()); }
  static bool digest(const Block& /*block*/, Count /*ahead*/, Digest& /*out*/) { return false; }

  bool absorb(const Block& block, Digest& work) {
    for (Index entry = 0; entry < Index(runs_.size()); ++entry) {
      runs_[entry].digest(block.column(entry % block.cols()), 0, work);
      runs_[entry].absorb(block.column(entry % block.cols()), work);
    }
    return false;
  }

  void merge(const SelfScaledQuantiles& other, const Options& options) {
    for (std::size_t k = 0; k < runs_.size(); ++k) runs_[k].merge(other.runs_[k], options);
  }

  Result result(const Block& pending, const Options& options, const Source* /*whole*/) const {
    Result result = Result::unknown(Index(runs_.size()));
    for (Index entry = 0; entry < Index(runs_.size()); ++entry) {
      const Result one =
          runs_[entry].result(pending.column(entry % pending.cols()), options, nullptr);
      result.estimate[entry] = one.estimate[0];
      result.errors.values[entry] = one.errors.values[0];
      result.errors.dof = one.errors.dof;
    }
    return result;
  }

  bool is_for(Index columns, const Options& options) const {
    return Index(runs_.size()) == columns * Index(options.levels.size()) &&
           std::all_of(runs_.begin(), runs_.end(),
                       [](const Run& run) { return run.is_for(1, {}); });
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("runs", runs_);
  }

 private:
  std::vector<Run> runs_;
};

}  // namespace sacpp
