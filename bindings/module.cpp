// The extension feint._core: its parts, and how C++ errors reach Python.
#include "common.hpp"

namespace {

void raise(const char* name, const char* message) {
  py::set_error(py::module_::import("feint.support.errors").attr(name), message);
}

std::string with_setting(const feint::PolicyError& error) {
  const py::object spell = py::module_::import("feint.support.spelling").attr("setting");
  std::string ending;
  for (const char* value : error.values) {
    ending += (ending.empty() ? "" : " or ") + spell(error.setting, value).cast<std::string>();
  }
  return error.what() + ending + (ending.empty() ? "" : ".");
}

void translate(std::exception_ptr failure) {  // NOLINT(performance-unnecessary-value-param)
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const feint::UndecidedError& error) {
    raise("UndecidedError", error.what());
  } catch (const feint::ModelError& error) {
    raise("ModelError", error.what());
  } catch (const feint::EvaluationError& error) {
    raise("ModelError", error.what());
  } catch (const feint::PolicyError& error) {
    raise("PolicyError", with_setting(error).c_str());
  } catch (const feint::LimitError& error) {
    raise("LimitError", error.what());
  } catch (const feint::StopRequest&) {
    raise("LimitError", "The run reached its limit of time or memory.");
  }
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.doc() = "The C++ core. Private: _core.pyi documents it.";
  py::register_local_exception_translator(translate);
  feint::bindings::bind_dynamics(module);
  feint::bindings::bind_agent(module);
  feint::bindings::bind_controllers(module);
  feint::bindings::bind_explorer(module);
  feint::bindings::bind_simulator(module);
  feint::bindings::bind_mdp(module);
  feint::bindings::bind_wide_mdp(module);
  feint::bindings::bind_defence(module);
  feint::bindings::bind_bounds(module);
}
