#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sacpp/core/options.hpp"
#include "sacpp/data/table.hpp"
#include "sacpp/detail/data/layout.hpp"
#include "sacpp/detail/data/level_order.hpp"

namespace sacpp::detail {

/// How a message names a column of X.
inline std::string column_name(const std::vector<std::string>& names, Index position) {
  return position < Index(names.size()) ? "'" + names[position] + "'" : std::to_string(position);
}

/// For each factor of a table, the id of each level in its list, or -1 if it has none.
using LevelIds = std::vector<std::vector<int>>;

/// The dummy coding of X: a regressor for each numeric column, and one for each level of a factor.
/// `Layout` says how they are numbered.
class Coding {
 public:
  explicit Coding(Index numeric = 0) : numeric_(numeric) {}

  /// With the table's factors, and no levels yet.
  explicit Coding(const Table& table) : numeric_(table.numeric_columns()) {
    for (const FactorColumn& factor : table.factors) factors_.push_back({factor.position});
  }

  Index numeric() const { return numeric_; }
  Index factors() const { return Index(factors_.size()); }
  Indices factor_positions() const {
    Indices positions;
    for (const Column& factor : factors_) positions.push_back(factor.position);
    return positions;
  }
  Index ids() const { return numeric_ + Index(levels_.size()); }

  /// The position in X of the column that a regressor comes from.
  Index position(Index id) const {
    if (id >= numeric_) return factors_[factor_of_[id - numeric_]].position;
    for (const Column& factor : factors_) id += factor.position <= id ? 1 : 0;
    return id;
  }

  /// Null for a numeric column.
  const std::string* level(Index id) const {
    return id < numeric_ ? nullptr : &levels_[id - numeric_].name;
  }

  /// Throws unless the same columns are factors, and hold the same type.
  void check(const Table& table, const std::vector<std::string>& names) const {
    if (factors_.empty() && table.factors.empty()) return;
    Coding theirs(table);
    for (Index k = 0; k < theirs.factors(); ++k) {
      if (!table.factors[k].levels.empty()) theirs.factors_[k].type = table.factors[k].type;
    }
    check(theirs, names);
  }

  void check(const Coding& other, const std::vector<std::string>& names) const {
    for (Index k = 0; k < std::max(factors(), other.factors()); ++k) {
      const Index ours = k < factors() ? factors_[k].position : max_columns;
      const Index theirs = k < other.factors() ? other.factors_[k].position : max_columns;
      require(ours == theirs, "X column ", column_name(names, std::min(ours, theirs)),
              ours < theirs ? " was a factor in the earlier rows, and is not now"
                            : " is a factor, but was not in the earlier rows",
              ": name it in categorical= from the start");
      const std::string& before = factors_[k].type;
      const std::string& now = other.factors_[k].type;
      require(before.empty() || now.empty() || before == now, "X column ", column_name(names, ours),
              " is a factor whose type changed: it held ", before,
              " in the earlier rows, and now holds ", now);
    }
  }

  LevelIds ids_of(const Table& table) const {
    LevelIds all(table.factors.size());
    for (std::size_t k = 0; k < all.size(); ++k) {
      for (const std::string& name : table.factors[k].levels) all[k].push_back(find(k, name));
    }
    return all;
  }

  /// This coding with what the table adds to it, or null if that is nothing. `ids` are its ids
  /// here, and `most` is the most ids.
  std::shared_ptr<const Coding> extended(const Table& table, const LevelIds& ids, Index most,
                                         const std::vector<std::string>& names) const {
    std::shared_ptr<Coding> wider;
    const auto own = [&]() -> Coding& {
      return wider ? *wider : *(wider = std::make_shared<Coding>(*this));
    };
    for (std::size_t k = 0; k < factors_.size(); ++k) {
      const FactorColumn& factor = table.factors[k];
      if (factor.ordered && !factors_[k].order.has(factor)) own().factors_[k].order.declare(factor);
      if (std::count(ids[k].begin(), ids[k].end(), -1) == 0) continue;
      const std::vector<bool> used = codes_used(factor);
      for (std::size_t code = 0; code < used.size(); ++code) {
        if (!used[code] || ids[k][code] >= 0) continue;
        own().add(k, Level::of(factor, code), factor.type, most, names);
      }
    }
    return wider;
  }

  /// Takes in the levels of another coding, and returns the id here of each of its ids.
  std::vector<int> absorb(const Coding& other, Index most, const std::vector<std::string>& names) {
    check(other, names);
    std::vector<int> ids(other.ids());
    std::iota(ids.begin(), ids.begin() + numeric_, 0);
    for (std::size_t j = 0; j < other.levels_.size(); ++j) {
      const auto k = static_cast<std::size_t>(other.factor_of_[j]);
      ids[numeric_ + j] = add(k, other.levels_[j], other.factors_[k].type, most, names);
    }
    for (std::size_t k = 0; k < factors_.size(); ++k) {
      factors_[k].order.merge(other.factors_[k].order);
    }
    return ids;
  }

