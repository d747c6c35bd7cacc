// Binds the products of an MDP with a budget, an automaton or an attack.
#include "mdp.hpp"
#include "solve/unfold.hpp"

namespace feint::bindings::inline FEINT_INDICES {
namespace {

constexpr int64_t kMaxMemory = uint64_t{1} << 62;

// `check` must outlive the result, which is for use without the GIL.
ProductLimits limits_of(size_t most_compact, const py::function& check) {
  require(most_compact <= kMostCompact, "so many nodes can't be compact");
  return {most_compact, [&check](ProductSize size) {
            const py::gil_scoped_acquire gil;
            check(size.nodes, size.choices, size.branches);
          }};
}

py::tuple to_python(Unfolding product) {
  const py::tuple rows = py::make_tuple(adopt(product.first_choice), adopt(product.first_branch),
                                        adopt_numbers(product.target), adopt(product.probability));
  return py::make_tuple(rows, adopt_numbers(product.roots), adopt_indices(product.state),
                        adopt(product.memory), adopt(product.origin));
}

py::tuple with_budget(const Mdp& self, const IndexArray& roots, const Array<int64_t>& spent,
                      const Array<uint32_t>& cost, int64_t budget, size_t most_compact,
                      const py::function& check) {
  const States from = self.states(roots);
  const auto memory = view(spent, roots.size());
  const auto costs = view(cost, self.mdp.choices());
  require(budget >= 0, "the budget is negative");
  const ProductLimits limits = limits_of(most_compact, check);
  return to_python(self.run([&](Monitor& monitor) {
    return unfold_budget(self.mdp, from, memory, costs, budget, limits, monitor);
  }));
}

py::tuple budgets_size(const Mdp& self, const IndexArray& roots, const Array<uint32_t>& cost,
                       int64_t budget) {
  const States from = self.states(roots);
  const auto costs = view(cost, self.mdp.choices());
  const ProductSize size = self.run(
      [&](Monitor& monitor) { return size_with_budgets(self.mdp, from, costs, budget, monitor); });
  return py::make_tuple(size.nodes, size.choices, size.branches);
}

py::tuple with_automaton(const Mdp& self, const IndexArray& roots, const Array<uint32_t>& letter,
                         int64_t letters, const Array<int64_t>& first_option,
                         const Array<uint32_t>& option, size_t most_compact,
                         const py::function& check) {
  const States from = self.states(roots);
  const AutomatonView automaton{letters, view(first_option), view(option)};
  automaton.validate();
  const auto read = view(letter, self.mdp.states());
  require(std::ranges::all_of(read, [&](uint32_t index) { return index < letters; }),
          "a letter is out of range");
  const ProductLimits limits = limits_of(most_compact, check);
  return to_python(self.run([&](Monitor& monitor) {
    return unfold_automaton(self.mdp, from, read, automaton, limits, monitor);
  }));
}

py::tuple with_schedule(const Mdp& self, const IndexArray& roots, const BoundSchedule& bound,
                        const Array<int64_t>& next_memory, bool counts, size_t most_compact,
                        const py::function& check) {
  const States from = self.states(roots);
  const Schedule& schedule = bound.on(self);
  const auto next = view(next_memory, std::ssize(schedule));
  require(std::ranges::all_of(next, [](int64_t memory) { return memory < kMaxMemory; }),
          "a memory is out of range");
  const ProductLimits limits = limits_of(most_compact, check);
  return to_python(self.run([&](Monitor& monitor) {
    return unfold_schedule(self.mdp, from, schedule, next, counts, limits, monitor);
  }));
}

}  // namespace

void bind_products(py::class_<Mdp>& mdp) {
  mdp.def("unfold_budget", with_budget, "roots"_a, "spent"_a, "cost"_a, "budget"_a,
          "most_compact"_a, "check"_a)
      .def("size_with_budgets", budgets_size, "roots"_a, "cost"_a, "budget"_a)
      .def("unfold_automaton", with_automaton, "roots"_a, "letter"_a, "letters"_a, "first_option"_a,
           "option"_a, "most_compact"_a, "check"_a)
      .def("unfold_schedule", with_schedule, "roots"_a, "schedule"_a, "next_memory"_a, "counts"_a,
           "most_compact"_a, "check"_a);
}

}  // namespace feint::bindings::inline FEINT_INDICES
