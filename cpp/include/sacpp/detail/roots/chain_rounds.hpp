#pragma once

#include <algorithm>

#include "sacpp/core/types.hpp"

namespace sacpp::detail {

/// The plan of `NewtonRoot` on Markov chains. Rounds double in length while the chains settle, and
/// equal rounds follow, of which some also measure the slope. Lengths are in steps of each chain.
class ChainRounds {
 public:
  /// How many chains to run, unless they are given.
  static Count default_chains(Count budget) {
    // Empirical. More chains share the cost of a call of Python, but each has fewer steps in which
    // to forget its start.
    constexpr Count steps_a_chain = 8000;
    constexpr Count most_chains = 256;
    return std::clamp<Count>(budget / steps_a_chain, 1, most_chains);
  }

  ChainRounds() = default;

  /// For a run of so many steps.
  explicit ChainRounds(Count steps)
      : length_(std::min(shortest, steps)),
        full_length_(std::clamp(steps / rounds, shortest, longest)) {}

  Count length() const { return length_; }
  bool settling() const { return full_rounds_ < settling_rounds; }

  /// Whether to go on measuring a slope whose effective size is known so far.
  bool wants_slope(double effective_size, Count spent) const {
    // Empirical: until its error is 5%, on at most 40% of the draws. A better slope steadies the
    // standard errors, but its draws are lost to the estimate.
    constexpr double enough_size = 400;
    constexpr double slope_share = 0.4;
    return effective_size < enough_size &&
           static_cast<double>(slope_draws_) < slope_share * static_cast<double>(spent);
  }

  /// Whether the draws that are left pay for a slope in so many entries.
  bool affords_slope(Count left, Index entries, Index chains) const {
    // A run for a slope takes three lengths with its burn-in, and an entry needs two runs or more.
    constexpr Count lengths_an_entry = 8;
    return left > lengths_an_entry * (entries + 1) * chains * length_;
  }

  void count_slope_draws(Count draws) { slope_draws_ += draws; }

  /// For a settling round that found a root.
  void count_settling_round() {
    if (length_ == full_length_) ++full_rounds_;
  }

  void lengthen() { length_ = std::min(2 * length_, full_length_); }

 private:
  /// In a run. More would update theta more often, in rounds that are shorter beside a chain's
  /// memory.
  static constexpr Count rounds = 64;
  static constexpr Count shortest = 4;
  static constexpr Count longest = 1 << 18;
  /// Of full length. More forget the start better, and their draws are lost to the estimate.
  static constexpr int settling_rounds = 3;

  Count length_ = 0;
  Count full_length_ = 0;
  int full_rounds_ = 0;  ///< The settling rounds so far that were of full length.
  Count slope_draws_ = 0;
};

}  // namespace sacpp::detail
