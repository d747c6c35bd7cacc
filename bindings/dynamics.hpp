// Reads the parts of a Program that other bindings need too.
#pragma once

#include "common.hpp"
#include "program/program.hpp"

namespace feint::bindings {

std::vector<Variable> read_variables(const py::handle& variables);

}  // namespace feint::bindings
