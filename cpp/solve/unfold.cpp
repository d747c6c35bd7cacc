#include "solve/unfold.hpp"

#include <algorithm>
#include <queue>
#include <utility>

#include "support/errors.hpp"
#include "support/key_store.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

constexpr size_t kBranchesBetweenChecks = size_t{1} << 19;

// `moves(state, memory, take)` calls `take(choice, next_memory)` for each choice of a node.
template <typename Moves>
Unfolding unfold(const MdpView& mdp, States roots, std::span<const int64_t> root_memory,
                 const ProductLimits& limits, Monitor& monitor, Moves moves) {
  Unfolding product(limits.most_compact);
  LargeKeyStore nodes(2, limits.most_compact);
  const auto node_of = [&](Index state, int64_t memory) {
    const uint64_t key[] = {state, static_cast<uint64_t>(memory)};
    return nodes.insert(key);
  };
  for (size_t root = 0; root < roots.size(); ++root)
    product.roots.push_back(node_of(roots[root], root_memory.empty() ? 0 : root_memory[root]));
  const auto add_branch = [&](size_t target, double probability) {
    product.target.push_back(target);
    product.probability.push_back(probability);
  };
  size_t next_check = 0;
  const auto end_choice = [&](int64_t origin) {
    const size_t branches = product.probability.size();
    product.first_branch.push_back(static_cast<int64_t>(branches));
    product.origin.push_back(static_cast<SignedIndex>(origin));
    if (branches < next_check) return;
    next_check = branches + kBranchesBetweenChecks;
    limits.check({nodes.size(), product.origin.size(), branches});
  };
  const auto take = [&](int64_t choice, int64_t memory) {
    for (int64_t branch : mdp.branches_of(choice))
      add_branch(node_of(mdp.target[branch], memory), mdp.probability[branch]);
    end_choice(choice);
    monitor.add(std::ssize(mdp.targets_of(choice)));
  };
  for (size_t node = 0; node < nodes.size(); ++node) {
    moves(static_cast<Index>(nodes.key(node)[0]), static_cast<int64_t>(nodes.key(node)[1]), take);
    if (product.first_choice.back() == std::ssize(product.origin)) {
      add_branch(node, 1);
      end_choice(kNoChoice);
    }
    product.first_choice.push_back(std::ssize(product.origin));
  }
  // The solver numbers choices and nodes in one type.
  product.target.admit(product.origin.size());
  product.roots.admit(product.origin.size());
  // The table goes first, so that it never takes memory beside both copies of the nodes.
  const Buffer<uint64_t> keys = nodes.release();
  product.state.reserve(keys.size() / 2), product.memory.reserve(keys.size() / 2);
  for (size_t at = 0; at < keys.size(); at += 2) {
    product.state.push_back(static_cast<Index>(keys[at]));
    product.memory.push_back(static_cast<int64_t>(keys[at + 1]));
  }
  return product;
}

}  // namespace

Unfolding unfold_budget(const MdpView& mdp, States roots, std::span<const int64_t> spent,
                        std::span<const uint32_t> cost, int64_t budget, const ProductLimits& limits,
                        Monitor& monitor) {
  return unfold(mdp, roots, spent, limits, monitor,
                [&](Index state, int64_t used, const auto& take) {
                  bool has_free_choice = false;
                  for (int64_t choice : mdp.choices_of(state)) {
                    has_free_choice |= cost[choice] == 0;
                    if (cost[choice] == 0 || used <= budget - cost[choice])
                      take(choice, used + cost[choice]);
                  }
                  require(has_free_choice, "a state has no clean choice");
                });
}

// Dijkstra's search finds the least cost of reaching each state. The state then has a node for each
// amount from that up to the budget.
ProductSize size_with_budgets(const MdpView& mdp, States roots, std::span<const uint32_t> cost,
                              int64_t budget, Monitor& monitor) {
  std::vector<int64_t> most_left(mdp.states(), -1);
  std::priority_queue<std::pair<int64_t, Index>> queue;
  const auto arrive = [&](Index state, int64_t left) {
    if (left > most_left[state]) queue.emplace(most_left[state] = left, state);
  };
  for (const Index root : roots) arrive(root, budget);
  ProductSize size;
  while (!queue.empty()) {
    const auto [left, state] = queue.top();
    queue.pop();
    if (left < most_left[state]) continue;
    size.nodes += static_cast<size_t>(left) + 1;
    for (const int64_t choice : mdp.choices_of(state)) {
      if (cost[choice] > left) continue;
      const States targets = mdp.targets_of(choice);
      const size_t copies = static_cast<size_t>(left - cost[choice]) + 1;
      size.choices += copies;
      size.branches += copies * targets.size();
      for (const Index target : targets) arrive(target, left - cost[choice]);
      monitor.add(std::ssize(targets));
    }
  }
  return size;
}

void AutomatonView::validate() const {
  const int64_t rows = std::ssize(first_option) - 1;
  require(letters > 0 && rows > 0 && rows % letters == 0 &&
              splits_into_rows(first_option, option.size()) &&
              std::ranges::max(option) < rows / letters,
          "the automaton is malformed");
}

Unfolding unfold_automaton(const MdpView& mdp, States roots, std::span<const uint32_t> letter,
                           const AutomatonView& automaton, const ProductLimits& limits,
                           Monitor& monitor) {
  return unfold(mdp, roots, {}, limits, monitor, [&](Index state, int64_t mode, const auto& take) {
    if (mode == AutomatonView::kAccept || mode == AutomatonView::kReject) return;
    const int64_t row = mode * automaton.letters + letter[state];
    for (int64_t index = automaton.first_option[row]; index < automaton.first_option[row + 1];
         ++index)
      for (int64_t choice : mdp.choices_of(state)) take(choice, automaton.option[index]);
  });
}

Unfolding unfold_schedule(const MdpView& mdp, States roots, const Schedule& schedule,
                          std::span<const int64_t> next_memory, int64_t cost,
                          const ProductLimits& limits, Monitor& monitor) {
  return unfold(mdp, roots, {}, limits, monitor,
                [&](Index state, int64_t memory, const auto& take) {
                  const int64_t entry = schedule.find(state, memory);
                  const int64_t next = entry < 0 ? memory : next_memory[entry];
                  for (int64_t choice : mdp.choices_of(state))
                    if (schedule.is_open(choice, schedule.decision_of(entry)))
                      take(choice, schedule.control().costly[choice] ? next + cost : next);
                });
}

}  // namespace feint::inline FEINT_INDICES
