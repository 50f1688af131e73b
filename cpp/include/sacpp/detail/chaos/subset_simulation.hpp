#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "sacpp/detail/chaos/resolved_series.hpp"

namespace sacpp::detail {

/// Samples of y = sign * theta ever further into its lower tail, by Au and Beck's subset simulation
/// in the normal scores z, with the adaptive conditional sampling of Papaioannou and others.
///
/// The sample of level k has equal weights, and covers a set of probability 8^-k. Its lowest eighth
/// seeds Markov chains, which stay below its threshold and make the next sample. Two additions find
/// failure regions to which no slope of y leads. Points of equal y are ordered by the sum of the
/// |z_i|, the largest lowest, which leads across a plateau to where several inputs are rare.
/// And the rim, where some |z_i| exceeds a radius that grows with k, is kept out of the
/// chains and drawn afresh at each level, whatever its y.
class SubsetSimulation {
 public:
  static constexpr Index chain_length = 8;

  /// The part of a level's sample that lies between its threshold and the next.
  struct Level {
    std::vector<double> values;  ///< Of y: an evenly thinned sample of that part.
    double threshold = 0;
    double mass_below = 0;  ///< The probability of lying below the threshold.
    bool guessed = false;   ///< Most points below the threshold are in that state.
  };

  /// Many `entries` of theta share the time and the memory of a few.
  SubsetSimulation(double sign, Index inputs, Index entries) : sign_(sign), inputs_(inputs) {
    constexpr Index most_scores = Index{1} << 24;  // Of one sample: 128 MB.
    constexpr Index most_points = Index{1} << 22;  // Of a level, over all the entries.
    while (size_ > chain_length * block &&
           (size_ * inputs > most_scores || size_ * entries > most_points))
      size_ /= 2;
  }

  /// The standard error of the logarithm of a probability p: 2 to 3% at 1e-9, with a whole sample.
  double relative_error(double p) const {
    constexpr double each_level = 40;  // Over the size, what it adds to the variance. Measured.
    return std::sqrt(-std::log(p) / std::log(chain_length) * each_level /
                     static_cast<double>(size_));
  }

  /// The next level. If it is the `last`, it holds all that is left. An error changes nothing.
  Level descend(const ResolvedSeries& series, bool last) {
    Random random(sign_ > 0 ? 1 : 2, level_);
    Sample sample{RowMatrix(size_ + size_ / rim_ratio, inputs_), {}};
    sample.points.reserve(sample.z.rows());
    double step = step_;
    if (level_ == 0) {
      draw(series, size_, false, random, sample);
    } else {
      run_chains(series, random, step, sample);
      draw(series, size_ / rim_ratio, true, random, sample);
    }
    Level level = split(sample, last);
    step_ = step;
    ++level_;
    return level;
  }

 private:
  /// The rim's probability is that of the chains' set over this. It costs as much more time.
  static constexpr Index rim_ratio = 4;
  static constexpr Index block = 4 * TermValues::cached_rows / 3;  // Divides every count.

  struct Point {
    double y = infinity;
    double length = 0;  ///< The sum of the |z_i|.
    float largest = 0;  ///< The largest |z_i|.
    int row = 0;        ///< Of its scores.
    bool guessed = false;

    bool operator<(const Point& other) const {
      return y < other.y || (y == other.y && length > other.length);
    }
  };

  struct Sample {
    RowMatrix z;
    std::vector<Point> points;

    /// Adds a point at a row of `scores`.
    void add(Point point, const Matrix& scores, Index row) {
      point.row = static_cast<int>(points.size());
      for (Index i = 0; i < scores.cols(); ++i) z(point.row, i) = scores(row, i);
      points.push_back(point);
    }
  };

  /// Standard normal numbers from a table of its quantiles, several times as fast as exact ones.
  /// They end near 4, past which the rim is drawn exactly.
  static void fill_normal(Random& random, Matrix& z) {
    static constexpr Index size = Index{1} << 14;
    static const Array table = [] {
      Array values(size);
      for (Index k = 0; k < size; ++k)
        values[k] = normal_quantile((static_cast<double>(k) + 0.5) / size);
      values *= std::sqrt(size / kernel.dot(values.data(), values.data(), size));
      return values;
    }();
    for (Index k = 0; k < z.size(); k += 4) {
      std::uint64_t bits = random();
      for (Index part = 0; part < 4; ++part, bits >>= 16U)
        z(k + part) = table[static_cast<Index>(bits % size)];
    }
  }

