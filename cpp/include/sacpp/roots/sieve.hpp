#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <vector>

#include "sacpp/detail/kernels/attributes.hpp"
#include "sacpp/roots/trial.hpp"

namespace sacpp {

/// Makes a search for a scalar root cheap when H moves in steps, as an indicator does. A draw whose
/// H is the same at both ends of a window and within it is set aside while theta stays there.
class Sieve {
 public:
  /// Gives a group's low end, a point within, and its high end.
  using Windows = std::function<std::array<double, 3>(Index)>;

  /// Smaller groups would gain nothing, and may not be given.
  static constexpr Index least_rows = 256;

  void sift(Trial& trial, const Indices& groups, const Windows& window) {
    // A monotone H needs no look within: its low end serves.
    middle_ = trial.is_monotone() ? low : within;
    trial.in_parts(groups, part_, [&](Index rows) {
      const auto count = static_cast<Index>(part_.size());
      for (Matrix& points : points_) points.resize(1, count);
      for (Index k = 0; k < count; ++k) {
        const std::array<double, 3> points = window(part_[k]);
        for (const int place : {low, within, high}) points_[place](0, k) = points[place];
      }
      make_room(h_, rows, 3);
      for (const int place : {low, within, high}) {
        if (place != within || middle_ == within)
          trial.evaluate(part_, points_[place], false, h_.block(0, place, rows, 1));
      }
      for (Index k = 0, first = 0; k < count; ++k) {
        const Index n = trial.rows(part_[k]);
        if (find_live(first, n)) {
          trial.narrow(part_[k], {points_[low](0, k), points_[high](0, k), read_rest(first, n)},
                       live_);
        }
        first += n;
      }
    });
  }

 private:
  static constexpr int low = 0;
  static constexpr int within = 1;
  static constexpr int high = 2;

  static constexpr Index word = 64;

  /// A bit for each of a word of rows, set if its H moves.
  std::uint64_t moving(Index first) const {
    const double* below = &h_(first, low);
    const double* middle = &h_(first, middle_);
    const double* above = &h_(first, high);
    std::uint64_t bits = 0;
    for (Index i = 0; i < word; ++i) {
      bits |= (static_cast<std::uint64_t>(below[i] != middle[i]) |
               static_cast<std::uint64_t>(above[i] != middle[i]))
              << i;
    }
    return bits;
  }

  static Index ones(std::uint64_t bits) {
    return static_cast<Index>(std::bitset<word>(bits).count());
  }

  /// Lists the draws whose H moves, with a few more to fill whole registers. False if they are
  /// many, or if one moves and comes back, since others might do so unseen.
  SACPP_KERNEL bool find_live(Index first, Index n) {
    words_.resize((n + word - 1) / word);
    std::uint64_t* const words = words_.data();
    for (Index k = 0; k < n / word; ++k) words[k] = moving(first + k * word);
    if (n % word > 0) words[n / word] = moving(first + n - word) >> (word - n % word);
    Index count = 0;
    for (const std::uint64_t bits : words_) count += ones(bits);
    if (3 * count > n) return false;
    for (Index k = 0; count == 0 || count % 8 != 0; ++count) {
      while (ones(words[k]) == word) ++k;
      words[k] |= words[k] + 1;
    }
    // Each word writes eight places whatever it holds, which spares a mispredicted branch.
    live_.resize(count + 8);
    Index* next = live_.data();
    for (Index start = 0; start < n; start += word) {
      std::uint64_t bits = words[start / word];
      Index* const end = next + ones(bits);
      do {
        for (int k = 0; k < 8; ++k, bits &= bits - 1) *next++ = start + ones(~bits & (bits - 1));
      } while (bits != 0);
      next = end;
    }
    live_.resize(count);
    return std::none_of(live_.begin(), live_.end(), [&](Index i) {
      const auto row = h_.row(first + i);
      return row[low] == row[high] && row[low] != row[middle_];
    });
  }

  PartialReading read_rest(Index first, Index n) {
    double* values = &h_(first, middle_);
    for (auto i = live_.rbegin(); i != live_.rend(); ++i) values[*i] = values[--n];
    return {n, read<true>(values, n)};
  }

  int middle_ = within;  ///< The column of `h_` that the ends are compared with.
  Indices part_;
  std::vector<std::uint64_t> words_;
  Indices live_;
  std::array<Matrix, 3> points_;
  Matrix h_;
};

}  // namespace sacpp