  /// The layout whose features are the numeric columns and the levels that are `seen`, by id.
  Layout layout(Indices dense, const std::vector<int>& seen) const {
    Layout out{std::move(dense), std::vector<int>(ids(), -1)};
    int next = 0;
    for (Index position = 0, k = 0; position < numeric_ + factors(); ++position) {
      if (k == factors() || factors_[k].position != position) {
        out.features[position - k] = next++;
        continue;
      }
      std::vector<const Level*> present;
      for (const auto& [name, id] : factors_[k].ids) {
        if (id < Index(seen.size()) && seen[id] != 0) present.push_back(&levels_[id - numeric_]);
      }
      factors_[k++].order.sort(present);
      if (!present.empty()) out.references.push_back(next);
      for (const Level* level : present) out.features[numeric_ + (level - levels_.data())] = next++;
    }
    return out;
  }

  /// Throws if a factor has a level of its own for each of so many rows, which then tell nothing.
  void refuse_id_columns(Count rows, const std::vector<std::string>& names) const {
    constexpr Count fewest = 30;  // A smaller table may well have a row for each level.
    for (const Column& factor : factors_) {
      require(rows < fewest || Count(factor.ids.size()) < rows, "X column ",
              column_name(names, factor.position), " has a different level in each of its ", rows,
              " rows: an id is no factor. Leave it out, or give it as clusters=");
    }
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("numeric", numeric_)("factors", factors_)("levels", levels_)("factor_of", factor_of_);
    if (!archive.loading()) return;
    archive.expect(numeric_ >= 0 && numeric_ <= max_columns && levels_.size() == factor_of_.size());
    for (Index k = 0, least = 0; k < factors(); least = factors_[k++].position + 1) {
      archive.expect(factors_[k].position >= least && factors_[k].position < numeric_ + factors());
    }
    for (std::size_t j = 0; j < levels_.size(); ++j) {
      archive.expect(factor_of_[j] >= 0 && factor_of_[j] < factors());
      const auto id = static_cast<int>(numeric_ + j);
      archive.expect(factors_[factor_of_[j]].ids.emplace(levels_[j].name, id).second);
    }
  }

 private:
  struct Column {
    Index position = 0;
    std::string type = {};  ///< Empty before its first level.
    LevelOrder order = {};
    std::map<std::string, int> ids = {};

    template <class Archive>
    void serialize(Archive& archive) {
      archive("position", position)("type", type)("order", order);
    }
  };

  int find(std::size_t k, const std::string& name) const {
    const auto found = factors_[k].ids.find(name);
    return found == factors_[k].ids.end() ? -1 : found->second;
  }

  static std::vector<bool> codes_used(const FactorColumn& factor) {
    constexpr Index step = 2048;
    const auto count = static_cast<double>(factor.levels.size());
    std::vector<char> used(factor.levels.size());
    Matrix codes;
    auto unseen = used.begin();
    for (Index first = 0; first < factor.codes.rows() && unseen != used.end(); first += step) {
      codes.resize(std::min(step, factor.codes.rows() - first), 1);
      factor.codes.read(first, codes);
      for (Index i = 0; i < codes.size(); ++i) {
        if (codes(i) >= 0 && codes(i) < count) used[static_cast<int>(codes(i))] = 1;
      }
      unseen = std::find(unseen, used.end(), 0);
    }
    return {used.begin(), used.end()};
  }

  int add(std::size_t k, const Level& level, const std::string& type, Index most,
          const std::vector<std::string>& names) {
    if (const int id = find(k, level.name); id >= 0) return id;
    factors_[k].type = type;
    factors_[k].ids.emplace(level.name, static_cast<int>(ids()));
    levels_.push_back(level);
    factor_of_.push_back(static_cast<int>(k));
    if (ids() <= most) return static_cast<int>(ids()) - 1;
    const auto largest = std::max_element(
        factors_.begin(), factors_.end(),
        [](const Column& one, const Column& two) { return one.ids.size() < two.ids.size(); });
    throw InputError(message("X column ", column_name(names, largest->position), " has at least ",
                             largest->ids.size(), " levels, and a model takes at most ",
                             max_matrix_columns, " coefficients. Join its rare levels or, if it is",
                             " an id, give it as clusters="));
  }

  Index numeric_;
  std::vector<Column> factors_;
  std::vector<Level> levels_;   ///< By id, from `numeric_` on,
  std::vector<int> factor_of_;  ///< and the factor of each.
};

}  // namespace sacpp::detail
