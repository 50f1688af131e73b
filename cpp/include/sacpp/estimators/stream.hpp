#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "sacpp/data/source.hpp"
#include "sacpp/solvers/options.hpp"
#include "sacpp/solvers/result.hpp"

// A summary takes blocks of `block_rows()` rows in two steps:
//   digest(block, ahead, digest) const   does the work on any thread; X and a real y may not be
//                                        finite yet, and it says if it has seen that they are;
//   absorb(block, digest)                joins it in, and says if digests made earlier are stale.
// Neither may be interrupted or start threads. Work that does belongs in make_room(), which, if the
// summary has it, is called on the caller's thread whenever digests have become stale.
// It also has merge(other, options), result(pending, options, whole), is_for(columns, options),
// footprint() in doubles, serialize, and max_features.

namespace sacpp {

template <class Summary, class = void>
inline constexpr bool has_stages = false;

template <class Summary>
inline constexpr bool has_stages<Summary, std::void_t<decltype(&Summary::make_room)>> = true;

/// Feeds a summary in blocks that start at fixed row counts, holding back the rows of the last one.
/// So neither the chunking, nor the threads, nor reading a result midway changes a single bit.
template <class Summary>
class Stream {
 public:
  static constexpr Index max_features = Summary::max_features;

  Stream() = default;
  Stream(Index columns, const Options& options) : summary_(columns, options), pending_(columns) {}

  /// Bad rows leave the stream as it was. An interruption keeps the rows that `tally` counts.
  void absorb(const Table& table, const Screen& screen, const Options& options, Tally& tally) {
    if (pending_.rows() + table.rows() <= summary_.block_rows()) {
      return feed(table, screen, 1, tally);
    }
    const Crew crew;
    // Undoing costs a copy of the state, and checking first costs a pass over the table.
    const Index state =
        tally.seen == 0 ? 0 : summary_.footprint() + pending_.capacity() * pending_.cols();
    if (state > std::min<Index>(table.rows() * table.columns(), 1 << 20)) {
      screen.check(table);
      return feed(table, screen, thread_count(options.n_jobs), tally);
    }
    std::optional<Stream> before;
    if (tally.seen > 0) before = *this;
    const Tally counted = tally;
    try {
      feed(table, screen, thread_count(options.n_jobs), tally);
    } catch (const InputError&) {
      *this = before ? std::move(*before) : Stream(pending_.cols(), options);
      tally = counted;
      throw;
    }
  }

  void merge(const Stream& other, const Options& options) {
    summary_.merge(other.summary_, options);
    const Block rows = other.pending_.block();
    for (Index first = 0; first < rows.rows();) {
      const Index count = std::min(room(), rows.rows() - first);
      pending_.append(rows.part(first, count), summary_.block_rows());
      flush_if_full();
      first += count;
    }
  }

  Result result(const Options& options, const Source* whole) const {
    const Crew crew;
    return summary_.result(pending_.block(), options, whole);
  }

  bool is_for(Index columns, const Options& options) const {
    return pending_.cols() == columns && summary_.is_for(columns, options) && room() > 0;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("summary", summary_)("pending", pending_);
  }

 private:
  struct Slot {
    BlockBuffer buffer;
    std::optional<Block> block;
    typename Summary::Digest digest;
  };

  Index room() const { return summary_.block_rows() - pending_.rows(); }

  void flush_if_full() {
    if (room() > 0) return;
    slots_.resize(std::max<std::size_t>(slots_.size(), 1));
    const Block rows = pending_.block();
    pending_.clear();
    summary_.digest(rows, 0, slots_[0].digest);
    if (summary_.absorb(rows, slots_[0].digest)) make_room();
  }

  void feed(const Table& table, const Screen& screen, int threads, Tally& tally) {
    const Index size = summary_.block_rows();
    bool dirty = false;  // Dropped rows shift the blocks, which must then be filled one by one.
    for (Index next = 0; next < table.rows();) {
      if (!dirty && pending_.rows() == 0 && table.rows() - next >= size) {
        next += feed_whole_blocks(table, next, screen, threads, tally, dirty);
      } else {
        const Index count = std::min(room(), table.rows() - next);
        tally.merge(screen.read(table, next, count, pending_, size));
        next += count;
        flush_if_full();
      }
      if (next < table.rows()) poll_interrupt();
    }
    slots_.resize(std::min<std::size_t>(slots_.size(), 1));
  }

  /// Digests a wave of blocks at once and absorbs them in order. Returns the rows taken.
  ///
  /// Each thread has a run of blocks, and absorbs them itself when its turn comes: digests are
  /// larger than the summary, and moving them between cores can cost as much as making them.
  Index feed_whole_blocks(const Table& table, Index first, const Screen& screen, int threads,
                          Tally& tally, bool& dirty) {
    const Index size = summary_.block_rows();
    const Index most =
        threads == 1 ? 1 : std::clamp<Index>((1 << 18) / (size * table.columns()), 1, 32);
    const Index count = std::min(threads * most, (table.rows() - first) / size);
    const Index run = (count + threads - 1) / threads;
    slots_.resize(std::max<std::size_t>(slots_.size(), count));
    pending_.reserve(size, size);
    parallel_for(threads * run, threads, [&](Index task) {
      const Index k = task % threads * run + task / threads;
      if (k >= count) return;
      Slot& slot = slots_[k];
      table.read_ahead(first + (k + 1 + ((k + 1) % run == 0 ? count - run : 0)) * size, size);
      const Block block = view(table, first + k * size, k == 0 ? pending_ : slot.buffer);
      slot.block.reset();
      if (screen.passes_labels_and_weights(block) &&
          (summary_.digest(block, k * size, slot.digest) || Screen::are_finite(block))) {
        slot.block.emplace(block);
      }
    });

    Index taken = 0;
    bool stale = false;
    in_turns(threads, [&](Index turn) {
      for (; !stale && !dirty && taken < std::min((turn + 1) * run, count); ++taken) {
        Slot& slot = slots_[taken];
        dirty = !slot.block;
        if (dirty) break;
        tally.seen += size;
        stale = summary_.absorb(*slot.block, slot.digest);
      }
    });
    if (stale) make_room();
    return taken * size;
  }

  void make_room() {
    if constexpr (has_stages<Summary>) summary_.make_room();
  }

  /// One block of the table, in place if it can be, and otherwise as a draft in `buffer`.
  Block view(const Table& table, Index first, BlockBuffer& buffer) const {
    const Index size = summary_.block_rows();
    const Panel& x = table.x.front();
    if (table.x.size() == 1 && !table.y && !table.weights && x.has_plain_columns() &&
        x.col_step() >= 0) {
      return {x.row(first), size, x.cols(), x.cols() > 1 ? x.col_step() : size, nullptr};
    }
    if (buffer.cols() != table.columns()) buffer = BlockBuffer(table.columns());
    buffer.clear();
    const Block rows = buffer.draft(table, first, size, size);
    buffer.clear();
    return rows;
  }

  Summary summary_;
  BlockBuffer pending_;
  Scratch<std::vector<Slot>> slots_;
};

}  // namespace sacpp
