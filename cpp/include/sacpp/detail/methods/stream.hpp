#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "sacpp/detail/base/scratch.hpp"
#include "sacpp/detail/data/rounding.hpp"
#include "sacpp/detail/methods/method_state.hpp"

namespace sacpp::detail {

/// Feeds a summary in blocks that start at fixed row counts, holding back the rows of the last one.
/// So neither the chunking, nor the threads, nor reading a result midway changes a single bit.
class Stream : public MethodState {
 public:
  void absorb(const Table& table, const Screen& screen, const Options& options,
              Tally& tally) final {
    if (table.rows() <= room()) return feed(table, screen, options, 1, tally);
    const Crew crew;
    const int threads = thread_count(options.n_jobs);
    // Undoing costs a copy of the state, and checking first costs a pass over the table.
    constexpr Index largest_copy = 1 << 20;
    if (footprint() + pending_.capacity() * pending_.cols() >
        std::min(table.rows() * screen.columns(), largest_copy)) {
      screen.check(table, threads);
      return feed(table, screen, options, threads, tally);
    }
    const std::unique_ptr<MethodState> before = clone();
    const Tally counted = tally;
    try {
      feed(table, screen, options, threads, tally);
    } catch (const InputError&) {
      restore(*before);
      tally = counted;
      throw;
    }
  }

 protected:
  Stream(Index columns, Index block_rows) : block_rows_(block_rows), pending_(columns) {}

  Block pending() const { return pending_.block(); }

  void recode_pending(const Coding& coding, const std::vector<int>& ids) {
    ids_ = coding.ids();
    if (!ids.empty()) pending_.renumber(ids);
  }

  /// Takes clean rows that are in memory.
  void append(const Block& rows, const Options& options) {
    for (Index first = 0, count = 0; first < rows.rows(); first += count) {
      count = std::min(room(), rows.rows() - first);
      pending_.append(rows.part(first, count), block_rows_);
      flush_if_full(options);
    }
  }

  /// The rows are taken anew, so a state opens whatever the height of a block was.
  void serialize_pending(Archive& archive, const Specification& spec, const Options& options) {
    BlockBuffer stored(pending_.cols());
    archive("pending", archive.loading() ? stored : pending_);
    archive.expect(admits(spec, stored.block(), std::max(spec.features, ids_)));
    append(stored.block(), options);
  }

 private:
  /// A block on its way into the summary.
  struct Slot {
    BlockBuffer buffer;
    std::optional<Block> block;  ///< Empty if it has rows that must be screened.
  };

  // The summary's members. Each slot has a digest.
  virtual Index footprint() const = 0;
  virtual void set_slots(std::size_t count) = 0;
  virtual bool digest(const Block& block, Count ahead, Index slot) = 0;
  virtual bool absorb_digest(const Block& block, Index slot) = 0;
  virtual void make_room(const Options& options) = 0;
  virtual void add_rounding(const Table& table) = 0;
  virtual void restore(MethodState& copy) = 0;

  Index room() const { return block_rows_ - pending_.rows(); }

  void resize_slots(std::size_t count) {
    slots_.resize(count);
    set_slots(count);
  }

  void flush_if_full(const Options& options) {
    if (room() > 0) return;
    if (slots_.empty()) resize_slots(1);
    const Block rows = pending_.block();
    pending_.clear();
    digest(rows, 0, 0);
    if (absorb_digest(rows, 0)) make_room(options);
  }

  void feed(const Table& table, const Screen& screen, const Options& options, int threads,
            Tally& tally) {
    bool dirty = false;  // Dropped rows shift the blocks, which must then be filled one by one.
    for (Index next = 0; next < table.rows();) {
      if (!dirty && pending_.rows() == 0 && table.rows() - next >= block_rows_) {
        add_rounding(table);
        const Wave wave = feed_whole_blocks(table, next, screen, threads, tally);
        next += wave.blocks * block_rows_;
        dirty = wave.dirty;
        if (wave.stale) make_room(options);
      } else {
        const Index count = std::min(room(), table.rows() - next);
        tally.merge(screen.read(table, next, count, pending_, block_rows_));
        add_rounding(table);
        next += count;
        flush_if_full(options);
      }
      if (next < table.rows()) poll_interrupt();
    }
    if (slots_.size() > 1) resize_slots(1);
  }

  /// How far a wave of blocks got.
  struct Wave {
    Index blocks = 0;
    bool stale = false;  ///< The summary has changed in a way that later digests did not know of.
    bool dirty = false;  ///< The next block has rows that must be screened.
  };

  /// Digests a wave of blocks at once and absorbs them in order.
  ///
  /// Each thread has a run of blocks, and absorbs them itself when its turn comes: digests are
  /// larger than the summary, and moving them between cores can cost as much as making them.
  Wave feed_whole_blocks(const Table& table, Index first, const Screen& screen, int threads,
                         Tally& tally) {
    constexpr Index values_a_thread = 1 << 18;  // They stay in its share of the cache.
    const Index size = block_rows_;
    const Index most =
        threads == 1 ? 1 : std::clamp<Index>(values_a_thread / (size * screen.columns()), 1, 32);
    const Index count = std::min(threads * most, (table.rows() - first) / size);
    const Index run = (count + threads - 1) / threads;
    if (Index(slots_.size()) < count) resize_slots(count);
    parallel_for(threads * run, threads, [&](Index task) {
      const Index k = task % threads * run + task / threads;
      if (k >= count) return;
      Slot& slot = slots_[k];
      table.read_ahead(first + (k + 1 + ((k + 1) % run == 0 ? count - run : 0)) * size, size);
      const Block block = view(table, screen, first + k * size, k == 0 ? pending_ : slot.buffer);
      slot.block.reset();
      if (screen.passes_all_but_x(block) &&
          (digest(block, k * size, k) || Screen::are_finite(block))) {
        slot.block.emplace(block);
      }
    });

    Wave wave;
    in_turns(threads, [&](Index turn) {
      for (const Index end = std::min((turn + 1) * run, count);
           !wave.stale && !wave.dirty && wave.blocks < end; ++wave.blocks) {
        const Slot& slot = slots_[wave.blocks];
        wave.dirty = !slot.block;
        if (wave.dirty) break;
        wave.stale = absorb_digest(*slot.block, wave.blocks);
        tally.seen += size;
      }
    });
    return wave;
  }

