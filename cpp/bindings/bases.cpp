#include <algorithm>

#include "callbacks.hpp"
#include "sacpp/chaos/output_law.hpp"
#include "sacpp/chaos/sobol.hpp"

namespace sacpp::bindings {
namespace {

/// A subclass of `sacpp.Basis`, through the adapter in `_basis/families.py`.
class PythonBasis final : public Basis {
 public:
  explicit PythonBasis(py::object adapter)
      : adapter_(std::move(adapter)),
        max_terms_(adapter_->attr("max_terms").cast<Index>()),
        bounded_(adapter_->attr("bounded").cast<bool>()),
        has_quantile_(adapter_->attr("has_quantile").cast<bool>()) {}

  void evaluate(const VectorView& w, Eigen::Ref<Matrix> values) const override {
    const Gil gil;
    const Doubles found =
        call(adapter_->attr("evaluate"), Doubles(w.size(), w.data()), values.cols());
    values = rows_of(found, values.rows(), values.cols());
  }

  Array quantile(const Array& levels) const override {
    const Gil gil;
    const Doubles found = call(adapter_->attr("quantile"), Doubles(levels.size(), levels.data()));
    return rows_of(found, levels.size(), 1);
  }

  Array score_edges() const override { return has_quantile_ ? Basis::score_edges() : Array(); }
  Index max_terms() const override { return max_terms_; }
  bool bounded() const override { return bounded_; }

