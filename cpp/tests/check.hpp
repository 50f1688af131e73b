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

  /// One that is run on several subjects.
  Case(const char* name, const char* subject, void (*body)()) noexcept
      : Case(sacpp::message(subject, ": ", name).c_str(), body) {}

  static std::vector<std::pair<std::string, void (*)()>>& all() {
    static std::vector<std::pair<std::string, void (*)()>> cases;
    return cases;
  }
};

inline bool near(double actual, double expected, double tolerance) {
  return std::abs(actual - expected) <= tolerance;
}

inline void below(double value, double limit, const char* file, int line) {
  sacpp::require<std::runtime_error>(value < limit, file, ':', line, ": ", value, " is not below ",
                                     limit);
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

#define CHECK_BELOW(...) check::below(__VA_ARGS__, __FILE__, __LINE__)
