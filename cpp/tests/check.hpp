#pragma once

#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "sacpp/core/errors.hpp"

namespace check {

/// A test case. Declare one at namespace scope, and main runs it.
struct Case {
  Case(const char* name, void (*body)()) noexcept { all().emplace_back(name, body); }

  static std::vector<std::pair<const char*, void (*)()>>& all() {
    static std::vector<std::pair<const char*, void (*)()>> cases;
    return cases;
  }
};

inline bool near(double actual, double expected, double tolerance) {
  return std::abs(actual - expected) <= tolerance;
}

template <class Error, class Action>
bool throws(const Action& action) {
  try {
    action();
  } catch (const Error&) {
    return true;
  }
  return false;
}

}  // namespace check

#define CHECK(...) \
  sacpp::require<std::runtime_error>(__VA_ARGS__, __FILE__, ':', __LINE__, ": ", #__VA_ARGS__)