  /// One block of the table, in place if it can be, and otherwise as a draft in `buffer`.
  Block view(const Table& table, const Screen& screen, Index first, BlockBuffer& buffer) const {
    if (table.x.size() == 1 && !table.y && !table.weights && !table.clusters &&
        table.x[0].has_plain_columns() && table.x[0].col_step() >= 0) {
      const Panel& x = table.x[0];
      return {x.row(first), block_rows_, x.cols(), x.cols() > 1 ? x.col_step() : block_rows_,
              nullptr};
    }
    if (buffer.cols() != screen.columns()) buffer = BlockBuffer(screen.columns());
    buffer.clear();
    const Block rows = screen.draft(table, first, block_rows_, buffer, block_rows_);
    buffer.clear();
    return rows;
  }

  Index block_rows_;
  Index ids_ = 0;  ///< Of the coding, if it has factors.
  BlockBuffer pending_;
  Scratch<std::vector<Slot>> slots_;
};

template <class Summary, class = void>
inline constexpr bool needs_room = false;

template <class Summary>
inline constexpr bool needs_room<Summary, std::void_t<decltype(&Summary::make_room)>> = true;

template <class Summary, class = void>
inline constexpr bool takes_factors = false;
template <class Summary>
inline constexpr bool takes_factors<Summary, std::void_t<decltype(&Summary::recode)>> = true;

/// The stream of a summary, which takes blocks of `block_rows()` rows in two steps:
///
///   digest(block, ahead, digest) const   does the work on any thread; X may not be finite yet, and
///                                        it says if it has seen that it is;
///   absorb(block, digest)                joins it in, and says if digests made earlier are stale.
///
/// Neither may be interrupted or start threads. Work that does belongs in make_room(options),
/// which, if the summary has it, is called on the caller's thread whenever digests have become
/// stale. It also has merge(other, options), result(pending, options, whole), footprint() in
/// doubles, `matrices` and serialize.
template <class Summary>
class StreamOf final : public Stream {
 public:
  StreamOf(Index columns, Summary summary)
      : Stream(columns, summary.block_rows()), summary_(std::move(summary)) {}

  std::unique_ptr<MethodState> clone() const override { return std::make_unique<StreamOf>(*this); }

  void merge(const MethodState& other, const Options& options) override {
    const auto& theirs = static_cast<const StreamOf&>(other);
    if constexpr (knows_rounding) {
      Rounding both = summary_.rounding;
      both.merge(theirs.summary_.rounding);
      summary_.merge(theirs.summary_, options);
      summary_.rounding = std::move(both);
    } else {
      summary_.merge(theirs.summary_, options);
    }
    append(theirs.pending(), options);
  }

  void recode([[maybe_unused]] const std::shared_ptr<const Coding>& coding,
              [[maybe_unused]] const std::vector<int>& ids) override {
    if constexpr (takes_factors<Summary>) {
      summary_.recode(coding, ids);
      recode_pending(*coding, ids);
    }
  }

  Findings result(const Options& options, const AllRows* whole) const override {
    const Crew crew;
    const InterruptScope reading = InterruptScope::pure();
    return summary_.result(pending(), options, whole);
  }

  Index matrices() const override { return summary_.matrices; }

  void serialize(Archive& archive, const Specification& spec, const Options& options) override {
    archive("summary", summary_);
    if constexpr (knows_rounding) archive.added("rounding", summary_.rounding);
    serialize_pending(archive, spec, options);
  }

 private:
  static constexpr bool knows_rounding = std::is_base_of_v<KnowsRounding, Summary>;

  Index footprint() const override { return summary_.footprint(); }
  void set_slots(std::size_t count) override { digests_.resize(count); }

  bool digest(const Block& block, Count ahead, Index slot) override {
    return summary_.digest(block, ahead, digests_[slot]);
  }

  bool absorb_digest(const Block& block, Index slot) override {
    return summary_.absorb(block, digests_[slot]);
  }

  void make_room([[maybe_unused]] const Options& options) override {
    if constexpr (needs_room<Summary>) summary_.make_room(options);
  }

  void add_rounding([[maybe_unused]] const Table& table) override {
    if constexpr (knows_rounding) summary_.rounding.add(table);
  }

  void restore(MethodState& copy) override { *this = std::move(static_cast<StreamOf&>(copy)); }

  Summary summary_;
  Scratch<std::vector<typename Summary::Digest>> digests_;
};

template <class Summary>
std::unique_ptr<MethodState> stream_of(Index columns, Summary summary) {
  return std::make_unique<StreamOf<Summary>>(columns, std::move(summary));
}

}  // namespace sacpp::detail
