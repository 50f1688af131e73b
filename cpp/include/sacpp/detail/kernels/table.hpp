#pragma once

#include <cstdint>

#include "sacpp/core/types.hpp"

namespace sacpp::detail {

/// Asks for the cache line at an address, which need not be readable. g++ deletes a call to such a
/// function unless it is inlined first.
EIGEN_ALWAYS_INLINE void prefetch([[maybe_unused]] std::uintptr_t address) {
#ifdef __GNUC__
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer past an array's end may not be formed.
  __builtin_prefetch(reinterpret_cast<const void*>(address));
#endif
}

/// A column that is standardised as it is read, which costs less than storing the result. Its
/// values are (raw * scale + shift) + origin.
struct Column {
  const double* raw = nullptr;
  double scale = 1;
  double shift = 0;
  double origin = 0;
};

/// A matrix Z of such columns.
struct Columns {
  const Column* at;
  Index rows;
  Index cols;
};

/// A matrix in memory, column after column.
template <class Number>
struct Strided {
  Number* data;
  Index rows;
  Index cols;
  Index stride;  ///< From one column to the next.
};

/// A view of compressed sparse rows: row i has the entries from starts[i] up to starts[i + 1]. No
/// row names a column twice.
struct SparseRows {
  const int* starts = nullptr;  ///< Null if there is no sparse part.
  const int* columns = nullptr;
  const double* values = nullptr;

  explicit operator bool() const { return starts != nullptr; }
  SparseRows from(Index row) const { return {*this ? starts + row : nullptr, columns, values}; }
  Index entries(Index rows) const { return *this ? starts[rows] - starts[0] : 0; }
};

/// Where sparse regressors go in a parameter.
struct Places {
  const int* features;  ///< Of each id, or -1.
  int ids;
  int first;             ///< The entry of feature 0.
  const double* scales;  ///< Of each feature.
};

/// Dense columns beside sparse ones are padded to a multiple of so many.
inline constexpr Index dense_run = 4;

/// The precision of the products in a Gram update. Single is twice as fast, and errs by 1e-7 of the
/// diagonal. It is for Hessians that only steer a solver, or that multiply a short step.
enum class Digits : std::uint8_t { single, full };

/// Which factor of a matrix product is transposed.
enum class Transposed : std::uint8_t { neither, left, right };

/// Ascending bins of t = (value / 2 - centre) * scale. On each side of 0, each of the first
/// `octaves` octaves of 1 + |t| is cut into `cuts` equal bins, and the last bin is open.
struct Bins {
  static constexpr int octaves = 4;
  double centre;
  double scale;
  std::uint32_t cuts;
};

/// Products of columns of tables. For each term, `codes` holds its number of factors, at least 1,
/// and then the table and the column of each.
struct TermColumns {
  const double* const* tables;
  Index stride;  ///< From one column of a table to the next.
  Index rows;
  const int* codes;
  Index count;  ///< Of the terms.
};

/// Of some values less the first of them, which keeps the squares from cancelling.
struct SampleSums {
  double sum;
  double squares;
  double least;
  double most;
};

/// The products of a vector, before a step, and of that step's direction with the next direction.
struct NextProducts {
  double before;
  double direction;
};

/// A step of a recursion that takes one row a step: theta = shrink * (theta - gain * H(theta,
/// row)). Intercepts do not shrink.
struct RowStep {
  Index row;
  double gain;
  double shrink;
  double weight;  ///< Of the new iterate in the average.
};

/// Consecutive steps, and the rows that they name.
struct RowSteps {
  const RowStep* at;
  Index count;
  Strided<const double> x;  ///< One column a row, with no gaps. Unused if the rows are sparse.
  SparseRows sparse;
  const double* y;
  const double* offsets;  ///< May be null.
  double* theta;
  double* sum;  ///< Each iterate is added to it, times its weight. May be null.
};

/// The step before a run of them, which gave theta = shrink * (before - gain * slope * row).
struct StepBefore {
  double* before;  ///< Laid out as theta is.
  double* row;
  double slope;
  double gain;
  double shrink;
};

/// A loss's derivative in its one predictor. Without a function it is eta - y.
struct ScalarGradient {
  double (*of)(const void* loss, double eta, double y);
  const void* loss;
};

/// The inner loops that gain from wide registers. A wheel compiles these alone for each instruction
/// set. They take plain pointers, so that no object crosses from one build to another.
struct KernelTable {
  /// Whether no value is NaN or infinite.
  bool (*are_finite)(const double* values, Index count);
  /// Each in place.
  void (*exp)(double* values, Index count);
  void (*log)(double* values, Index count);
  void (*sqrt)(double* values, Index count);
  double (*dot)(const double* a, const double* b, Index count);
  SampleSums (*sample_sums)(const double* values, Index count);
  /// y += factor * x. The new y'next is `before` + factor * `direction`, and neither part has to
  /// wait for the factor.
  NextProducts (*step_ahead)(double factor, const double* x, const double* next, double* y,
                             Index count);
  /// Takes the steps of a regression on dense rows, where H = gradient(theta'z + offset, y) z.
  /// It makes `last` the last of them.
  void (*step_through_rows)(const RowSteps& steps, bool intercept, ScalarGradient gradient,
                            StepBefore& last);
  /// y += factor * x.
  void (*add_scaled)(double factor, const double* x, double* y, Index count);
  /// Copies rows that lie `stride` numbers apart into `out`.
  void (*transpose)(const double* rows, Index stride, Strided<double> out);
  /// out += factor * a b, with a or b transposed as asked.
  void (*add_product)(double factor, Strided<const double> a, Strided<const double> b, Transposed,
                      Strided<double> out);