  double mass(int level) const { return std::pow(chain_length, -level); }

  /// P(|z_i| > radius) for one input, such that the rim has its probability at this level.
  double rim_tail(int level) const {
    return -std::expm1(std::log1p(-mass(level) / rim_ratio) / static_cast<double>(inputs_));
  }

  double rim_radius(int level) const { return -normal_quantile(rim_tail(level) / 2); }

  std::vector<Point> evaluate(const ResolvedSeries& series, const Matrix& z) const {
    poll_interrupt();
    const ResolvedSeries::Values values = series.at_scores(z);
    Array lengths = Array::Zero(block);
    Array largest = Array::Zero(block);
    for (Index i = 0; i < inputs_; ++i) {
      lengths += z.col(i).array().abs();
      largest = largest.max(z.col(i).array().abs());
    }
    std::vector<Point> points(block);
    for (Index k = 0; k < block; ++k) {
      points[k] = {sign_ * values.theta[k], lengths[k], static_cast<float>(largest[k]), 0,
                   values.states[k] == ResolvedSeries::State::guessed};
    }
    return points;
  }

  /// Adds independent points of the whole law or, evenly spread, of the rim. There the first input
  /// past the radius has a truncated geometric law, and those before it lie within the radius.
  void draw(const ResolvedSeries& series, Index count, bool rim, Random& random,
            Sample& sample) const {
    const double tail = rim_tail(level_);
    const double radius = rim_radius(level_);
    Matrix z(block, inputs_);
    for (Index first = 0; first < count; first += block) {
      fill_normal(random, z);
      for (Index k = 0; rim && k < block; ++k) {
        const double level = (static_cast<double>(first + k) + 0.5) / static_cast<double>(count);
        const double passed = std::log1p(-level * mass(level_) / rim_ratio) / std::log1p(-tail);
        const auto input = static_cast<Index>(passed);
        const double within = -std::expm1((passed - std::floor(passed)) * std::log1p(-tail)) / tail;
        const double nearer = std::max(std::min(within, 1 - within), epsilon);
        z(k, input) = (within < 0.5 ? 1 : -1) * normal_quantile(tail * nearer);
        for (Index i = 0; i < input; ++i) {
          while (std::abs(z(k, i)) > radius) z(k, i) = normal_quantile(random.uniform());
        }
      }
      const std::vector<Point> points = evaluate(series, z);
      for (Index k = 0; k < block; ++k) sample.add(points[k], z, k);
    }
  }

  /// A block of chains.
  struct Chains {
    Matrix z;
    std::vector<Point> points;
  };

  /// Proposes sqrt(1 - s_i^2) z_i + s_i * normal, which keeps the normal law, and moves the chains
  /// for which that stays in the set. Returns their share.
  double advance(const ResolvedSeries& series, const Array& s, Random& random,
                 Chains& chains) const {
    const auto radius = static_cast<float>(rim_radius(level_));
    Matrix proposal(block, inputs_);
    fill_normal(random, proposal);
    for (Index i = 0; i < inputs_; ++i) {
      proposal.col(i) = std::sqrt(1 - s[i] * s[i]) * chains.z.col(i) + s[i] * proposal.col(i);
    }
    const std::vector<Point> points = evaluate(series, proposal);
    double moved = 0;
    for (Index k = 0; k < block; ++k) {
      if (threshold_ < points[k] || points[k].largest > radius) continue;
      for (Index i = 0; i < inputs_; ++i) chains.z(k, i) = proposal(k, i);
      chains.points[k] = points[k];
      ++moved;
    }
    return moved / block;
  }

  /// On a plateau a few inputs hold a point in the set, and short steps leave the others nearly
  /// still, though the next atom needs one of them to be rare. These moves draw some afresh.
  void redraw(const ResolvedSeries& series, Random& random, Chains& chains) const {
    constexpr int moves = 3;          // The error on a plateau falls as their root.
    constexpr Index most_groups = 5;  // A move then passes a third of the time if 5 inputs hold.
    const Index groups = std::min(most_groups, inputs_);
    Array s(inputs_);
    for (int move = 0; move < moves && groups > 1; ++move) {
      const auto chosen = static_cast<Index>(random() % groups);
      for (Index i = 0; i < inputs_; ++i) s[i] = i % groups == chosen ? 1 : 0;
      advance(series, s, random, chains);
    }
  }

