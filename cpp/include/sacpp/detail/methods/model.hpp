#pragma once

#include <memory>

#include "sacpp/detail/base/owned.hpp"
#include "sacpp/detail/base/scratch.hpp"
#include "sacpp/detail/methods/method_state.hpp"

namespace sacpp::detail {

/// What tells one estimator from another. It has no state.
class Model {
 public:
  explicit Model(const char* kind) : kind_(kind) {}
  virtual ~Model() = default;

  /// The estimator's name.
  const char* kind() const { return kind_; }

  /// Throws if the options do not suit it.
  virtual void validate(const Options& options) const { loss(options); }

  /// Null if the rows have no y.
  virtual std::shared_ptr<const Loss> loss(const Options& /*options*/) const { return nullptr; }

  /// The default method keeps matrices of the columns, and the others do not.
  virtual Index max_features(const Options& options) const {
    return options.method == Method::newton ? max_matrix_columns : max_columns;
  }

  /// Only a method that keeps matrices can hold a first level at 0, and grow with new ones.
  bool takes_factors(const Options& options) const {
    return options.method == Method::newton && loss(options);
  }
  /// Whether the method reads only the non-zeros of a sparse X that has so many columns.
  bool keeps_sparse(const Options& options, Index columns) const {
    const std::shared_ptr<const Loss> own = loss(options);
    return own && (options.method == Method::newton ||
                   Specification{columns, own, options.fit_intercept}.is_wide());
  }

  virtual bool takes_clusters(const Options& options) const {
    return options.method == Method::newton;
  }

  /// The entries of the estimate.
  virtual Index size(const Specification& spec, const Options& /*options*/) const {
    return spec.size();
  }

  /// The empty state of the method that the options ask for.
  virtual std::unique_ptr<MethodState> method(const Specification& spec,
                                              const Options& options) const = 0;

  /// Has the last word on a result.
  virtual void finish(const Options& /*options*/, Result& /*result*/) const {}

 protected:
  /// "sgd", or "averaged" with a step. Without one, "averaged" scales itself.
  static bool is_textbook(const Options& options) {
    return options.method == Method::sgd || options.step;
  }

 private:
  const char* kind_;
};

/// The one object of a model's class.
template <class Kind>
const Model& the() {
  static const Kind model;
  return model;
}

}  // namespace sacpp::detail
