#pragma once

#include "sacpp/detail/base/scratch.hpp"
#include "sacpp/detail/data/duplicates.hpp"
#include "sacpp/detail/data/source.hpp"

namespace sacpp::detail {

/// The rows that a pass sets aside. Once they are many, equal ones are joined, since those near a
/// kink are often ties.
class KeptRows {
 public:
  /// Up to this many, they stay apart and in order.
  static constexpr Index few = 1 << 17;

  explicit KeptRows(const Specification& spec = {})
      : rows_(spec.columns()), type_(spec.weight_type) {}

  /// Before any were joined.
  Count count() const { return count_; }
  std::vector<Block> pages() const { return rows_.pages(); }

  void add(const Block& block, const std::vector<int>& picks) {
    if (picks.empty()) return;
    const bool all = Index(picks.size()) == block.rows();
    const Block picked = all ? block : picked_.gather(block, picks);
    Matrix notes;
    Reservoir::first_notes(picked, count_, notes);
    for (Index i = 0; block.weights != nullptr && i < picked.rows(); ++i) {
      notes(i, Reservoir::weight) = block.weights[picks[i]];
      notes(i, Reservoir::own_weight) =
          (block.own_weights != nullptr ? block.own_weights : block.weights)[picks[i]];
    }
    rows_.append(picked, notes);
    count_ += picked.rows();
    join_if_many();
  }

  void merge(const KeptRows& later) {
    rows_.append(later.rows_, count_, 0);
    count_ += later.count_;
    join_if_many();
  }

  template <class Archive>
  void serialize(Archive& archive, const Specification& spec) {
    if (archive.loading()) *this = KeptRows(spec);
    archive("rows", rows_)("count", count_);
    const auto ids = Index(spec.layout ? spec.layout->features.size() : 0);
    for (const Block& page : pages()) archive.expect(admits(spec, page, ids));
  }

 private:
  void join_if_many() {
    if (rows_.rows() <= std::max(few, 2 * after_joining_)) return;
    DuplicateJoiner::run(rows_, {}, type_);
    after_joining_ = rows_.rows();
  }

  Reservoir rows_;
  WeightType type_;
  Count count_ = 0;
  Index after_joining_ = 0;
  Scratch<BlockBuffer> picked_;
};

}  // namespace sacpp::detail
