#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "sacpp/data/factor.hpp"

namespace sacpp::detail {

/// A level of a factor. Levels sort by rank, and then by name.
struct Level {
  std::string name;
  double rank = 0;

  static Level of(const FactorColumn& factor, std::size_t code) {
    const double rank = factor.ranks.empty() ? 0 : factor.ranks[code];
    require(!std::isnan(rank), "the level '", factor.levels[code], "' has the rank NaN");
    return {factor.levels[code], rank};
  }

  bool operator<(const Level& other) const {
    return rank != other.rank ? rank < other.rank : name < other.name;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("name", name)("rank", rank);
    archive.expect(!std::isnan(rank));
  }
};

/// The order of a factor's levels: the one that its chunks declare, and then any other levels
/// sorted. If they declare none, or contradict each other, all are sorted. So it does not matter
/// which chunk came first.
class LevelOrder {
 public:
  /// Whether this chunk's list would plainly change nothing.
  bool has(const FactorColumn& factor) const {
    return contradicted_ ||
           std::equal(declared_.begin(), declared_.end(), factor.levels.begin(),
                      factor.levels.end(),
                      [](const Level& own, const std::string& name) { return own.name == name; });
  }

  void declare(const FactorColumn& factor) {
    LevelOrder theirs;
    for (std::size_t code = 0; code < factor.levels.size(); ++code) {
      theirs.declared_.push_back(Level::of(factor, code));
    }
    merge(theirs);
  }

  /// Interleaves two lists. Where neither says which of two levels is first, sorting does.
  void merge(const LevelOrder& other) {
    contradicted_ = contradicted_ || other.contradicted_;
    const Places ours = places();
    const Places theirs = other.places();
    std::vector<Level> both;
    auto one = declared_.cbegin();
    auto two = other.declared_.cbegin();
    while (!contradicted_ && one != declared_.cend() && two != other.declared_.cend()) {
      const bool one_waits = theirs.count(one->name) > 0;
      const bool two_waits = ours.count(two->name) > 0;
      if (one_waits && two_waits) {
        contradicted_ = one->name != (two++)->name;
        both.push_back(*one++);
      } else {
        both.push_back(two_waits || (!one_waits && *one < *two) ? *one++ : *two++);
      }
    }
    both.insert(both.end(), one, declared_.cend());
    both.insert(both.end(), two, other.declared_.cend());
    declared_ = contradicted_ ? std::vector<Level>() : std::move(both);
  }

  void sort(std::vector<const Level*>& levels) const {
    const Places listed = std::is_sorted(declared_.begin(), declared_.end()) ? Places() : places();
    const auto place = [&](const Level* level) {
      const auto found = listed.find(level->name);
      return found == listed.end() ? declared_.size() : found->second;
    };
    std::sort(levels.begin(), levels.end(), [&](const Level* one, const Level* two) {
      return place(one) != place(two) ? place(one) < place(two) : *one < *two;
    });
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("declared", declared_)("contradicted", contradicted_);
  }

 private:
  using Places = std::map<std::string, std::size_t>;

  Places places() const {
    Places all;
    for (const Level& level : declared_) all.emplace(level.name, all.size());
    return all;
  }

  std::vector<Level> declared_;
  bool contradicted_ = false;
};

}  // namespace sacpp::detail
