#pragma once

#include <numeric>
#include <optional>
#include <type_traits>
#include <vector>

#include "sacpp/summaries/anchor.hpp"
#include "sacpp/summaries/drift.hpp"
#include "sacpp/summaries/row_order.hpp"
#include "sacpp/summaries/tilts.hpp"

namespace sacpp {

/// A stream's summed loss in bounded memory: a weighted sample of its rows, plus a quadratic tilt.
///
/// Rows are kept whole until the reservoir is full. Each time it fills, a stage ends: the sum is
/// minimised to give an anchor, and about half the rows are dropped at random. The tilt takes up
/// the difference between the expansions at the anchor before and after, so the sum keeps its
/// gradient and Hessian there, and is unbiased everywhere else, in any row order. New rows are
/// sifted in the same way as they come, unless they pull the fit away: then they are kept for the
/// next anchor.
template <class Field>
class Coreset {
 public:
  struct Digest : Sifting {
    bool sifted = false;
    Quadratic tilt;
    Vector gradient;
    Matrix kept;  ///< At its top, the picked rows. If not sifted, a whole page.
  };

  Coreset() = default;

  Coreset(Index columns, const Options& options, Field field)
      : field_(field), options_(options), reservoir_(columns) {
    tilts_.keep_batches(options.cov_type == CovType::serial);
  }

  const Field& field() const { return field_; }
  const Reservoir& reservoir() const { return reservoir_; }
  const std::optional<Anchor<Field>>& anchor() const { return anchor_; }
  const std::vector<fields::Point>& witnesses() const { return witnesses_; }
  const Tilts& tilts() const { return tilts_; }
  Count position() const { return position_; }
  Index block_rows() const { return reservoir_.page_rows(); }
  Index footprint() const { return reservoir_.footprint() + tilts_.footprint(); }

  /// `ahead` rows are to be absorbed before this block.
  bool digest(const Block& block, Count ahead, Digest& out) const {
    out.sifted = anchor_ && !drift_.found() && anchor_->assess(field_, block, out);
    const Count first = position_ + ahead;
    if (!out.sifted) {
      Reservoir::write_page(block, first, out.kept);
      return false;
    }
    const auto note = [&](Index i, Reservoir::Note which) {
      return which == Reservoir::position ? static_cast<double>(first + i) : 0.0;
    };
    Anchor<Field>::draw(block, note, latest(), Random(salt_, 2 * first), out);
    block.gather(out.picks, out.kept);
    if constexpr (is_tilted) {
      out.tilt.reset(anchor_->point().theta);
      out.tilt.add_curvature(out.terms, out.removed, drift_.digits());
      out.gradient.setZero(out.tilt.at.size());
      const Array left = out.removed * out.terms.slope;
      const Array all = row_weights(block) * out.terms.slope;
      out.terms.directions.add_transposed_times(left.data(), out.tilt.slope);
      out.terms.directions.add_transposed_times(all.data(), out.gradient);
    }
    return true;
  }

  /// Returns whether digests made before this call are now stale.
  bool absorb(const Block& block, Digest& digest) {
    if (position_ == 0) salt_ = order_pattern(block);
    tilts_.extend(block.rows());
    if constexpr (is_tilted) {
      if (digest.sifted) {
        drift_.watch(digest.gradient, block.total_weight(), digest.terms.directions,
                     anchor_->point().reach, Field::response != Response::none);
      }
    }
    if (anchor_ && !digest.sifted) drift_.declare();
    if (digest.sifted && !drift_.found()) {
      if constexpr (is_tilted) tilts_.add(digest.tilt);
      tilts_.add_by_batch(digest, [&](Index i) { return static_cast<double>(position_ + i); });
      reservoir_.append(digest.kept.topRows(Index(digest.picks.size())), digest.notes);
    } else {
      if (digest.sifted) Reservoir::write_page(block, position_, digest.kept);
      reservoir_.append_page(digest.kept);
    }
    position_ += block.rows();
    return is_full();
  }

  /// Ends a stage if the reservoir is full.
  void make_room() {
    if (!is_full()) return;
    if (expects_duplicates_) {
      reservoir_.join_duplicates(tilts_.cuts());
      expects_duplicates_ = 16 * reservoir_.rows() < 15 * (capacity() - block_rows());
      if (!anchor_ && 4 * reservoir_.rows() <= 3 * capacity()) return;
    }
    if (is_tilted && !ordered_ && (anchor_ ? drift_.found() : shows_order(reservoir_))) {
      const Index before = capacity();
      ordered_ = true;
      if (capacity() > before && !is_full()) return;
    }
    // While the rows follow the anchor, a Newton step serves as the next one, two times in three.
    if (warm_ && !drift_.found() && quick_stages_ < 2) {
      ++quick_stages_;
      anchor_->advance(drift_.correction(anchor_->point().theta.size()));
      drift_.restart();
      thin();
      if (3 * reservoir_.rows() <= 2 * capacity()) return;
    }
    end_stage(nullptr);
  }

