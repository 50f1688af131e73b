#pragma once

#include <new>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>

// Keeps the making of messages out of the code that checks for errors.
#ifdef __GNUC__
#define SACPP_COLD __attribute__((cold, noinline))
#else
#define SACPP_COLD
#endif

namespace sacpp {

/// An argument or a data value is not valid. The object is left as it was.
struct InputError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// The input is valid, but past a stated limit.
struct LimitError : InputError {
  using InputError::InputError;
};

/// The iterates left the range of floating-point numbers.
struct DivergenceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A checkpoint is truncated, altered, of another kind, or of a newer format.
struct StateError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// The chosen options do not provide this result. The message says which do.
struct UnavailableError : std::logic_error {
  using std::logic_error::logic_error;
};

/// The system refuses the memory that a call needs. The message says how much that is.
class MemoryError : public std::bad_alloc {
 public:
  explicit MemoryError(const std::string& text) : text_(text) {}
  const char* what() const noexcept override { return text_.what(); }

 private:
  std::runtime_error text_;  // Unlike a string, it is copied with no allocation.
};

/// The parts, printed one after the other.
template <class... Parts>
SACPP_COLD std::string message(const Parts&... parts) {
  std::ostringstream text;
  text.precision(12);
  (text << ... << parts);
  return text.str();
}

namespace detail {

/// A part of a message as `fail` takes it. Literals of every length share one type, and so one
/// instance of the template. Numbers go by value, so that the caller can keep them in registers.
template <class Part>
using Passed = std::conditional_t<std::is_array_v<Part> || std::is_scalar_v<Part>,
                                  std::decay_t<const Part>, const Part&>;

template <class Error, class... Parts>
[[noreturn]] SACPP_COLD void fail(Parts... parts) {
  throw Error(message(parts...));
}

}  // namespace detail

/// Throws `Error` with the parts as its message, unless `holds`.
template <class Error = InputError, class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) detail::fail<Error, detail::Passed<Parts>...>(parts...);
}

/// Returns `value` if it lies strictly between 0 and 1.
inline double checked_probability(double value, const char* name) {
  require(value > 0 && value < 1, name, " must be strictly between 0 and 1, got ", value);
  return value;
}

}  // namespace sacpp
