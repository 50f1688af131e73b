#pragma once

// The parts of the theory that need the root solvers. roots.cpp compiles those once for both.

#include "callbacks.hpp"
#include "sacpp/chaos/learner.hpp"
#include "sacpp/theory/asymptotic_covariance.hpp"

namespace sacpp::bindings {

inline void bind_root_theory(py::module_& module) {
  using Learner = Guarded<ChaosLearner>;
  module.def("asymptotic_covariance", [](const Callbacks& callbacks, const RowMatrix& x,
                                         const Vector& theta0) {
    return without_gil([&] { return theory::asymptotic_covariance(*callbacks.field, x, theta0); });
  });
  module.def("completed_steps", [](const PowerGrowth& batch, Count draws) {
    detail::BatchPosition position;
    position.advance(batch, draws);
    return position.step - 1;
  });
  module.def("batch_of", [](Learner& learner) {
    const RootOptions options = learner.peek([](auto& own) { return own.setup().options; });
    return options.method == Method::newton ? PowerGrowth() : options.batch;
  });
  module.def("restarted", [](Learner& learner, std::uint64_t seed) {
    LearnerSetup setup = learner.peek([](auto& own) { return own.setup(); });
    setup.options.seed = seed;
    return std::make_unique<Learner>(ChaosLearner(std::move(setup)));
  });
  module.def("even_inputs", [](Guarded<ChaosExpansion>& expansion, Index n) {
    return expansion.work([&](const ChaosExpansion& own) { return own.even_points(n); });
  });
}

}  // namespace sacpp::bindings