  /// s_i is `step` times the seeds' deviation in that input, and at most 1.
  void run_chains(const ResolvedSeries& series, Random& random, double& step,
                  Sample& sample) const {
    constexpr double wanted_acceptance = 0.44;  // The best for a random walk in one dimension.
    constexpr Index shuffle = 40503;            // Odd, so its multiples visit every seed.
    const Index seeds = seeds_.z.rows();
    const Array deviations = seed_deviations();
    Chains chains{Matrix(block, inputs_), std::vector<Point>(block)};
    double moves = 0;
    for (Index first = 0; first < seeds; first += block) {
      for (Index k = 0; k < block; ++k) {
        const Index seed = (first + k) * shuffle % seeds;
        for (Index i = 0; i < inputs_; ++i) chains.z(k, i) = seeds_.z(seed, i);
        sample.add(chains.points[k] = seeds_.points[seed], chains.z, k);
      }
      for (Index state = 1; state < chain_length; ++state) {
        const double moved = advance(series, (step * deviations).min(1), random, chains);
        step *= std::exp((moved - wanted_acceptance) / std::sqrt(++moves));
        step = std::min(step, 1 / deviations.minCoeff());
        if (on_plateau_) redraw(series, random, chains);
        for (Index k = 0; k < block; ++k) sample.add(chains.points[k], chains.z, k);
      }
    }
  }

  Array seed_deviations() const {
    const auto n = static_cast<double>(seeds_.z.rows());
    Array sums = Array::Zero(inputs_);
    Array squares = Array::Zero(inputs_);
    for (Index k = 0; k < seeds_.z.rows(); ++k) {
      for (Index i = 0; i < inputs_; ++i) {
        const double offset = seeds_.z(k, i) - seeds_.z(0, i);
        sums[i] += offset;
        squares[i] += offset * offset;
      }
    }
    for (Index i = 0; i < inputs_; ++i) {
      squares[i] = std::sqrt(std::max((squares[i] - sums[i] * sums[i] / n) / n, epsilon * epsilon));
    }
    return squares;
  }

  /// Sets the next threshold, so that the points below it and off the next rim are the seeds.
  Level split(const Sample& sample, bool last) {
    constexpr Index thinning = 13;  // Coprime to the block. It adds under 1% of error.
    const Index seeds = size_ / chain_length;
    const auto radius = static_cast<float>(rim_radius(level_ + 1));
    std::vector<Point> inside;
    inside.reserve(sample.points.size());
    for (const Point& point : sample.points) {
      if (point.largest <= radius) inside.push_back(point);
    }
    std::nth_element(inside.begin(), inside.begin() + seeds - 1, inside.end());
    const Point threshold = last ? Point{-infinity} : inside[seeds - 1];
    Level level{{}, threshold.y};
    Index below = 0;
    Index between = 0;
    Index guessed = 0;
    Index tied = 0;
    for (const Point& point : sample.points) {
      tied += point.y == threshold.y ? 1 : 0;
      if (!(threshold < point)) {
        ++below;
        guessed += point.guessed ? 1 : 0;
      } else if (!(threshold_ < point) && between++ % thinning == 0) {
        level.values.push_back(point.y);
      }
    }
    level.mass_below = mass(level_) * static_cast<double>(below) / static_cast<double>(size_);
    level.guessed = 2 * guessed > below;
    inside.resize(last ? 0 : seeds);
    Sample next{RowMatrix(length(inside), inputs_), inside};
    for (Index k = 0; k < next.z.rows(); ++k) {
      std::copy_n(&sample.z(inside[k].row, 0), inputs_, &next.z(k, 0));
    }
    seeds_ = std::move(next);
    threshold_ = threshold;
    on_plateau_ = tied > block;  // Far more than the repeats of one point in the chains.
    return level;
  }

  double sign_;
  Index inputs_;
  Index size_ = Index{1} << 19;  ///< Of the chains' sample.
  int level_ = 0;
  double step_ = 0.6;  // Where Papaioannou and others start it.
  Point threshold_;
  bool on_plateau_ = false;
  Sample seeds_;
};

}  // namespace sacpp::detail
