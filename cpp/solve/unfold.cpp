#include "solve/unfold.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace feint {
namespace {

// Numbers the pairs of a state and a memory in order of discovery, by open addressing.
class Nodes {
 public:
  Nodes(Unfolding& product, Monitor& monitor) : product_(product), monitor_(monitor) {}

  uint32_t intern(uint32_t state, int64_t memory) {
    uint32_t& slot = slot_for(state, memory);
    if (slot != kNoState) return slot;
    const uint32_t node = slot = static_cast<uint32_t>(product_.state.size());
    product_.state.push_back(state);
    product_.memory.push_back(memory);
    if (product_.state.size() * 2 > slots_.size()) grow();
    return node;
  }

 private:
  uint32_t& slot_for(uint32_t state, int64_t memory) {
    const uint64_t key = static_cast<uint64_t>(memory) * 0xD6E8FEB86659FD93 + state;
    for (size_t index = (key * 0x9E3779B97F4A7C15) >> (64 - bits_);; ++index) {
      uint32_t& slot = slots_[index & (slots_.size() - 1)];
      if (slot == kNoState || (product_.state[slot] == state && product_.memory[slot] == memory))
        return slot;
    }
  }

  void grow() {
    slots_.assign(size_t{1} << ++bits_, kNoState);
    for (uint32_t node = 0; node < product_.state.size(); ++node) {
      slot_for(product_.state[node], product_.memory[node]) = node;
      monitor_.add(1);
    }
  }

  Unfolding& product_;
  Monitor& monitor_;
  unsigned bits_ = 6;
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(size_t{1} << bits_, kNoState);
};

// `moves(state, memory, take)` calls `take(choice, next_memory)` for each choice of a node.
template <typename Moves>
Unfolding unfold(const MdpView& mdp, States roots, std::span<const int64_t> root_memory,
                 int64_t max_branches, Monitor& monitor, Moves moves) {
  max_branches = std::min<int64_t>(max_branches, INT32_MAX);
  Unfolding product;
  Nodes nodes(product, monitor);
  for (size_t root = 0; root < roots.size(); ++root)
    product.roots.push_back(nodes.intern(roots[root], root_memory.empty() ? 0 : root_memory[root]));
  const auto take = [&](int64_t choice, int64_t memory) {
    for (int64_t branch : mdp.branches_of(choice))
      product.mdp.add_branch(nodes.intern(mdp.target[branch], memory), mdp.probability[branch]);
    product.mdp.end_choice();
    product.origin.push_back(static_cast<int32_t>(choice));
    if (std::ssize(product.mdp.target) > max_branches)
      throw std::length_error(std::to_string(max_branches) + " transitions");
    monitor.add(std::ssize(mdp.targets_of(choice)));
  };
  for (uint32_t node = 0; node < product.state.size(); ++node) {
    moves(product.state[node], product.memory[node], take);
    if (product.mdp.first_choice.back() == std::ssize(product.origin)) {
      product.mdp.add_branch(node, 1);
      product.mdp.end_choice();
      product.origin.push_back(kNoChoice);
    }
    product.mdp.end_state();
  }
  return product;
}

}  // namespace

Unfolding unfold_budget(const MdpView& mdp, States roots, std::span<const int64_t> spent,
                        std::span<const uint32_t> cost, int64_t budget, int64_t max_branches,
                        Monitor& monitor) {
  return unfold(mdp, roots, spent, max_branches, monitor,
                [&](uint32_t state, int64_t used, const auto& take) {
                  bool has_free_choice = false;
                  for (int64_t choice : mdp.choices_of(state)) {
                    has_free_choice |= cost[choice] == 0;
                    if (cost[choice] == 0 || used <= budget - cost[choice])
                      take(choice, used + cost[choice]);
                  }
                  if (!has_free_choice) throw std::invalid_argument("a state has no clean choice");
                });
}

void AutomatonView::validate() const {
  const int64_t rows = std::ssize(first_option) - 1;
  if (letters <= 0 || rows <= 0 || rows % letters != 0 || first_option.front() != 0 ||
      first_option.back() != std::ssize(option) ||
      std::ranges::adjacent_find(first_option, std::greater_equal{}) != first_option.end() ||
      std::ranges::max(option) >= rows / letters)
    throw std::invalid_argument("the automaton is malformed");
}

Unfolding unfold_automaton(const MdpView& mdp, States roots, std::span<const uint32_t> letter,
                           const AutomatonView& automaton, int64_t max_branches, Monitor& monitor) {
  return unfold(mdp, roots, {}, max_branches, monitor,
                [&](uint32_t state, int64_t mode, const auto& take) {
                  if (mode == AutomatonView::kAccept || mode == AutomatonView::kReject) return;
                  const int64_t row = mode * automaton.letters + letter[state];
                  for (int64_t index = automaton.first_option[row];
                       index < automaton.first_option[row + 1]; ++index)
                    for (int64_t choice : mdp.choices_of(state))
                      take(choice, automaton.option[index]);
                });
}

Unfolding unfold_schedule(const MdpView& mdp, States roots, const Schedule& schedule,
                          std::span<const int64_t> next_memory, int64_t cost, int64_t max_branches,
                          Monitor& monitor) {
  return unfold(mdp, roots, {}, max_branches, monitor,
                [&](uint32_t state, int64_t memory, const auto& take) {
                  const int64_t entry = schedule.find(state, memory);
                  const int64_t next = entry < 0 ? memory : next_memory[entry];
                  for (int64_t choice : mdp.choices_of(state))
                    if (schedule.is_open(choice, schedule.decision_of(entry)))
                      take(choice, schedule.control().costly[choice] ? next + cost : next);
                });
}

}  // namespace feint
