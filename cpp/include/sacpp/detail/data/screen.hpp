#pragma once

#include <cmath>
#include <exception>
#include <string>
#include <vector>

#include "sacpp/core/options.hpp"
#include "sacpp/data/table.hpp"
#include "sacpp/detail/base/parallel.hpp"
#include "sacpp/detail/data/coding.hpp"
#include "sacpp/detail/data/specification.hpp"

namespace sacpp::detail {

/// Rows taken, and rows left out for a NaN.
struct Tally {
  Count seen = 0;
  Count omitted = 0;
  Count weightless = 0;  ///< Those taken that have the weight 0.

  void merge(const Tally& other) {
    seen += other.seen;
    omitted += other.omitted;
    weightless += other.weightless;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("seen", seen)("omitted", omitted).added("weightless", weightless);
    archive.expect(weightless >= 0 && weightless <= seen);
    archive.expect(seen >= 0 && omitted >= 0 && std::max(seen, omitted) < most_rows);
  }
};

/// Whether stored rows have the parts that the specification gives them, sparse columns among so
/// many ids, and a y in the loss's range. Solvers and the loss rely on that.
inline bool admits(const Specification& spec, const Block& rows, Index ids) {
  if (rows.rows() == 0) return true;
  if (bool(rows.sparse) != bool(spec.layout) || (rows.clusters != nullptr) != spec.clustered) {
    return false;
  }
  for (Index e = 0; e < rows.sparse.entries(rows.rows()); ++e) {
    if (rows.sparse.columns[rows.sparse.starts[0] + e] >= ids) return false;
  }
  return !spec.is_regression() || spec.loss->admits(rows.col(rows.cols() - 1));
}

/// Turns a table's rows into clean blocks, or throws an error that names the row and column.
class Screen {
 public:
  /// A table with factors needs the ids of their levels.
  Screen(const Specification& spec, NanPolicy nan_policy, const std::vector<std::string>& names,
         LevelIds ids = {})
      : spec_(spec), nan_policy_(nan_policy), names_(names), ids_(std::move(ids)) {}

  const Specification& spec() const { return spec_; }
  Index columns() const { return spec_.columns(); }

  /// Of the dense columns.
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

  /// Rows that pass, and whose dense X is finite, can be used just as they are.
  bool passes_all_but_x(const Block& rows) const {
    if (spec_.is_regression() && !(are_finite(rows, spec_.dense_features()) &&
                                   spec_.loss->admits(rows.col(rows.cols() - 1)))) {
      return false;
    }
    if (rows.sparse && !kernel.are_finite(rows.sparse.values + rows.sparse.starts[0],
                                          rows.sparse.entries(rows.rows()))) {
      return false;
    }
    if (rows.clusters != nullptr && !kernel.are_finite(rows.clusters, rows.rows())) return false;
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
    Index j = spec_.dense_features();
    if (j > 0) read_numbers(table, first, values.leftCols(j));
    if (spec_.layout) draft_sparse(table, first, count, buffer.draft_sparse());
    if (spec_.clustered) {
      table.clusters->read(first, Matrix::Map(buffer.draft_clusters(count), count, 1));
    }
    if (spec_.has_offset_column()) table.offset->read(first, values.middleCols(j++, 1));
    if (spec_.is_regression()) table.y->read(first, values.middleCols(j, 1));
    if (spec_.offset && !spec_.has_offset_column()) {
      Matrix offset(count, 1);
      table.offset->read(first, offset);
      kernel.add_scaled(-1, offset.data(), &values(0, j), count);
    }
    if (table.weights) table.weights->read(first, Matrix::Map(weights, count, 1));
    return buffer.drafted(count);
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
      const bool complete = is_complete(table, rows, i, first + i);
      ++(complete ? tally.seen : tally.omitted);
      if (complete && rows.weight(i) > 0) buffer.move_draft_row(i, kept++);
    }
    buffer.commit(kept);
    tally.weightless = tally.seen - kept;
    return tally;
  }

  /// Throws whatever reading the whole table would.
  void check(const Table& table, int threads = 1) const {
    const Index step = block_rows(columns());
    std::vector<std::exception_ptr> errors(threads);
    parallel_for(threads, threads, [&](Index share) {
      BlockBuffer buffer(columns());
      const Index end = (share + 1) * table.rows() / threads;
      try {
        for (Index first = share * table.rows() / threads; first < end; first += step) {
          buffer.clear();
          table.read_ahead(first + step, step);
          read(table, first, std::min(step, end - first), buffer, step);
        }
      } catch (const InputError&) {
        errors[share] = std::current_exception();
      }
    });
    for (const std::exception_ptr& earliest : errors) {
      if (earliest) std::rethrow_exception(earliest);
    }
  }

  /// The same for some offsets that come with X alone, as in a prediction.
  void check_offsets(const Panel& offset, Index first, Index count) const {
    Matrix values(count, 1);
    offset.read(first, values);
    for (Index i = 0; i < count; ++i) {
      if (!std::isfinite(values(i, 0))) refuse_or_omit(values(i, 0), "offset", first + i);
    }
  }

 private:
  /// Sums of weights times squares must stay finite.
  static constexpr double heaviest = 1e100;

  static void read_numbers(const Table& table, Index first, Eigen::Ref<Matrix> out) {
    Index j = 0;
    for (const Panel& panel : table.x) {
      panel.read(first, out.middleCols(j, panel.cols()));
      j += panel.cols();
    }
  }

