#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "sacpp/core/options.hpp"
#include "sacpp/data/table.hpp"
#include "sacpp/detail/data/block.hpp"
#include "sacpp/detail/data/specification.hpp"

namespace sacpp::detail {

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
    archive.expect(seen >= 0 && omitted >= 0 && std::max(seen, omitted) < most_rows);
  }
};

/// Whether the y of these rows, if they have one, are in the loss's range. A loss may rely on that.
inline bool admits(const Specification& spec, const Block& rows) {
  return !spec.is_regression() || rows.rows() == 0 || spec.loss->admits(rows.col(rows.cols() - 1));
}

/// Turns a table's rows into clean blocks, or throws an error that names the row and column.
class Screen {
 public:
  Screen(const Specification& spec, NanPolicy nan_policy, const std::vector<std::string>& names)
      : spec_(spec), nan_policy_(nan_policy), names_(names) {}

  Index columns() const { return spec_.columns(); }

  static bool are_finite(const Block& rows, Index first_column = 0) {
    const Index count = rows.rows();
    if (count == rows.values.outerStride()) {
      return kernel.are_finite(rows.col(first_column).data(), count * (rows.cols() - first_column));
    }
    bool finite = true;
    for (Index j = first_column; j < rows.cols(); ++j) {
      const double* column = rows.col(j).data();
      finite &= count == 1 ? std::abs(*column) < infinity : kernel.are_finite(column, count);
    }
    return finite;
  }

  /// Rows that pass, and whose X is finite, can be used just as they are.
  bool passes_all_but_x(const Block& rows) const {
    if (spec_.is_regression() && !(are_finite(rows, spec_.features) && admits(spec_, rows))) {
      return false;
    }
    if (rows.weights == nullptr) return true;
    const auto weights = Array::Map(rows.weights, rows.rows());
    return kernel.are_finite(rows.weights, rows.rows()) && weights.minCoeff() > 0 &&
           weights.maxCoeff() <= heaviest;
  }

  /// Reads `count` rows from `first` on, unchecked, into a draft of the buffer. `limit` caps the
  /// buffer's growth.
  Block draft(const Table& table, Index first, Index count, BlockBuffer& buffer,
              Index limit) const {
    auto [values, weights] = buffer.draft(count, table.weights.has_value(), limit);
    Index j = 0;
    for (const Panel& panel : table.x) {
      panel.read(first, values.middleCols(j, panel.cols()));
      j += panel.cols();
    }
    if (spec_.has_offset_column()) table.offset->read(first, values.middleCols(j++, 1));
    if (spec_.is_regression()) table.y->read(first, values.middleCols(j, 1));
    if (spec_.offset && !spec_.has_offset_column()) {
      Matrix offset(count, 1);
      table.offset->read(first, offset);
      kernel.add_scaled(-1, offset.data(), &values(0, j), count);
    }
    if (table.weights) table.weights->read(first, Matrix::Map(weights, count, 1));
    return {values.data(), count, columns(), buffer.capacity(), weights};
  }

  /// Appends what is usable of those rows.
  Tally read(const Table& table, Index first, Index count, BlockBuffer& buffer, Index limit) const {
    const Block rows = draft(table, first, count, buffer, limit);
    if (are_finite(rows) && passes_all_but_x(rows)) {
      buffer.commit(count);
      return {count, 0};
    }
    Tally tally;
    Index kept = 0;
    for (Index i = 0; i < count; ++i) {
      const bool complete = is_complete(rows, i, first + i);
      ++(complete ? tally.seen : tally.omitted);
      if (complete && rows.weight(i) > 0) buffer.move_draft_row(i, kept++);
    }
    buffer.commit(kept);
    return tally;
  }

  /// Throws whatever reading the whole table would.
  void check(const Table& table) const {
    BlockBuffer buffer(columns());
    const Index step = block_rows(columns());
    for (Index first = 0; first < table.rows(); first += step) {
      buffer.clear();
      table.read_ahead(first + step, step);
      read(table, first, std::min(step, table.rows() - first), buffer, step);
    }
  }

  /// The same for some offsets that come with X alone, as in a prediction.
  void check_offsets(const Panel& offset, Index first, Index count) const {
    Matrix values(count, 1);
    offset.read(first, values);
    for (Index i = 0; i < count; ++i) {
      if (!std::isfinite(values(i, 0))) refuse_or_omit(values(i, 0), first + i, spec_.features);
    }
  }

 private:
  /// Sums of weights times squares must stay finite.
  static constexpr double heaviest = 1e100;

  /// Row `i` of the block is the table's `row`.
  bool is_complete(const Block& rows, Index i, Index row) const {
    const bool omit = nan_policy_ == NanPolicy::omit;
    const double weight = rows.weight(i);
    bool complete = !(omit && std::isnan(weight));
    require(!complete || (weight >= 0 && weight <= heaviest),
            "sample_weight must be finite and not negative (at most 1e100), got ", weight,
            " at row ", row);
    for (Index j = 0; j < rows.cols(); ++j) {
      if (std::isfinite(rows.values(i, j))) continue;
      refuse_or_omit(rows.values(i, j), row, j);
      complete = false;
    }
    const double y = rows.values(i, rows.cols() - 1);
    if (spec_.is_regression() && !std::isnan(y)) {
      const LossProperties& loss = spec_.loss->properties();
      require(spec_.loss->admits({&y, 1}), "y has the ", loss.y_is, ' ', y, " at row ", row,
              ", which ", loss.refusal);
    }
    return complete;
  }

  /// Throws for a value that is not finite, unless it is a NaN that may be left out.
  void refuse_or_omit(double value, Index row, Index column) const {
    if (std::isinf(value)) throw InputError(place("infinity", row, column));
    if (nan_policy_ == NanPolicy::omit) return;
    throw InputError(place("NaN", row, column) + "; nan_policy=\"omit\" leaves such rows out");
  }

  std::string place(const char* what, Index row, Index column) const {
    if (column >= spec_.features) {
      const char* last = spec_.offset && !spec_.has_offset_column() ? "y - offset" : "y";
      return message(column == columns() - 1 ? last : "offset", " contains ", what, " at row ",
                     row);
    }
    const auto named = static_cast<std::size_t>(column) < names_.size();
    return message("X contains ", what, " at row ", row, ", column ",
                   named ? "'" + names_[column] + "'" : std::to_string(column));
  }

  const Specification& spec_;
  NanPolicy nan_policy_;
  const std::vector<std::string>& names_;
};

}  // namespace sacpp::detail
