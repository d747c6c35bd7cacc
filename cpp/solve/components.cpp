#include "solve/components.hpp"

#include <algorithm>

namespace feint {
namespace {

// Tarjan's algorithm over live choices, with its own stack: paths can have millions of states.
class Splitter {
 public:
  Splitter(const MdpView& mdp, Mask live, Monitor& monitor)
      : part(mdp.states(), kNoState),
        mdp_(mdp),
        live_(live),
        monitor_(monitor),
        index_(mdp.states()) {}

  // Names each strongly connected part of `states` after one of its members.
  void split(States states) {
    for (uint32_t state : states) index_[state] = 0, part[state] = kNoState;
    count_ = 0;
    for (uint32_t state : states) {
      if (index_[state] == 0) enter(state);
      while (!path_.empty()) advance();
    }
  }

  std::vector<uint32_t> part;

 private:
  struct Frame {
    uint32_t state;
    uint32_t low;
    int64_t choice;
    int64_t branch;
  };

  void enter(uint32_t state) {
    index_[state] = ++count_;
    open_.push_back(state);
    const int64_t choice = mdp_.first_choice[state];
    path_.push_back({state, count_, choice, mdp_.first_branch[choice]});
  }

  void advance() {
    Frame& top = path_.back();
    for (; top.choice < mdp_.first_choice[top.state + 1]; ++top.choice) {
      const int64_t end = mdp_.first_branch[top.choice + 1];
      if (!live_[top.choice]) top.branch = end;
      while (top.branch < end) {
        monitor_.add(1);
        const uint32_t to = mdp_.target[top.branch++];
        if (index_[to] == 0) return enter(to);
        if (part[to] == kNoState) top.low = std::min(top.low, index_[to]);
      }
    }
    const Frame done = top;
    path_.pop_back();
    if (done.low < index_[done.state]) {
      path_.back().low = std::min(path_.back().low, done.low);
      return;
    }
    while (part[done.state] == kNoState) {
      part[open_.back()] = done.state;
      open_.pop_back();
    }
  }

  const MdpView& mdp_;
  Mask live_;
  Monitor& monitor_;
  std::vector<uint32_t> index_;
  std::vector<uint32_t> open_;
  std::vector<Frame> path_;
  uint32_t count_ = 0;
};

EndComponents collect(const MdpView& mdp, Pruner& pruner, States part) {
  EndComponents result{std::vector<int32_t>(mdp.states(), -1), std::move(pruner.live_choice)};
  std::vector<uint32_t> lowest(mdp.states(), kNoState);
  for (uint32_t state = 0; state < mdp.states(); ++state) {
    if (pruner.live_state[state]) {
      lowest[part[state]] = std::min(lowest[part[state]], state);
      result.leader[state] = static_cast<int32_t>(lowest[part[state]]);
    } else if (std::ranges::any_of(mdp.choices_of(state),
                                   [&](int64_t loop) { return result.inside[loop] != 0; })) {
      result.leader[state] = static_cast<int32_t>(state);
    }
  }
  return result;
}

}  // namespace

EndComponents end_components(const MdpView& mdp, const Predecessors& back, Mask allowed,
                             Monitor& monitor) {
  Pruner pruner(mdp, back, allowed, monitor);
  for (uint32_t state = 0; state < mdp.states(); ++state)
    if (!pruner.has_way_out(state)) pruner.drop_state(state);
  pruner.propagate();
  std::vector<uint32_t> unsettled;
  for (uint32_t state = 0; state < mdp.states(); ++state)
    if (pruner.live_state[state]) unsettled.push_back(state);

  Splitter splitter(mdp, pruner.live_choice, monitor);
  const auto& part = splitter.part;
  Flags shrank(mdp.states());
  while (!unsettled.empty()) {
    splitter.split(unsettled);
    for (uint32_t state : unsettled) shrank[state] = 0;
    for (uint32_t state : unsettled) {
      const auto elsewhere = [&](uint32_t to) { return part[to] != part[state]; };
      for (int64_t choice : mdp.choices_of(state)) {
        if (!pruner.live_choice[choice]) continue;
        if (std::ranges::none_of(mdp.targets_of(choice), elsewhere)) continue;
        pruner.drop_choice(choice);
        shrank[part[state]] = 1;
      }
      monitor.add(1);
    }
    pruner.propagate();
    std::erase_if(unsettled, [&](uint32_t state) {
      return !pruner.live_state[state] || !shrank[part[state]];
    });
  }
  return collect(mdp, pruner, part);
}

}  // namespace feint