  /// Each row has its numbers, if those are sparse, and then an entry for each factor. That is NaN
  /// if the level is missing, and infinite if it has no id.
  void draft_sparse(const Table& table, Index first, Index count, SparseBuffer& out) const {
    const auto factors = static_cast<int>(table.factors.size());
    const auto top = Index(out.starts.size()) - 1;
    if (spec_.dense_features() == spec_.features) {
      out.starts.resize(top + count + 1, out.starts.back());
    } else if (const SparseMatrix* matrix = table.sparse_x()) {
      matrix->append_to(first, count, out);
    } else {
      Matrix numbers(count, spec_.features);
      read_numbers(table, first, numbers);
      BlockBuffer sparse;
      const Block dense(numbers.data(), count, spec_.features, count, nullptr);
      out.append(rearranged(dense, first_indices(spec_.features), {}, sparse).sparse, count);
    }
    if (factors == 0) return;
    int* const ends = &out.starts[top + 1];
    out.resize_entries(out.starts.back() + count * factors);
    for (auto i = static_cast<int>(count) - 1; i >= 0 && ends[i] > ends[-1]; --i) {
      for (int e = ends[i] - 1; e >= ends[i - 1]; --e) {
        out.columns[e + i * factors] = out.columns[e];
        out.values[e + i * factors] = out.values[e];
      }
    }
    for (int i = 0; i < count; ++i) ends[i] += (i + 1) * factors;
    Matrix codes(count, 1);
    for (int k = 0; k < factors; ++k) {
      table.factors[k].codes.read(first, codes);
      const double* const read = codes.data();
      const int* const ids = ids_[k].data();
      const auto levels = static_cast<double>(ids_[k].size());
      int* const columns = out.columns.data() + k - factors;
      double* const values = out.values.data() + k - factors;
      for (Index i = 0; i < count; ++i) {
        const double code = read[i];
        const int end = ends[i];
        if (code >= 0 && code < levels && ids[static_cast<int>(code)] >= 0) {
          columns[end] = ids[static_cast<int>(code)];
          values[end] = 1;
        } else {
          columns[end] = 0;
          values[end] = code >= 0 ? infinity : undefined;
        }
      }
    }
  }

  /// Row `i` of the block is the table's `row`.
  bool is_complete(const Table& table, const Block& rows, Index i, Index row) const {
    const bool omit = nan_policy_ == NanPolicy::omit;
    const double weight = rows.weight(i);
    bool complete = !(omit && std::isnan(weight));
    require(!complete || (weight >= 0 && weight <= heaviest),
            "sample_weight must be finite and not negative (at most 1e100), got ", weight,
            " at row ", row);
    for (Index j = 0; j < rows.cols(); ++j) {
      if (std::isfinite(rows.values(i, j))) continue;
      const char* last = spec_.offset && !spec_.has_offset_column() ? "y - offset" : "y";
      if (j < spec_.dense_features()) {
        refuse_or_omit(rows.values(i, j), "X", row, table.position_of(j));
      } else {
        refuse_or_omit(rows.values(i, j), j == columns() - 1 ? last : "offset", row);
      }
      complete = false;
    }
    if (rows.sparse && !has_sparse_values(table, rows.sparse.from(i), row)) complete = false;
    if (rows.clusters != nullptr && !std::isfinite(rows.clusters[i])) {
      refuse_or_omit(rows.clusters[i], "clusters", row, -1, "a null id");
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

  /// Whether the first of these rows, which is the table's `row`, lacks none.
  bool has_sparse_values(const Table& table, const SparseRows& rows, Index row) const {
    const int first_level = rows.starts[1] - static_cast<int>(table.factors.size());
    bool complete = true;
    for (int e = rows.starts[0]; e < rows.starts[1]; ++e) {
      if (std::isfinite(rows.values[e])) continue;
      complete = false;
      if (e < first_level) {
        refuse_or_omit(rows.values[e], "X", row, table.position_of(rows.columns[e]));
        continue;
      }
      const FactorColumn& factor = table.factors[e - first_level];
      if (std::isinf(rows.values[e])) refuse_level(factor, row);
      refuse_or_omit(undefined, "X", row, factor.position, "a null level");
    }
    return complete;
  }

  [[noreturn]] void refuse_level(const FactorColumn& factor, Index row) const {
    Matrix code(1, 1);
    factor.codes.read(row, code);
    const std::string column = column_name(names_, factor.position);
    require(code(0) < static_cast<double>(factor.levels.size()), "X has the code ", code(0),
            " at row ", row, ", column ", column, ", which is past its levels");
    throw InputError(message("X has the level '", factor.levels[static_cast<std::size_t>(code(0))],
                             "' at row ", row, ", column ", column,
                             ", which the fit has not seen"));
  }

  /// Throws for a value that is not finite, unless it is missing and may be left out.
  void refuse_or_omit(double value, const char* argument, Index row, Index position = -1,
                      const char* missing = "NaN") const {
    if (std::isnan(value) && nan_policy_ == NanPolicy::omit) return;
    throw InputError(
        message(argument, " contains ", std::isinf(value) ? "infinity" : missing, " at row ", row,
                position < 0 ? "" : ", column " + column_name(names_, position),
                std::isinf(value) ? "" : "; nan_policy=\"omit\" leaves such rows out"));
  }

  const Specification& spec_;
  NanPolicy nan_policy_;
  const std::vector<std::string>& names_;
  LevelIds ids_;
};

}  // namespace sacpp::detail