  void merge(const Coreset& other, const Options& options) {
    if (other.position_ == 0) return;
    if (position_ == 0) {
      *this = other;
      options_ = options;
      return;
    }
    for (Index k = 0; k < other.reservoir_.page_count(); ++k) {
      Matrix notes = other.reservoir_.notes_of(k);
      notes.col(Reservoir::witness).array() += static_cast<double>(witnesses_.size());
      notes.col(Reservoir::position).array() += static_cast<double>(position_);
      reservoir_.append(other.reservoir_.page(k).values, notes);
    }
    position_ += other.position_;
    ordered_ = ordered_ || other.ordered_;
    salt_ = scramble(salt_ ^ other.salt_) + position_;
    if (!anchor_ && !other.anchor_) {
      tilts_.merge(other.tilts_);
      make_room();
    } else {
      end_stage(&other);
    }
    reservoir_.trim(capacity());
  }

  /// Minimises `problem`, whose rows are the reservoir's and any newer ones, after adding the tilt.
  /// If the tilt leaves it without a minimum, the sample alone is used, and `problem` shows that.
  Solution solve(Problem& problem, Precision precision) const {
    if (anchor_ && is_tilted) {
      problem.tilt =
          problem.coordinates.carry(tilts_.total(), anchor_->coordinates(), Field::degree);
    }
    return solve_tilted(problem, precision);
  }

  bool is_for(Index columns, const Options& options) const {
    return reservoir_.columns() == columns && options.conflict(options_) == nullptr;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("field", field_)("options", options_)("reservoir", reservoir_)("anchor", anchor_)(
        "witnesses", witnesses_)("tilts", tilts_)("drift", drift_)("position", position_)(
        "salt", salt_)("expects_duplicates", expects_duplicates_)("warm", warm_)(
        "ordered", ordered_)("quick_stages", quick_stages_);
    archive.expect(anchor_ || !warm_);
    archive.expect(position_ >= reservoir_.rows() && position_ < Count{1} << 53 &&
                   (position_ == 0) == (reservoir_.rows() == 0));
    const Index size = anchor_ ? anchor_->point().theta.size() : 0;
    archive.expect(!anchor_ || anchor_->is_for(reservoir_.columns(), has_intercept()));
    archive.expect(anchor_.has_value() != witnesses_.empty() && tilts_.has_size(size) &&
                   tilts_.covers(position_, options_.cov_type == CovType::serial) &&
                   (!anchor_ || !is_tilted || drift_.has_size(size)));
    for (const fields::Point& point : witnesses_) archive.expect(point.theta.size() == size);
    for (Index k = 0; k < reservoir_.page_count(); ++k) {
      const auto notes = reservoir_.notes_of(k).array();
      archive.expect((notes >= 0).all() && (notes.col(Reservoir::weight) > 0).all() &&
                     (notes.col(Reservoir::exposure) == 0 ||
                      notes.col(Reservoir::witness) < static_cast<double>(witnesses_.size()))
                         .all());
    }
  }

 private:
  /// Least squares has an exact summary of its own, and needs only the sample.
  static constexpr bool is_tilted = !std::is_same_v<Field, fields::LeastSquares>;

  bool has_intercept() const { return Field::response != Response::none && options_.fit_intercept; }
  double latest() const { return static_cast<double>(witnesses_.size() - 1); }

  /// Kinks and ordered rows both make the expansions poorer, so they get more room: up to 32 MB.
  Index capacity() const {
    const Index columns = reservoir_.columns();
    const Index most = is_kinked<Field> ? (ordered_ ? 1 << 19 : 1 << 16) : (ordered_ ? 1 << 17 : 0);
    const Index affordable = (ordered_ ? 1 << 22 : 1 << 20) / (columns + Reservoir::notes);
    const Index rows = options_.reservoir_size > 0
                           ? options_.reservoir_size
                           : std::max<Index>(std::min(affordable, most), 1 << 15);
    return (std::max(rows, 8 * columns) / block_rows() + 3) * block_rows();
  }

  bool is_full() const { return reservoir_.rows() + block_rows() > capacity(); }

  Solution solve_tilted(Problem& problem, Precision precision) const {
    std::optional<Vector> start;
    if (anchor_ && warm_) {
      const fields::Point ahead{anchor_->point().theta + drift_.correction(problem.size())};
      start = problem.collinear.select(
          0.0, problem.coordinates.carry(ahead, anchor_->coordinates()).theta);
    }
    Solution solution = minimise(field_, problem, start, precision);
    if (solution.converged || problem.tilt.curvature.isZero(0)) return solution;
    problem.tilt = Quadratic(problem.tilt.at);
    return minimise(field_, problem, std::nullopt, precision);
  }

