#pragma once

#include <optional>
#include <vector>

#include "sacpp/core/method.hpp"
#include "sacpp/core/schedules.hpp"
#include "sacpp/detail/base/parallel.hpp"

namespace sacpp {

enum class NanPolicy : std::uint8_t { raise, omit };

enum class CovType : std::uint8_t {
  robust,     ///< The sandwich, corrected for few rows. The model may be wrong.
  classical,  ///< The model is right.
  serial,     ///< Batch means: nearby rows may depend on each other.
  HC0,        ///< The plain sandwich, with normal intervals.
};

enum class WeightType : std::uint8_t {
  sampling,   ///< Only the weights' ratios matter to variances and errors.
  frequency,  ///< A weight counts as that many rows.
};

/// The most columns for a method that keeps a matrix of them, and for one that does not.
inline constexpr Index max_matrix_columns = 10'000;
inline constexpr Index max_columns = 1'000'000;
inline constexpr Index max_levels = 10'000;

/// The most classes of a logistic regression. A row's curvature has the square of that many
/// entries.
inline constexpr Index max_classes = 100;

/// An estimator's options. Each estimator reads those that apply to it.
struct Options {
  Method method = Method::newton;
  std::optional<PowerStep> step;
  Vector theta0;  ///< Empty for the default start; one entry applies to every coordinate.
  NanPolicy nan_policy = NanPolicy::raise;
  CovType cov_type = CovType::robust;
  int n_jobs = 1;
  bool fit_intercept = true;
  double penalty = 0;                  ///< Adds penalty * |coef|^2 / 2 to the summed loss.
  std::vector<double> levels = {0.5};  ///< Of quantiles.
  bool std_errors = false;             ///< Whether a covariance keeps its fourth moments.
  Index reservoir_size = 0;            ///< The rows kept for corrections and errors; 0 chooses.
  WeightType weight_type = WeightType::sampling;
  double power = 1.5;  ///< Of the mean, to which a Tweedie variance is in proportion.
  Index classes = 2;   ///< Of a logistic regression.

  void validate() const {
    require(method <= Method::sgd && nan_policy <= NanPolicy::omit && cov_type <= CovType::HC0 &&
                weight_type <= WeightType::frequency,
            "method, nan_policy, cov_type or weight_type is not one of its values");
    require(method != Method::newton || !step,
            "step applies to method=\"sgd\" and \"averaged\"; \"newton\" has nothing to tune");
    require(all_finite(theta0), "theta0 must be finite");
    detail::thread_count(n_jobs);
    require(penalty >= 0 && penalty < infinity, "penalty must be finite and not negative, got ",
            penalty);
    require(!levels.empty() && levels.size() <= max_levels, "level must have from 1 to ",
            max_levels, " values, got ", levels.size());
    for (const double level : levels) checked_probability(level, "level");
    require(classes >= 2 && classes <= max_classes, "y must have from 2 to ", max_classes,
            " classes, got ", classes);
    require(reservoir_size == 0 || (reservoir_size >= 1024 && reservoir_size <= 1 << 24),
            "reservoir_size must be from 1024 to 2^24, got ", reservoir_size);
  }

  /// theta0 as `size` values, 0 by default.
  Vector start(Index size) const {
    if (theta0.size() <= 1) return Vector::Constant(size, theta0.size() == 1 ? theta0[0] : 0);
    require(theta0.size() == size, "theta0 has ", theta0.size(), " values but the estimate has ",
            size);
    return theta0;
  }

  /// The first option in which summaries of rows made under these and `other` differ, or null.
  const char* conflict(const Options& other) const {
    if (method != other.method) return "method";
    if (!(step == other.step)) return "step";
    if ((cov_type == CovType::serial) != (other.cov_type == CovType::serial)) return "cov_type";
    if (weight_type != other.weight_type) return "weight_type";
    if (fit_intercept != other.fit_intercept) return "fit_intercept";
    if (penalty != other.penalty) return "penalty";
    if (levels != other.levels) return "level";
    if (power != other.power) return "power";
    if (classes != other.classes) return "classes";
    if (std_errors != other.std_errors) return "std_errors";
    return reservoir_size != other.reservoir_size ? "reservoir_size" : nullptr;
  }

  template <class Archive>
  void serialize(Archive& archive) {
    archive("method", method)("step", step)("theta0", theta0)("nan_policy", nan_policy)(
        "cov_type", cov_type)("n_jobs", n_jobs)("fit_intercept", fit_intercept)("penalty", penalty)(
        "levels", levels)("std_errors", std_errors)("reservoir_size", reservoir_size);
    archive("weight_type", weight_type).added("power", power).added("classes", classes);
    validate();
  }
};

}  // namespace sacpp
