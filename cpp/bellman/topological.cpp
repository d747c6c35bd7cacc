#include "bellman/topological.hpp"

#include "bellman/component.hpp"
#include "solve/reach.hpp"
#include "solve/tarjan.hpp"
#include "support/buffer.hpp"

namespace feint {
namespace {

// Positive values are raised to the floor, so that only a weight below the least can make a product
// underflow.
constexpr double kFloor = 0x1p-400;
constexpr double kLeastWeight = 0x1p-600;
// In units of the precision of one component.
constexpr double kTotalError = 8;
constexpr size_t kAhead = 4;
constexpr float kInfiniteRegret = std::numeric_limits<float>::infinity();

// The true value is within a factor exp(±error × kWeightError) of `value`, but for the floor.
struct StateValue {
  static constexpr uint32_t kUnbounded = UINT32_MAX;

  double value;
  uint32_t error;
  uint32_t mark;
};

// The relative error of a weight or a mean, once a choice of that many branches has been scaled.
double noise_of(int64_t branches) {
  return 2 * kWeightError + static_cast<double>(3 * branches + 8) * kUnitRoundoff;
}

// What some branches lead to, among the states that are solved.
struct Exits {
  double least = kUnproved;
  double greatest = 0;
  uint32_t error = 0;

  void add(const StateValue& node) {
    least = std::min(least, node.value), greatest = std::max(greatest, node.value);
    error = std::max(error, node.error);
  }
};

// How far underflow may move the mean of a choice with a weight below the least. The explorer
// raises a probability that underflows to the least double, so that much of each may be missing.
double underflow_of(int64_t branches, double leaving, const Exits& exits) {
  return 4 * std::numeric_limits<double>::min() * static_cast<double>(branches) / leaving *
         std::max(1.0, exits.greatest);
}

class TopologicalSolver {
 public:
  TopologicalSolver(const MdpView& mdp, const BellmanTask& task, Monitor& monitor)
      : mdp_(mdp),
        task_(task),
        monitor_(monitor),
        is_probability_(task.reward.empty()),
        greatest_(is_probability_ ? 1 - kUnitRoundoff : std::numeric_limits<double>::max()),
        regret_(task.wants_regret ? mdp.choices() : 0, kInfiniteRegret),
        components_(task.wants_regret, task.threads, monitor) {
    nodes_.resize(mdp.states());
    for (uint32_t state = 0; state < mdp.states(); ++state) {
      const bool succeeds = is_probability_ && task.success[state];
      nodes_[state] = {succeeds ? 1.0 : 0.0, 0, task.unknown[state] ? kUnvisited : kFinished};
    }
  }

  BellmanResult run() {
    for_each_component(
        mdp_, task_.roots, task_.kept, [&](uint32_t s) -> uint32_t& { return nodes_[s].mark; },
        [&](States states) { states.size() == 1 ? step(states[0]) : solve_cycle(states); },
        monitor_);
    const size_t roots = task_.roots.size();
    std::vector<double> values(3 * roots);
    for (size_t at = 0; at < roots; ++at) {
      const StateValue& node = nodes_[task_.roots[at]];
      // The floor and underflow may each have added it once for each component on a path.
      const double floors = node.error == 0 ? 0 : 0x1p34 * kFloor;
      const double error = 1.001 * kWeightError * node.error;
      const bool is_bounded = node.error != StateValue::kUnbounded;
      const double upper = is_bounded ? node.value * (1 + error) + floors : kUnproved;
      values[at] = is_bounded ? std::max(node.value * (1 - error) - floors, 0.0) : 0;
      values[roots + at] = node.value;
      values[2 * roots + at] = is_probability_ ? std::min(upper, 1.0) : upper;
    }
    return {std::move(values), std::move(regret_)};
  }

 private:
  bool is_kept(int64_t choice) const { return task_.kept.empty() || task_.kept[choice]; }
  double reward_of(int64_t choice) const { return is_probability_ ? 0 : task_.reward[choice]; }

  void set_certain(uint32_t state, double value) { nodes_[state] = {value, 0, kFinished}; }

  // The spare unit of error covers the rounding of the bounds themselves.
  void set_uncertain(uint32_t state, double value, const Exits& exits, double own_error) {
    const bool is_sound = value < kUnproved;
    const double error = is_sound ? exits.error + own_error / kWeightError + 2 : kUnproved;
    nodes_[state] = {std::clamp(value, kFloor, greatest_),
                     static_cast<uint32_t>(std::min<double>(error, StateValue::kUnbounded)),
                     kFinished};
  }

