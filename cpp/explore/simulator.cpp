#include "explore/simulator.hpp"

#include <algorithm>
#include <utility>

#include "support/errors.hpp"

namespace feint {

Simulator::Simulator(const Dynamics& dynamics, std::vector<int32_t> controlled,
                     std::optional<uint32_t> reward, std::optional<NodeId> terminal)
    : dynamics_(dynamics),
      controlled_(std::move(controlled)),
      terminal_(terminal),
      state_(dynamics),
      key_(dynamics.packing.words()) {
  for (const int32_t action : controlled_) {
    require(static_cast<size_t>(action) < dynamics.program.actions, "no such action");
  }
  if (terminal) dynamics.program.expect(*terminal, Type::kBool);
  if (reward) {
    require(*reward < dynamics.program.rewards.size(), "no such reward structure");
    structures_.push_back(*reward);
  }
}

void Simulator::visit(const int64_t* state) {
  for (size_t index = 0; index < variables(); ++index) {
    require(dynamics_.program.variables[index].range.contains(state[index]),
            "a state's values must lie in their ranges");
  }
  dynamics_.packing.pack(state, key_.data());
  state_.visit(key_.data());
}

bool Simulator::is_absorbing() {
  for (const Successors::Group& group : state_.groups()) {
    choices_.truncate(0, key_.size(), 0);
    try {
      choices_.add_open(state_, {}, [&](int32_t label) { return label == group.action; });
    } catch (const ModelError&) {
      return false;  // It is reported if the run takes that action.
    }
    const Buffer<uint64_t>& keys = choices_.outcomes.keys;
    for (size_t word = 0; word < keys.size(); ++word) {
      if (keys[word] != key_[word % key_.size()]) return false;
    }
  }
  return true;
}

Simulator::Status Simulator::inspect(const int64_t* state, uint8_t* enabled) {
  visit(state);
  const auto groups = state_.groups();
  for (size_t action = 0; action < actions(); ++action) {
    enabled[action] = static_cast<uint8_t>(
        std::ranges::find(groups, controlled_[action], &Successors::Group::action) != groups.end());
  }
  return {terminal_ && state_.holds(*terminal_), is_absorbing()};
}

Simulator::Step Simulator::step(int64_t* state, int32_t action, Random& random) {
  require(action == -1 || static_cast<size_t>(action) < actions(), "no such action");
  visit(state);
  // Every step draws twice, so that runs with one seed stay in step whatever they choose.
  const uint64_t choice_draw = random.next();
  double branch_draw = random.unit();
  if (state_.is_deadlock()) {
    return {structures_.empty() ? 0 : state_.reward<double>(structures_[0], kStateReward), false,
            false};
  }
  choices_.truncate(0, key_.size(), 0);
  choices_.add_open(state_, structures_, [&](int32_t label) {
    const auto position = std::ranges::find(controlled_, label);
    return position == controlled_.end() || position - controlled_.begin() == action;
  });
  require(choices_.size() > 0, "the action must be enabled");
  const size_t choice = choice_draw % choices_.size();
  size_t branch = choice == 0 ? 0 : choices_.branch_end[choice - 1];
  for (; branch + 1 < choices_.branch_end[choice]; ++branch) {
    branch_draw -= choices_.outcomes.probabilities[branch];
    if (branch_draw < 0) break;
  }
  dynamics_.packing.unpack(&choices_.outcomes.keys[branch * key_.size()], state);
  return {.reward = structures_.empty() ? 0 : choices_.rewards[choice],
          .had_choice = choices_.size() > 1 && !dynamics_.program.is_dtmc,
          .was_overruled = action >= 0 && choices_.action[choice] != controlled_[action]};
}

}  // namespace feint
