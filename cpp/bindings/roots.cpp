// find_root and the learner share the local solver, so one file compiles it once.
#include "callbacks.hpp"
#include "root_theory.hpp"
#include "sacpp/chaos/learner.hpp"
#include "sacpp/chaos/nested.hpp"
#include "sacpp/chaos/table.hpp"
#include "sacpp/roots/find_root.hpp"

namespace sacpp::bindings {
namespace {

using Learner = Guarded<ChaosLearner>;
using Expansion = Guarded<ChaosExpansion>;

Progress reporter(const py::object& update) {
  if (update.is_none()) return {};
  return [held = Held(update)](Count draws) {
    const Gil gil;
    call(*held, draws);
  };
}

RowMatrix stacked(const std::vector<Vector>& rows) {
  RowMatrix all(detail::length(rows), rows[0].size());
  for (Index i = 0; i < all.rows(); ++i) std::copy_n(rows[i].data(), all.cols(), &all(i, 0));
  return all;
}

py::dict root_of(const Callbacks& callbacks, Count n_draws, const RootOptions& options,
                 const py::object& progress) {
  const RootProblem problem = callbacks.problem(reporter(progress));
  const Root root = without_gil([&] { return find_root(problem, n_draws, options); });
  return py::dict(
      "estimate"_a = root.estimate, "std_error"_a = root.std_error, "dof"_a = root.dof,
      "error_below"_a = root.below, "error_above"_a = root.above,
      "correlation"_a = root.correlation, "step_at_fault"_a = root.step_at_fault,
      "converged"_a = root.converged, "at_bound"_a = root.at_bound, "n_draws"_a = root.n_draws,
      "n_omitted"_a = root.n_omitted, "restarts"_a = root.restarts, "note"_a = root.note,
      "trace"_a = stacked(root.trace.estimates),
      "trace_std_error"_a = stacked(root.trace.std_errors), "trace_draws"_a = root.trace.draws);
}

LearnerSetup setup_of(const Inputs& inputs, const RootOptions& options,
                      std::optional<PowerGrowth> truncation, Expansion* start) {
  LearnerSetup setup{inputs, options, truncation, {}};
  if (start == nullptr) return setup;
  setup.start = start->peek([&](const ChaosExpansion& e) {
    require(e.inputs().size() == inputs.size(), "theta0 must be an expansion on the same basis");
    return Series{e.terms(), e.coefficients()};
  });
  return setup;
}

}  // namespace

void bind_roots(py::module_& module) {
  module.def("find_root", root_of, "callbacks"_a, "n_draws"_a, "options"_a, "progress"_a);
  module.def(
      "root_intervals",
      [](const Vector& estimate, const Vector& below, const Vector& above, double dof,
         double confidence) {
        require(estimate.size() == below.size() && estimate.size() == above.size(),
                "each estimate needs its errors");
        Root root;
        root.estimate = estimate, root.below = below, root.above = above, root.dof = dof;
        return root.conf_int(confidence);
      },
      "estimate"_a, "below"_a, "above"_a, "dof"_a, "confidence"_a);
  module.def(
      "root_covariance",
      [](const Vector& std_error, const Matrix& correlation) {
        require(correlation.size() == 0 || (correlation.rows() == std_error.size() &&
                                            correlation.cols() == std_error.size()),
                "each pair of entries needs a correlation");
        Root root;
        root.estimate = root.std_error = std_error, root.correlation = correlation;
        return root.covariance();
      },
      "std_error"_a, "correlation"_a);
  module.def(
      "nested_monte_carlo",
      [](const Callbacks& callbacks, const Inputs& inputs, const RootOptions& options,
         std::optional<PowerGrowth> truncation, Index outer, Index inner) {
        const LearnerSetup setup = setup_of(inputs, options, truncation, nullptr);
        return std::make_unique<Expansion>(without_gil(
            [&] { return nested_monte_carlo(callbacks.problem(), setup, outer, inner); }));
      },
      "callbacks"_a, "inputs"_a, "options"_a, "truncation"_a, "outer"_a, "inner"_a);
  module.attr("most_runs") = most_runs;
  module.attr("most_outputs") = most_outputs;
  module.def(
      "require_runs",
      [](const Inputs& inputs, Index runs, const RowView& known) {
        detail::require_runs(inputs, runs);
        inputs.require_points(known);
        detail::require_support(inputs, known);
      },
      "inputs"_a, "runs"_a, "known"_a);
  module.def(
      "design",
      [](const Inputs& inputs, Index n, std::uint64_t seed) { return design(inputs, n, seed); },
      "inputs"_a, "n"_a, "seed"_a);
  module.def(
      "expand_table",
      [](const Inputs& inputs, const RowView& w, const Doubles& x,
         std::optional<const Callbacks*> field, bool deterministic, bool omit_failed,
         bool observed_laws) {
        const TableOptions options{field ? (*field)->field.get() : nullptr, deterministic,
                                   omit_failed, observed_laws};
        const Draws outputs = draws_of(x, 0);
        return std::make_unique<Expansion>(
            without_gil([&] { return expand_table(inputs, w, outputs, options); }));
      },
      "inputs"_a, "w"_a, "x"_a, "field"_a, "deterministic"_a, "omit_failed"_a, "observed_laws"_a);
  bind_state<ChaosLearner>(module)
      .def(py::init([](const Inputs& inputs, const RootOptions& options,
                       std::optional<PowerGrowth> truncation, std::optional<Expansion*> start) {
             return std::make_unique<Learner>(
                 ChaosLearner(setup_of(inputs, options, truncation, start.value_or(nullptr))));
           }),
           "inputs"_a, "options"_a, "truncation"_a, "start"_a)
      .def(
          "run",
          [](Learner& self, const Callbacks& callbacks, Count n_draws, const py::object& progress) {
            const RootProblem problem = callbacks.problem(reporter(progress));
            self.work([&](ChaosLearner& learner) { learner.run(problem, n_draws); });
          },
          "callbacks"_a, "n_draws"_a, "progress"_a)
      .def(
          "ask",
          [](Learner& self, Index n) {
            Request request = self.work([&](ChaosLearner& learner) { return learner.ask(n); });
            return std::pair(std::move(request.w), std::move(request.uniforms));
          },
          "n"_a)
      .def(
          "tell",
          [](Learner& self, const Callbacks& callbacks, const RowView& w, const Doubles& x,
             Index controls) {
            const Draws draws = draws_of(x, controls);
            self.work([&](ChaosLearner& learner) {
              learner.tell(*callbacks.field, w, draws, callbacks.omit_failed);
            });
          },
          "callbacks"_a, "w"_a, "x"_a, "controls"_a)
      .def("expansion",
           [](Learner& self) {
             return std::make_unique<Expansion>(
                 self.work([](const ChaosLearner& learner) { return learner.expansion(); }));
           })
      .def("n_omitted",
           [](Learner& self) {
             return self.peek([](const ChaosLearner& learner) { return learner.n_omitted(); });
           })
      .def("facts",
           [](Learner& self) {
             return self.peek([](const ChaosLearner& learner) {
               const LearnerSetup& setup = learner.setup();
               return std::tuple(learner.n_draws(), setup.inputs.size(), setup.options.noise,
                                 setup.options.method, setup.options.theta0.size());
             });
           })
      .def(
          "attach",
          [](Learner& self, const Inputs& inputs) {
            self.peek([&](ChaosLearner& learner) { learner.attach(inputs); });
          },
          "inputs"_a);
  bind_root_theory(module);
}

}  // namespace sacpp::bindings