  // A choice is repeated until it leaves the state. One that never does fails, or earns no total.
  void step(uint32_t state) {
    Exits all;
    double best = task_.maximise ? 0 : kUnproved;
    int64_t widest = 0;
    worths_.clear();
    for (int64_t choice : mdp_.choices_of(state)) {
      if (!is_kept(choice)) continue;
      Exits exits{kUnproved, 0, all.error};
      double least_weight = 1, sum = 0, leaving = 0, staying = 0;
      for (int64_t branch : mdp_.branches_of(choice)) {
        const double weight = mdp_.probability[branch];
        if (mdp_.target[branch] == state) {
          staying += weight;
          continue;
        }
        const StateValue& node = nodes_[mdp_.target[branch]];
        sum += weight * node.value, leaving += weight;
        least_weight = std::min(least_weight, weight);
        exits.add(node);
      }
      all = exits;
      widest = std::max(widest, std::ssize(mdp_.targets_of(choice)));
      if (least_weight < kLeastWeight && underflow_of(widest, leaving, exits) > kFloor)
        all.error = StateValue::kUnbounded;
      const double reward = reward_of(choice);
      double worth = 0;
      if (leaving == 0) {
        if (task_.wants_regret && reward == 0) regret_[choice] = 0;
        if (!is_probability_) continue;
      } else if (is_probability_ && exits.least == 1) {
        worth = 1;
      } else if (exits.greatest > 0 || reward > 0) {
        worth = std::max(reward * (1 + staying / leaving) + sum / leaving, kFloor);
        if (is_probability_) worth = std::min(worth, greatest_);
      }
      best = task_.maximise ? std::max(best, worth) : std::min(best, worth);
      if (task_.wants_regret && leaving > 0) worths_.emplace_back(choice, worth);
    }
    if (best == 0 || (is_probability_ && best == 1)) return set_certain(state, best);
    set_uncertain(state, best, all, noise_of(widest) + (is_probability_ ? 0 : kWeightError));
    for (const auto& [choice, worth] : worths_)
      regret_[choice] = static_cast<float>(std::min(std::abs(worth - best) / best, 1e30));
  }

  void solve_cycle(States members) {
    copy(members);
    std::vector<uint32_t> rest;
    if (is_probability_ && settle_certain(members, rest)) {
      if (rest.empty()) return;
      copy(members = rest);
    }
    // What a player likes spreads quickly, so iteration starts from what it dislikes.
    const double first = is_probability_ && !task_.maximise ? exits_.greatest : exits_.least;
    std::vector<double> start;
    for (uint32_t state : members) {
      const double guess = task_.guess.empty() ? 0 : task_.guess[state];
      start.push_back(std::max(guess > 0 && guess < kUnproved ? guess : first, kFloor));
    }
    const bool is_sound = system_.underflow < 1 && exits_.least < kUnproved &&
                          std::ranges::max(system_.gain) < kUnproved;
    // On a long path through components, the later ones get what is left of the total.
    const double left = kTotalError * task_.precision - exits_.error * kWeightError;
    const double precision =
        std::clamp(left / (kTotalError / 2), task_.precision / 1000, task_.precision);
    const Estimate found =
        is_sound ? components_.solve(system_, idle_, std::move(start), precision) : Estimate{};
    for (size_t at = 0; at < members.size(); ++at)
      set_uncertain(members[at], found.value.empty() ? 0 : found.value[at], exits_, found.error);
    for (size_t at = 0; at < found.regret.size(); ++at) regret_[origin_[at]] = found.regret[at];
  }

  // Makes the system of these states. Its first sink stands for the solved states whose value is
  // the best there can be, and the second for the others.
  void copy(States members) {
    const auto unknowns = static_cast<uint32_t>(members.size());
    for (uint32_t at = 0; at < unknowns; ++at) nodes_[members[at]].mark = at;
    OwnedMdp& local = system_.mdp;
    local.first_choice.resize(1), local.first_branch.resize(1);
    local.target.clear(), local.probability.clear();
    system_.gain.clear(), origin_.clear(), idle_.clear();
    system_.maximise = task_.maximise, system_.noise = system_.underflow = 0;
    exits_ = {};
    for (size_t at = 0; at < unknowns; ++at) {
      const uint32_t state = members[at];
      if (at + 3 * kAhead < unknowns) prefetch(members.subspan(at));
      for (int64_t choice : mdp_.choices_of(state))
        if (is_kept(choice)) copy_choice(state, choice, unknowns);
      local.end_state();
    }
    for (uint32_t sink : {unknowns, unknowns + 1})
      local.add_branch(sink, 1), local.end_choice(), local.end_state();
    idle_.resize(idle_.size() + 2);
    // A chain has no end component here, and neither has a minimum of probabilities above 0.
    if (system_.is_chain() || (is_probability_ && !task_.maximise)) idle_.clear();
  }

