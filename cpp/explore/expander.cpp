#include "explore/expander.hpp"

#include "support/errors.hpp"
#include "support/key_store.hpp"

namespace feint {

Expander::Expander(const Dynamics& dynamics, const Request& request)
    : dynamics_(dynamics),
      request_(request),
      state_(dynamics),
      policy_action_(dynamics.program.actions + 1, -1) {
  for (size_t index = 0; index < request.controlled.size(); ++index) {
    policy_action_[request.controlled[index] + 1] = static_cast<int32_t>(index);
  }
}

bool Expander::is_decided(uint8_t* atoms) {
  for (size_t index = 0; index < request_.atoms.size(); ++index) {
    atoms[index] = state_.holds(request_.atoms[index]) ? 1 : 0;
  }
  for (const std::vector<uint8_t>& row : request_.decided_by) {
    size_t index = 0;
    while (index < row.size() && row[index] == atoms[index]) ++index;
    if (index == row.size()) return true;
  }
  return false;
}

void Expander::consult(Chunk& chunk, Controller& controller, Monitor& monitor) {
  const size_t actions = request_.controlled.size();
  const size_t words = dynamics_.packing.words();
  std::vector<uint8_t> atoms(request_.atoms.size());
  size_t rows = 0;
  values_.clear();
  enabled_.assign(chunk.size * actions, 0);
  chunk.row.assign(chunk.size, 0);
  for (size_t index = 0; index < chunk.within_horizon; ++index) {
    if (chunk.is_frontier[index] != 0) continue;
    try {
      state_.visit(&chunk.keys[index * words]);
      if (!request_.decided_by.empty() && is_decided(atoms.data())) continue;
    } catch (const ModelError&) {
      continue;  // expand() meets it again, in its turn.
    }
    bool is_decision = false;
    for (const Successors::Group& group : state_.groups()) {
      const int32_t action = policy_action_[group.action + 1];
      if (action < 0) continue;
      enabled_[rows * actions + static_cast<size_t>(action)] = 1;
      is_decision = true;
    }
    if (!is_decision) continue;
    values_.append({state_.values(), dynamics_.packing.size()});
    chunk.row[index] = rows++;
  }
  chunk.access.assign(rows * actions, kClosed);
  if (rows > 0) {
    controller.decide({rows, values_.data(), enabled_.data(), chunk.access.data()}, monitor);
  }
}

template <typename Number>
void Expander::add_choices(std::span<const uint64_t> key, StateKind kind, const uint8_t* access,
                           Choices<Number>& choices) {
  const std::span<const uint32_t> structures = request_.rewards;
  if (kind != StateKind::kExpanded) {
    choices.add_loop(key, structures, [](uint32_t) { return Number{}; });
  } else if (state_.is_deadlock()) {
    choices.add_loop(key, structures, [&](uint32_t structure) {
      return state_.reward<Number>(structure, kStateReward);
    });
  } else {
    const size_t first = choices.size();
    choices.add_open(state_, structures, [&](int32_t label) {
      const int32_t action = policy_action_[label + 1];
      return action < 0 || access[action] != kClosed;
    });
    require(choices.size() > first, "a controller must leave an enabled action open");
    if (dynamics_.program.is_dtmc) choices.mix_uniformly(first, structures.size());
  }
}

void Expander::expand_state(const Chunk& chunk, size_t index, Chunk::Block& block) {
  const size_t words = dynamics_.packing.words();
  const std::span<const uint64_t> key(&chunk.keys[index * words], words);
  const size_t first = block.choices.size();
  const size_t actions = request_.controlled.size();
  const bool is_frontier = chunk.is_frontier[index] != 0;
  const bool is_controlled = actions > 0 && !is_frontier;
  const uint8_t* access =
      is_controlled ? chunk.access.data() + chunk.row[index] * actions : nullptr;

  state_.visit(key.data());
  StateKind kind = is_frontier ? StateKind::kFrontier : StateKind::kExpanded;
  if (is_decided(block.atoms.extend(request_.atoms.size())) || index >= chunk.within_horizon) {
    kind = StateKind::kSettled;
  }
  try {
    add_choices(key, kind, access, block.choices);
  } catch (const ModelError&) {
    if (!request_.tolerates_faults) throw;
    kind = StateKind::kFrontier;
    block.choices.truncate(first, words, request_.rewards.size());
    add_choices(key, kind, access, block.choices);
  }
  if (request_.with_fractions) {
    state_.visit(key.data());
    add_choices(key, kind, access, block.fractions);
  }
  block.kind.push_back(kind);
  block.choice_end.push_back(block.choices.size());
  if (actions == 0) return;
  for (size_t choice = first; choice < block.choices.size(); ++choice) {
    const int32_t action = policy_action_[block.choices.action[choice] + 1];
    block.access.push_back(action < 0 || access == nullptr ? uint8_t{kClosed} : access[action]);
  }
}

void Expander::expand(const Chunk& chunk, Chunk::Block& block) {
  const size_t words = dynamics_.packing.words();
  block.choice_end.clear();
  block.kind.clear();
  block.atoms.clear();
  block.access.clear();
  block.choices.truncate(0, words, 0);
  block.fractions.truncate(0, words, 0);
  for (size_t index = block.begin; index < block.end; ++index) expand_state(chunk, index, block);
  const Outcomes<double>& outcomes = block.choices.outcomes;
  block.hashes.resize(outcomes.size());
  for (size_t branch = 0; branch < outcomes.size(); ++branch) {
    block.hashes[branch] = KeyStore::hash(&outcomes.keys[branch * words], words);
  }
}

}  // namespace feint
