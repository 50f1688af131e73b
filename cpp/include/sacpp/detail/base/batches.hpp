#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "sacpp/core/types.hpp"

namespace sacpp::detail {

/// Enough for an error with 31 to 63 degrees of freedom.
inline constexpr std::size_t most_batches = 64;

/// Cuts a sequence of unknown length into at most so many consecutive batches, each with a
/// `Summary` that has `merge`. Neighbours join as the sequence grows. The spread between batches
/// gives standard errors that allow for dependence.
template <class Summary>
class Batches {
 public:
  struct Batch {
    Count size = 0;
    Summary summary;

    template <class Archive>
    void serialize(Archive& archive) {
      archive("size", size)("summary", summary);
      archive.expect(size >= 0 && size <= longest);
    }
  };

  const std::vector<Batch>& all() const { return batches_; }
  std::vector<Batch>& all() { return batches_; }

  Count items() const {
    Count total = 0;
    for (const Batch& batch : batches_) total += batch.size;
    return total;
  }

  /// The position at which each batch ends.
  std::vector<double> ends() const {
    std::vector<double> positions;
    positions.reserve(batches_.size());
    double end = 0;
    for (const Batch& batch : batches_) positions.push_back(end += static_cast<double>(batch.size));
    return positions;
  }

  /// So many more items are sure to fall in one batch.
  Count room() const {
    if (!batches_.empty() && batches_.back().size < length_) return length_ - batches_.back().size;
    return batches_.size() < most_batches ? length_ : 2 * length_;  // Neighbours join first.
  }

  /// Takes `count` more items. Calls `add(summary, first, size)` for each run of them that falls in
  /// one batch; `blank()` makes the summary of a new batch.
  template <class Blank, class Add>
  void extend(Index count, const Blank& blank, const Add& add) {
    for (Index first = 0; first < count;) {
      if (batches_.empty() || batches_.back().size >= length_) {
        shrink_to(most_batches - 1);
        batches_.push_back({0, blank()});
      }
      Batch& open = batches_.back();
      const auto size = static_cast<Index>(std::min<Count>(count - first, length_ - open.size));
      add(open.summary, first, size);
      open.size += size;
      first += size;
    }
  }

  /// Appends the batches of a later sequence.
  void merge(const Batches& later) {
    batches_.insert(batches_.end(), later.batches_.begin(), later.batches_.end());
    length_ = std::max(length_, later.length_);
    shrink_to(most_batches);
  }

  /// Joins neighbours until at most `count` batches are left.
  void shrink_to(std::size_t count) {
    while (batches_.size() > std::max<std::size_t>(count, 1)) {
      length_ *= 2;
      std::vector<Batch> joined;
      for (Batch& batch : batches_) {
        if (joined.empty() || joined.back().size + batch.size > length_) {
          joined.push_back(std::move(batch));
        } else {
          joined.back().size += batch.size;
          joined.back().summary.merge(batch.summary);
        }
      }
      batches_ = std::move(joined);
    }
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("length", length_)("batches", batches_);
    archive.expect(length_ >= 1 && length_ <= longest && batches_.size() <= most_batches);
  }

 private:
  static constexpr Count longest = Count{1} << 54;

  Count length_ = 1;
  std::vector<Batch> batches_;
};

}  // namespace sacpp::detail