  // The members lie all over the model, and each array says where to look in the next.
  void prefetch(States next) const {
    __builtin_prefetch(&mdp_.first_choice[next[3 * kAhead]]);
    __builtin_prefetch(&mdp_.first_branch[mdp_.first_choice[next[2 * kAhead]]]);
    const int64_t branch = mdp_.first_branch[mdp_.first_choice[next[kAhead]]];
    __builtin_prefetch(&mdp_.target[branch]);
    __builtin_prefetch(&mdp_.probability[branch]);
  }

  void copy_choice(uint32_t state, int64_t choice, uint32_t unknowns) {
    OwnedMdp& local = system_.mdp;
    const double ideal = task_.maximise ? 1 : 0, reward = reward_of(choice);
    std::array<double, 2> to_sink{};
    double gain = 0, leaving = 0, staying = 0, least_weight = reward > 0 ? reward : 1;
    const auto add = [&](double weight, const StateValue& node) {
      leaving += weight;
      least_weight = std::min(least_weight, weight);
      if (node.mark != kFinished) return local.add_branch(node.mark, weight);
      exits_.add(node);
      to_sink[node.value != ideal] += weight;
      gain += weight * std::max(node.value, kFloor);
    };
    for (int64_t branch : mdp_.branches_of(choice)) {
      if (mdp_.target[branch] == state)
        staying += mdp_.probability[branch];
      else
        add(mdp_.probability[branch], nodes_[mdp_.target[branch]]);
    }
    if (leaving == 0) {
      if (task_.wants_regret && reward == 0) regret_[choice] = 0;
      if (!is_probability_ || task_.maximise) return;
      add(1, {0, 0, kFinished});
    }
    for (uint32_t sink : {0, 1})
      if (to_sink[sink] > 0) local.add_branch(unknowns + sink, to_sink[sink]);
    if (leaving != 1)
      for (double& p : std::span(local.probability).subspan(local.first_branch.back()))
        p /= leaving;
    local.end_choice();
    system_.gain.push_back(reward * (1 + staying / leaving) + gain / leaving);
    origin_.push_back(static_cast<uint32_t>(choice));
    idle_.push_back(reward == 0 && to_sink[0] + to_sink[1] == 0);
    const int64_t branches = std::ssize(mdp_.targets_of(choice));
    system_.noise = std::max(system_.noise, noise_of(branches) + kWeightError);
    if (least_weight < kLeastWeight)
      system_.underflow = std::max(system_.underflow, underflow_of(branches, leaving, exits_));
    monitor_.add(branches);
  }

  // Finds the probabilities that are exactly 0 or 1. If there are any, leaves the others in `rest`.
  // Every member can reach every exit, so a maximiser has 0 everywhere or nowhere, and likewise a
  // minimiser 1.
  bool settle_certain(States members, std::vector<uint32_t>& rest) {
    const auto settle_all = [&](double value) {
      for (uint32_t state : members) set_certain(state, value);
      return true;
    };
    if (exits_.greatest == 0) return settle_all(0);
    if (!system_.is_chain() && (!task_.maximise || (exits_.greatest == 1 && exits_.least < 1))) {
      const MdpView local = system_.mdp.view();
      const Predecessors back(local, monitor_);
      const Flags all(local.choices(), 1);
      Flags goal(local.states());
      goal[members.size() + !task_.maximise] = 1;
      const Flags reaches = task_.maximise ? surely_reach(local, back, goal, all, monitor_)
                                           : may_reach(local, back, goal, all, true, monitor_);
      for (size_t at = 0; at < members.size(); ++at) {
        if ((reaches[at] != 0) != task_.maximise)
          rest.push_back(members[at]);
        else
          set_certain(members[at], task_.maximise ? 1 : 0);
      }
      if (rest.size() < members.size()) return true;
      rest.clear();
    }
    return exits_.least == 1 && settle_all(1);
  }

  const MdpView& mdp_;
  const BellmanTask& task_;
  Monitor& monitor_;
  bool is_probability_;
  // Of the values that are not certain.
  double greatest_;
  Buffer<StateValue> nodes_;
  std::vector<float> regret_;
  std::vector<std::pair<int64_t, double>> worths_;

  // The component at hand. `origin_` and `idle_` go by its choices.
  System system_;
  std::vector<uint32_t> origin_;
  Flags idle_;
  Exits exits_;
  ComponentSolver components_;
};

}  // namespace

BellmanResult solve_bellman(const MdpView& mdp, const BellmanTask& task, Monitor& monitor) {
  return TopologicalSolver(mdp, task, monitor).run();
}

}  // namespace feint
