#include "common.hpp"
#include "sacpp/theory/recursions.hpp"
#include "sacpp/theory/regression_constants.hpp"
#include "sacpp/theory/schedule.hpp"
#include "sacpp/theory/study.hpp"

namespace sacpp::bindings {
namespace {

template <class Sequence>
Vector log_proposition_bounds(const std::vector<Count>& steps, const PowerStep& step, double c0,
                              const Sequence& v, double initial_error, Count n0) {
  return without_gil([&] {
    Vector logs(steps.size());
    std::transform(steps.begin(), steps.end(), logs.begin(), [&](Count n) {
      poll_interrupt();
      return theory::log_proposition_bound(n, step, c0, v, initial_error, n0);
    });
    return logs;
  });
}

void bind_bounds(py::module_& module) {
  using Steps = const std::vector<Count>&;
  module.def("log_mse_bound",
             [](const Vector& n, const PowerStep& step, double mu, double c, double initial_error) {
               return Vector(n.unaryExpr([&](double at) {
                 return theory::log_mse_bound(at, step, mu, c, initial_error);
               }));
             });
  module.def("log_lemma_bound", [](const Vector& n, const PowerStep& step, double mu,
                                   double lipschitz, double noise, double initial_error) {
    return Vector(n.unaryExpr([&](double at) {
      return theory::log_lemma_bound(at, step, mu, lipschitz, noise, initial_error);
    }));
  });
  module.def("log_proposition_bound", [](Steps n, const PowerStep& step, double c0, const Vector& v,
                                         double initial_error, Count n0) {
    for (const Count last : n) {
      require(last <= v.size(), "v must hold v_1 to v_", last, ", but has ", v.size(), " values");
    }
    return log_proposition_bounds(
        n, step, c0, [&](Count j) { return v[j - 1]; }, initial_error, n0);
  });
  module.def("log_corollary_bound",
             [](Steps n, const PowerStep& step, double c0, double scale, double power,
                double log_power, double initial_error, Count n0) {
               const theory::PowerLog v{scale, power, log_power};
               return log_proposition_bounds(n, step, c0, v, initial_error, n0);
             });
  module.def("log_mse_recursion",
             [](Steps n, const PowerStep& step, double mu, double c, double initial_error) {
               return without_gil(
                   [&] { return theory::mse_recursion(mu, c).log_errors(n, step, initial_error); });
             });
  module.def("log_gaussian_regression_mse", [](Steps n, const PowerStep& step, Index dimension,
                                               double noise, double initial_error) {
    return without_gil([&] {
      return theory::gaussian_regression(dimension, noise).log_errors(n, step, initial_error);
    });
  });
}

void bind_conditions(py::module_& module) {
  module.def("constants_from_moments", [](const Matrix& second, double fourth, double noise) {
    const auto [mu, c] = theory::regression_constants(second, fourth, noise);
    return std::pair(mu, c);
  });
  module.def("constants_from_rows", [](const Matrix& x, const Vector& y) {
    const auto [mu, c] = without_gil([&] { return theory::regression_constants(x, y); });
    return std::pair(mu, c);
  });
  module.def("check_schedule", [](double a, double b, double p, double decay, double q) {
    const theory::ScheduleCheck check = theory::check_schedule({a, b, p, decay, q});
    std::vector<std::tuple<std::string, std::string, bool, std::string>> conditions;
    conditions.reserve(check.conditions.size());
    for (const auto& one : check.conditions) {
      conditions.emplace_back(one.name, one.formula, one.holds, one.reason);
    }
    return std::tuple(conditions, check.a_low, check.b_low, check.b_high);
  });
}

/// A replication whose draws come from Python. Its core object releases the GIL while it works.
class PythonRun {
 public:
  PythonRun(const py::function& start, std::uint64_t seed) {
    with_gil([&] { run_ = call(start, seed); });
  }
  ~PythonRun() {  // NOLINT(bugprone-exception-escape): the thread has held the GIL before.
    const Gil gil;
    run_ = py::object();
  }
  PythonRun(const PythonRun&) = delete;
  PythonRun& operator=(const PythonRun&) = delete;

  void take(Count count) {
    with_gil([&] { call(run_.attr("take"), count); });
  }

  double squared_error() {
    double error = 0;
    with_gil([&] { error = call(run_.attr("squared_error")).cast<double>(); });
    return error;
  }

 private:
  template <class Work>
  static void with_gil(const Work& work) {
    const Gil gil;
    try {
      work();
    } catch (const py::error_already_set& error) {
      if (!error.matches(py::module_::import("sacpp._common.errors").attr("DivergenceError")))
        throw;
      throw DivergenceError(error.what());
    }
  }

  py::object run_;
};

void bind_study(py::module_& module) {
  module.def("replicate", [](const py::function& start, const std::vector<Count>& draws,
                             Index replications, std::uint64_t seed, int n_jobs, Count block) {
    return without_gil([&] {
      return theory::replicate([&](std::uint64_t own) { return PythonRun(start, own); }, draws,
                               {replications, seed, n_jobs, block});
    });
  });
  module.def("error_curve", [](const Matrix& errors, double confidence) {
    const theory::ErrorCurve curve(errors, confidence);
    return std::tuple(curve.mean, curve.low, curve.high, curve.median);
  });
  module.def("fitted_rate", [](const Matrix& errors, const std::vector<Count>& x) {
    const theory::Rate rate(errors, x);
    return std::pair(rate.value, rate.std_error);
  });
}

}  // namespace

void bind_theory(py::module_& module) {
  bind_bounds(module);
  bind_conditions(module);
  bind_study(module);
}

}  // namespace sacpp::bindings