  /// `merged` is a coreset whose rows have just been appended.
  void end_stage(const Coreset* merged) {
    const Source rows = pages(options_.n_jobs);
    Problem problem(rows, field_, options_);
    Tilts tilts = carried_tilts(problem.coordinates);
    std::vector<fields::Point> witnesses = carried_witnesses(problem.coordinates);
    if (merged != nullptr) {
      tilts.merge(merged->carried_tilts(problem.coordinates));
      for (auto& point : merged->carried_witnesses(problem.coordinates)) witnesses.push_back(point);
    }
    problem.tilt = tilts.total();
    const Solution solution = solve_tilted(problem, Precision::anchor);

    const Index keep = merged != nullptr ? capacity() * 3 / 4 : capacity() / 2;
    Anchor<Field> anchor(field_, problem, solution.theta, std::min(keep, reservoir_.rows()));
    if constexpr (is_tilted) {
      drift_ = Drift(problem, detail::expansion_at(field_, problem, anchor.point()).curvature);
    } else {
      drift_ = Drift();
    }
    // An interruption up to here has changed nothing, and there is none below.
    anchor_ = std::move(anchor);
    warm_ = solution.converged && solution.theta.lpNorm<Eigen::Infinity>() < 1e6;
    witnesses_ = std::move(witnesses);
    tilts_ = std::move(tilts);
    quick_stages_ = 0;
    thin();
    drop_unused_witnesses();
  }

  /// Drops rows at the current anchor.
  void thin() {
    const InterruptScope whole_or_nothing(nullptr);
    witnesses_.push_back(anchor_->point());
    tilts_.move_to(anchor_->point().theta);
    std::vector<std::uint64_t> seeds(reservoir_.page_count());
    std::generate(seeds.begin(), seeds.end(), Random(salt_ + witnesses_.size(), 2 * position_ + 1));
    std::vector<std::vector<int>> picks(seeds.size());
    struct Removal {
      Quadratic sum;
      Scratch<Sifting> work;
      void merge(const Removal& other) { sum.merge(other.sum); }
    };
    const auto sift = [&](Removal& removed, const Block& page, Index k) {
      Sifting& work = removed.work;
      auto notes = reservoir_.notes_of(k);
      anchor_->assess(field_, page, work);
      if (k == 0) work.priorities[0] = 1;  // The sample is never empty.
      Anchor<Field>::draw(page, notes, latest(), Random(seeds[k]), work);
      if constexpr (is_tilted) {
        removed.sum.add(work.terms, work.removed, drift_.digits());
      }
      tilts_.add_by_batch(work, [&](Index i) { return notes(i, Reservoir::position); });
      picks[k] = work.picks;
      for (Index i = 0; i < Index(picks[k].size()); ++i) notes.row(picks[k][i]) = work.notes.row(i);
    };
    // The batches of serial errors are added to in order.
    const Source rows = pages(tilts_.batches() ? 1 : options_.n_jobs);
    tilts_.add(rows.reduce(Removal{Quadratic(anchor_->point().theta), {}}, sift).sum);
    reservoir_.keep(picks, thread_count(options_.n_jobs));
  }

  Source pages(int n_jobs) const {
    return {reservoir_.pages(), reservoir_.columns(), thread_count(n_jobs)};
  }

  Tilts carried_tilts(const Coordinates& to) const {
    if (anchor_) return tilts_.carried(to, anchor_->coordinates(), Field::degree);
    Tilts blank = tilts_;
    blank.start(to.size());
    return blank;
  }

  std::vector<fields::Point> carried_witnesses(const Coordinates& to) const {
    std::vector<fields::Point> points = witnesses_;
    for (fields::Point& point : points) point = to.carry(point, anchor_->coordinates());
    return points;
  }

  void drop_unused_witnesses() {
    if (witnesses_.size() < 64) return;
    std::vector<double> renamed(witnesses_.size(), -1);
    std::vector<fields::Point> used;
    for (Index k = 0; k < reservoir_.page_count(); ++k) {
      auto page = reservoir_.notes_of(k);
      for (auto notes : page.rowwise()) {
        if (notes[Reservoir::exposure] == 0) continue;
        const auto old = static_cast<std::size_t>(notes[Reservoir::witness]);
        if (renamed[old] < 0) {
          renamed[old] = static_cast<double>(used.size());
          used.push_back(witnesses_[old]);
        }
        notes[Reservoir::witness] = renamed[old];
      }
    }
    used.push_back(anchor_->point());
    witnesses_ = std::move(used);
  }

  Field field_;
  Options options_;
  Reservoir reservoir_;
  std::optional<Anchor<Field>> anchor_;
  std::vector<fields::Point> witnesses_;  ///< Anchors that rows name; the last is the current one.
  Tilts tilts_;
  Drift drift_;
  Count position_ = 0;
  std::uint64_t salt_ = 0;
  bool expects_duplicates_ = true;
  bool warm_ = false;     ///< Whether the anchor is a safe start for the next solve.
  bool ordered_ = false;  ///< Whether the stream has been seen to change.
  int quick_stages_ = 0;
};

}  // namespace sacpp
