#pragma once

// All of sacpp. Including only the headers that a file needs compiles faster.

#include "sacpp/chaos/learner.hpp"
#include "sacpp/chaos/nested.hpp"
#include "sacpp/chaos/output_law.hpp"
#include "sacpp/chaos/sobol.hpp"
#include "sacpp/chaos/table.hpp"
#include "sacpp/estimators.hpp"
#include "sacpp/fields/expected_shortfall.hpp"
#include "sacpp/fields/geometric_median.hpp"
#include "sacpp/fields/mean.hpp"
#include "sacpp/fields/quantile.hpp"
#include "sacpp/roots/find_root.hpp"
#include "sacpp/solvers/gradient_descent.hpp"
#include "sacpp/theory/asymptotic_covariance.hpp"
#include "sacpp/theory/recursions.hpp"
#include "sacpp/theory/regression_constants.hpp"
#include "sacpp/theory/schedule.hpp"
#include "sacpp/theory/study.hpp"