  /// out = Z theta.
  void (*times)(Columns z, const double* theta, double* out);
  /// out = the squared length of each row.
  void (*squared_norms)(Columns z, double* out);
  /// out = sum_j a_j z_j^2 + (b'z)^2 + (c'z)^2 for each row z, where `abc` holds a, b and c.
  void (*quadratic_form)(Columns z, const double* abc, double* out);
  /// out += Z' weights.
  void (*add_transposed_times)(Columns z, const double* weights, double* out);
  /// Adds each column's weighted sum of its first or its second power to `sums`.
  void (*add_powers)(Columns z, const double* weights, int power, double* sums);
  /// Adds Z' diag(weights) Z to the lower triangle of `gram`. The weights may have any sign.
  /// Here and above, null weights are all 1.
  void (*add_gram)(Columns z, const double* weights, Digits digits, Strided<double> gram);

  /// Writes the place and the scaled value of each sparse entry, up to the first whose id has no
  /// feature. Returns how many that is.
  int (*place_entries)(const int* ids, const double* raw, int count, Places places, int* columns,
                       double* values);
  /// out += Z theta, and out += Z' weights, for sparse rows Z.
  void (*add_sparse_times)(SparseRows z, Index rows, const double* theta, double* out);
  void (*add_sparse_transposed_times)(SparseRows z, Index rows, const double* weights, Index width,
                                      double* out);
  /// Adds Z' diag(weights) Z to the lower triangle of `gram` or, if `upper`, what lies above that.
  /// Adds D diag(weights) Z to `between`, which has D's height. Column i of D goes with row i of Z.
  void (*add_sparse_gram)(SparseRows z, Strided<const double> d, const double* weights, bool upper,
                          Strided<double> gram, double* between);

  /// Lowers `low` and raises `high`, one entry a column, until they hold the finite values.
  void (*widen_ranges)(Strided<const double> values, double* low, double* high);
  /// Writes the ascending positions of the values that are not 0, and returns their number.
  Index (*find_non_zeros)(const double* values, Index count, int* positions);

  /// Mixes the bits of each row into its hash.
  void (*hash_rows)(Strided<const double> values, std::uint64_t* hashes);
  /// Writes each value's bin. False if some t is not finite in single precision.
  bool (*assign_bins)(const double* values, Index count, Bins bins, std::uint32_t* out);

  /// out(i, k) = p_k((w_i - shift) * factor), where p_0 = 1 and p_{k+1}(t) = (a t + b) p_k(t) +
  /// c p_{k-1}(t). `steps` holds a, b and c for each k in turn.
  void (*polynomials)(const double* w, double shift, double factor, const double* steps,
                      Strided<double> out);
  /// The same for 1, sqrt(2) cos t, sqrt(2) sin t, sqrt(2) cos 2t, ...
  void (*harmonics)(const double* w, double shift, double factor, Strided<double> out);
  /// At each row, the sum of the terms times their coefficients and, unless `squares` is null, the
  /// sum of the terms' squares.
  void (*sum_terms)(TermColumns terms, const double* coefficients, double* sums, double* squares);

  /// Forgets the memory that this thread was to fetch, and names more for it to fetch while its
  /// kernels work: see `Readahead`.
  void (*start_readahead)();
  void (*read_ahead)(const void* start, Index bytes);
};

}  // namespace sacpp::detail
