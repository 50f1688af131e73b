#pragma once

#include <vector>

#include "sacpp/detail/objective/objectives.hpp"
#include "sacpp/detail/summaries/self_scaled.hpp"
#include "sacpp/losses/pinball.hpp"

namespace sacpp::detail {

/// One self-scaled run for each level and column, as a regression on an intercept alone.
class SelfScaledQuantiles {
 public:
  static constexpr Index matrices = 0;

  using Digest = SelfScaled::Digest;

  SelfScaledQuantiles(Index columns, const Options& options) {
    const Index size = columns * Index(options.levels.size());
    const Vector starts = options.start(size);
    Options single;
    for (const double level : options.levels) {
      Specification spec{0, std::make_shared<losses::Pinball>(level), true};
      spec.weight_type = options.weight_type;
      const auto objective = objective_of(spec);
      for (Index j = 0; j < columns; ++j) {
        if (options.theta0.size() > 0) single.theta0.setConstant(1, starts[Index(runs_.size())]);
        runs_.emplace_back(objective, single);
      }
    }
  }

  static Index block_rows() { return detail::block_rows(1); }
  Index footprint() const { return runs_.front().footprint() * Index(runs_.size()); }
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

  Result result(const Block& pending, const Options& options, const AllRows* /*whole*/) const {
    Result result = Result::unknown(Index(runs_.size()));
    for (Index entry = 0; entry < Index(runs_.size()); ++entry) {
      const Result one =
          runs_[entry].result(pending.column(entry % pending.cols()), options, nullptr);
      result.estimate[entry] = one.estimate[0];
      result.std_error[entry] = one.std_error[0];
      result.dof = one.dof;
      if (!one.unmixed.empty()) result.unmixed.push_back(entry);
    }
    return result;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("runs", runs_);
  }

 private:
  std::vector<SelfScaled> runs_;
};

}  // namespace sacpp::detail
