#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "sacpp/chaos/expansion.hpp"
#include "sacpp/detail/chaos/component_fit.hpp"
#include "sacpp/detail/chaos/failures.hpp"
#include "sacpp/detail/roots/draws.hpp"

namespace sacpp {

// The limits of a table of runs.
inline constexpr Index most_runs = 1'000'000;
inline constexpr Index most_outputs = 10'000;

/// n points that are evenly spread over the inputs' law: a scrambled Sobol sequence. A longer
/// design with the same seed starts with the shorter one.
inline RowMatrix design(const Inputs& inputs, Index n, std::uint64_t seed) {
  require(n >= 1 && n <= (Index{1} << 28) / inputs.size(),
          "a design can hold 1 to 2**28 numbers, got n = ", n);
  RowMatrix levels(n, inputs.size());
  detail::QuasiRandom(inputs.size())
      .fill(detail::stream_seed(seed, detail::SeedFamily::inputs, 0), 0, levels);
  return inputs.quantile(levels);
}

struct TableOptions {
  const Field* field = nullptr;  ///< One that knows its size. Null stands for the mean.
  bool deterministic = false;    ///< The runs are known to have no noise. The result keeps them.
  bool omit_failed = false;      ///< Runs with a NaN output are left out.
  bool observed_laws = false;    ///< The inputs' laws are those of the table's own columns.
};

/// The expansion of theta(w) from runs that exist already: x has the outputs at each row of w.
inline ChaosExpansion expand_table(const Inputs& inputs, const RowView& w, const Draws& x,
                                   const TableOptions& options = {}) {
  using namespace detail;
  inputs.require_points(w);
  require(x.rows == w.rows(), "x must have a row for each of the ", w.rows(), " rows of w, got ",
          x.rows);
  require(x.rows <= most_runs, "a table can have at most ", most_runs, " runs, got ", x.rows);
  require(x.cols >= 1 && x.cols <= most_outputs, "a run can have 1 to ", most_outputs,
          " outputs, got ", x.cols);
  require_support(inputs, w);
  for (Index i = 0; i < x.rows; ++i) {
    const bool failed = x.has_failed(i);
    require(failed ? options.omit_failed : kernel.are_finite(x.data + i * x.cols, x.cols),
            "the output of the run in row ", i,
            failed ? " is NaN: nan_policy=\"omit\" leaves failed runs out" : " is infinite");
  }
  Failures failures;
  if (options.omit_failed) failures.add(inputs, w, x);
  const Successes kept(w, x);
  const RunTable table(kept.w, kept.x, options.deterministic ? Noise::none : Noise::unknown);
  require_runs(inputs, table.rows(), failures.count());
  TableFit fitter(inputs, table);

  ChaosExpansion found;
  if (options.field != nullptr) {
    found =
        side_by_side(inputs, fitter.roots_of(*options.field, table.x.data(), x.cols, x.cols == 1));
    found.ascending = options.field->ascending();
  } else {
    found = means_of(inputs, table, fitter);
  }
  found.n_draws = x.rows;
  found.n_omitted = failures.count();
  if (options.deterministic) found.runs = {w, x.values()};
  // Outputs that are all alike may have missed an event. Without noise, only a 0 suggests one.
  const double* outputs = table.x.data();
  const bool may_be_event = outputs[0] == 0 || !(options.deterministic || table.had_copies);
  if (may_be_event && !fitter.is_complete() &&
      std::equal(outputs + x.cols, outputs + table.x.size(), outputs))
    found.distrust(too_rare(0, static_cast<double>(table.rows())));
  if (options.observed_laws) {
    found.distrust(why_dependent(table.w));
  } else {
    found.distrust(why_confounded(inputs, table.w));
    found.distrust(why_uncovered(inputs, table.w));
  }
  found.distrust(failures.warning());
  return found;
}

}  // namespace sacpp
