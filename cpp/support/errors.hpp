// The errors of the core. The bindings turn each into its namesake in Python.
#pragma once

#include <stdexcept>

namespace feint {

/// An expression has no value. Whoever knows the line and the state turns it into a ModelError.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct ModelError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An expression of an exact program has no value as a fraction, though it may as a real.
struct Inexact : Fault {
  using Fault::Fault;
};

/// What an Inexact turns into. Like any ModelError, it counts only in a state that is reached.
struct UndecidedError : ModelError {
  using ModelError::ModelError;
};

struct PolicyError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct LimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Checks an argument that came from outside the core.
inline void require(bool condition, const char* expectation) {
  if (!condition) throw std::invalid_argument(expectation);
}

}  // namespace feint
