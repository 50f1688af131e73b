#pragma once

// Every streaming estimator, and checkpoints.

#include "sacpp/core/checkpoint.hpp"
#include "sacpp/estimators/locations.hpp"
#include "sacpp/estimators/moments.hpp"
#include "sacpp/estimators/regressions.hpp"