 private:
  Held adapter_;
  Index max_terms_;
  bool bounded_;
  bool has_quantile_;
};

template <class Kind, class... Arguments>
Inputs single(const Arguments&... arguments) {
  return Inputs({Kind(arguments...)});
}

RowMatrix values_of(const Inputs& inputs, const VectorView& w, Index n_terms) {
  inputs[0].require_terms(n_terms);
  detail::require_finite_rows(Eigen::Map<const RowMatrix>(w.data(), w.size(), 1), "w");
  constexpr Index rows = 96;  // Of a block, which stays in the cache to be transposed.
  RowMatrix values(w.size(), n_terms);
  Matrix block;
  Matrix turned;  // Memory outside the cache is quicker to fill in order than by tiles.
  for (Index first = 0; first < w.size(); first += block.rows()) {
    block.resize(std::min<Index>(rows, w.size() - first), n_terms);
    turned.resize(n_terms, block.rows());
    inputs[0].evaluate(w.segment(first, block.rows()), block);
    detail::transpose(block.data(), block.rows(), turned);
    std::copy_n(turned.data(), turned.size(), &values(first, 0));
  }
  return values;
}

/// A basis is bound as inputs of one entry.
void bind_inputs(py::module_& module) {
  module.attr("most_inputs") = most_inputs;
  py::class_<Inputs>(module, "Inputs")
      .def_static("legendre", single<Legendre, double, double>, "low"_a, "high"_a)
      .def_static("trigonometric", single<Trigonometric, double, double>, "low"_a, "high"_a)
      .def_static("hermite", single<Hermite, double, double>, "mean"_a, "std"_a)
      .def_static("log_hermite", single<LogHermite, double, double, double>, "mean"_a, "std"_a,
                  "shift"_a)
      .def_static("continuous", single<ContinuousLaw, Array, double, double, bool, bool>,
                  "quantiles"_a, "first_score"_a, "spacing"_a, "open_low"_a, "open_high"_a)
      .def_static(
          "tabulated",
          [](const Array& scores, const Matrix& values, bool open_low, bool open_high,
             double error) {
            return Inputs({ContinuousLaw({scores, values}, open_low, open_high, error)});
          },
          "scores"_a, "values"_a, "open_low"_a, "open_high"_a, "error"_a)
      .def_static("discrete", single<DiscreteLaw, Array, Array, double>, "values"_a, "masses"_a,
                  "error"_a = 0.0)
      .def_static("normal", Inputs::normal, "mean"_a, "covariance"_a)
      .def_static(
          "own",
          [](py::object adapter) {
            return Inputs({OwnBasis{std::make_shared<PythonBasis>(std::move(adapter))}});
          },
          "adapter"_a)
      .def_static("product", Inputs::product, "parts"_a)
      .def(
          "with_copula",
          [](const Inputs& self, const Matrix& correlation) {
            return Inputs::copula(self.bases(), correlation);
          },
          "correlation"_a)
      .def_property_readonly("size", &Inputs::size)
      .def_property_readonly("max_terms", [](const Inputs& self) { return self[0].max_terms(); })
      .def_property_readonly("bounded", [](const Inputs& self) { return self[0].bounded(); })
      .def("evaluate", values_of, "w"_a, "n_terms"_a)
      .def(
          "quantile",
          [](const Inputs& self, const Array& levels) { return self[0].quantile(levels); },
          "levels"_a)
      .def(
          "sample",
          [](const Inputs& self, Index n, std::uint64_t seed) { return self[0].sample(n, seed); },
          "n"_a, "seed"_a)
      .def(
          "quadrature",
          [](const Inputs& self, Index n) {
            require(n >= 1 && n <= most_nodes, "n must be from 1 to ", most_nodes, ", got ", n);
            Rule rule = self[0].quadrature(n);
            return std::pair(std::move(rule.nodes), std::move(rule.weights));
          },
          "n"_a);
}

using Expansion = Guarded<ChaosExpansion>;
using Law = Guarded<OutputLaw>;

template <class Result, class... Arguments>
auto method(Result (ChaosExpansion::*member)(Arguments...) const) {
  return [member](Expansion& self, Arguments... arguments) -> std::decay_t<Result> {
    return self.work([&](const ChaosExpansion& e) { return (e.*member)(arguments...); });
  };
}

/// Returns the result, and the reason not to trust it or an empty one.
template <class Result, class Object, class Argument>
auto with_warning(Result (Object::*member)(Argument, std::string*) const) {
  return [member](Guarded<Object>& self, Argument argument) {
    std::string warning;
    Result result = self.work([&](const Object& own) { return (own.*member)(argument, &warning); });
    return std::pair(std::move(result), warning);
  };
}

Matrix multi_indices(const ChaosExpansion& e) {
  Matrix degrees = Matrix::Zero(e.coefficients().rows(), e.inputs().size());
  for (Index k = 0; k < degrees.rows(); ++k) {
    for (const Factor& factor : e.terms()[k]) degrees(k, factor.input) = factor.degree;
  }
  return degrees;
}

void bind_expansion(py::module_& module) {
  py::class_<Law>(module, "OutputLaw")
      .def("quantile", with_warning(&OutputLaw::quantile), "levels"_a)
      .def("cdf", with_warning(&OutputLaw::cdf), "thresholds"_a)
      .def("sf", with_warning(&OutputLaw::sf), "thresholds"_a);
  bind_state<ChaosExpansion>(module)
      .def("evaluate", method(&ChaosExpansion::operator()), "w"_a)
      .def("std_error", method(&ChaosExpansion::std_error), "w"_a)
      .def("conf_int", method(&ChaosExpansion::conf_int), "w"_a, "confidence"_a)
      .def("coefficients", method(&ChaosExpansion::coefficients))
      .def("coefficient_errors", method(&ChaosExpansion::coefficient_errors))
      .def("mean", method(&ChaosExpansion::mean))
      .def("mean_std_error", method(&ChaosExpansion::mean_std_error))
      .def("variance", method(&ChaosExpansion::variance))
      .def("covariance", method(&ChaosExpansion::covariance))
      .def("moment", with_warning(&ChaosExpansion::moment), "order"_a)
      .def("sample", method(&ChaosExpansion::sample), "n"_a, "seed"_a)
      .def("multi_indices", [](Expansion& self) { return self.peek(multi_indices); })
      .def("facts",
           [](Expansion& self) {
             return self.peek([](const ChaosExpansion& e) {
               return std::tuple(e.size(), e.inputs().size(), e.n_draws, e.n_omitted, e.warning);
             });
           })
      .def("law",
           [](Expansion& self) {
             return self.work(
                 [](const ChaosExpansion& e) { return std::make_unique<Law>(OutputLaw(e)); });
           })
      .def("loo_error",
           [](Expansion& self) {
             return self.peek([](const ChaosExpansion& e) { return e.loo_error; });
           })
      .def(
          "runs",
          [](Expansion& self) {
            return self.peek([](const ChaosExpansion& e) { return std::pair(e.runs.w, e.runs.y); });
          })
      .def(
          "sobol",
          [](Expansion& self, const std::vector<std::vector<Index>>& groups) {
            SobolIndices found =
                self.work([&](const ChaosExpansion& e) { return sobol_of_groups(e, groups); });
            return std::tuple(std::move(found.first), std::move(found.total),
                              std::move(found.first_std_error), std::move(found.total_std_error));
          },
          "groups"_a)
      .def("second_order",
           [](Expansion& self) {
             SecondOrderIndices found = self.work(second_order_sobol);
             return std::pair(std::move(found.second), std::move(found.std_error));
           })
      .def(
          "attach",
          [](Expansion& self, const Inputs& inputs) {
            self.peek([&](ChaosExpansion& e) { e.attach(inputs); });
          },
          "inputs"_a);
}

}  // namespace

void bind_bases(py::module_& module) {
  bind_inputs(module);
  bind_expansion(module);
}

}  // namespace sacpp::bindings
