#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "sacpp/data/block.hpp"
#include "sacpp/data/table.hpp"
#include "sacpp/detail/kernels/kernels.hpp"

namespace sacpp {

enum class NanPolicy : std::uint8_t { raise, omit };

/// What the last column of a block is.
enum class Response : std::uint8_t { none, real, label };

/// Rows taken, and rows left out for a NaN.
struct Tally {
  Count seen = 0;
  Count omitted = 0;

  void merge(const Tally& other) {
    seen += other.seen;
    omitted += other.omitted;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("seen", seen)("omitted", omitted);
    archive.expect(seen >= 0 && omitted >= 0 && std::max(seen, omitted) < Count{1} << 54);
  }
};

/// Turns a table's rows into clean ones, or throws an error that names the row and column.
class Screen {
 public:
  Screen(Response response, NanPolicy nan_policy, const std::vector<std::string>& names)
      : response_(response), nan_policy_(nan_policy), names_(names) {}

  /// For a table that has been read once with no row left out.
  void skip_finite_check() { known_finite_ = true; }

  static bool are_finite(const Block& rows) {
    const Index count = rows.rows();
    if (count == rows.values.outerStride()) {
      return kernel.are_finite(rows.values.data(), rows.values.size());
    }
    bool finite = true;
    for (Index j = 0; j < rows.cols(); ++j) {
      const double* column = rows.values.col(j).data();
      finite &= count == 1 ? std::abs(*column) < infinity : kernel.are_finite(column, count);
    }
    return finite;
  }

  /// Finite rows that pass can be used just as they are.
  bool passes_labels_and_weights(const Block& rows) const {
    if (response_ == Response::label && !are_labels(rows.values.col(rows.cols() - 1))) return false;
    if (rows.weights == nullptr) return true;
    const auto weights = Array::Map(rows.weights, rows.rows());
    return all_finite(weights) && weights.minCoeff() > 0 && weights.maxCoeff() <= heaviest;
  }

  template <class Values>
  static bool are_labels(const Values& y) {
    return (y.array() * (1 - y.array())).abs().sum() == 0;
  }

  /// Appends what is usable of `count` rows from `first` on. `limit` caps the buffer's growth.
  Tally read(const Table& table, Index first, Index count, BlockBuffer& buffer, Index limit) const {
    const Block rows = buffer.draft(table, first, count, limit);
    if ((known_finite_ || are_finite(rows)) && passes_labels_and_weights(rows)) {
      buffer.commit(count);
      return {count, 0};
    }
    Tally tally;
    Index kept = 0;
    for (Index i = 0; i < count; ++i) {
      const bool complete = is_complete(rows.values.row(i), rows.weight(i), first + i);
      ++(complete ? tally.seen : tally.omitted);
      if (complete && rows.weight(i) > 0) buffer.move_draft_row(i, kept++);
    }
    buffer.commit(kept);
    return tally;
  }

  /// Throws whatever reading the whole table would.
  void check(const Table& table) const {
    BlockBuffer buffer(table.columns());
    const Index step = block_rows(table.columns());
    for (Index first = 0; first < table.rows(); first += step) {
      buffer.clear();
      table.read_ahead(first + step, step);
      read(table, first, std::min(step, table.rows() - first), buffer, step);
    }
  }

 private:
  /// Sums of weights times squares must stay finite.
  static constexpr double heaviest = 1e100;

  template <class Row>
  bool is_complete(const Row& values, double weight, Index row) const {
    const bool omit = nan_policy_ == NanPolicy::omit;
    bool complete = !(omit && std::isnan(weight));
    require(!complete || (weight >= 0 && weight <= heaviest),
            "sample_weight must be finite and not negative (at most 1e100), got ", weight,
            " at row ", row);
    for (Index j = 0; j < values.size(); ++j) {
      if (std::isfinite(values[j])) continue;
      if (std::isinf(values[j])) throw InputError(place("infinity", row, j, values.size()));
      if (!omit) {
        throw InputError(place("NaN", row, j, values.size()) +
                         "; nan_policy=\"omit\" leaves such rows out");
      }
      complete = false;
    }
    const double y = values[values.size() - 1];
    require(response_ != Response::label || y == 0 || y == 1 || std::isnan(y), "y has the label ",
            y, " at row ", row, ", which is neither class (0 or 1)");
    return complete;
  }

  std::string place(const char* what, Index row, Index column, Index columns) const {
    if (response_ != Response::none && column == columns - 1) {
      return message("y contains ", what, " at row ", row);
    }
    const auto named = static_cast<std::size_t>(column) < names_.size();
    return message("X contains ", what, " at row ", row, ", column ",
                   named ? "'" + names_[column] + "'" : std::to_string(column));
  }

  Response response_;
  NanPolicy nan_policy_;
  bool known_finite_ = false;
  const std::vector<std::string>& names_;
};

}  // namespace sacpp
