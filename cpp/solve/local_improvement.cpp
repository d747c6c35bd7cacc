#include "solve/local_improvement.hpp"

#include <numeric>

namespace feint::inline FEINT_INDICES {
namespace {

// A region has so many states for each that changed, but at most this share of all.
constexpr size_t kStatesPerChange = 256, kShareOfARegion = 16;

}  // namespace

LocalImprovement::LocalImprovement(const System& system, const Team& team)
    : system_(system),
      back_(system.mdp.view(), team.for_graph(system.unknowns())),
      place_(size_t{system.unknowns()} + 2, kNoState) {}

void LocalImprovement::run(std::span<const double> advantage, std::vector<Index> changed,
                           std::span<double> rise, Strategy& strategy, WorkQuota& quota) {
  while (!changed.empty()) {
    std::vector<Index> region = std::exchange(changed, {});
    surround(region);
    const bool is_solved = evaluate(region, advantage, strategy, rise, quota);
    for (const Index state : region) {
      place_[state] = kNoState;
      if (is_solved && improve_choice(system_, state, advantage, rise, strategy[state]))
        changed.push_back(state);
    }
  }
}

// Adds the nearest states that can lead into the region, as only their values can have moved.
void LocalImprovement::surround(std::vector<Index>& region) {
  const size_t most =
      std::min(kStatesPerChange * region.size(), system_.unknowns() / kShareOfARegion);
  for (Index at = 0; at < region.size(); ++at) place_[region[at]] = at;
  for (size_t next = 0; next < region.size() && region.size() < most; ++next) {
    for (const Index choice : back_.choices_into(region[next])) {
      const Index state = back_.owner(choice);
      if (place_[state] != kNoState || region.size() >= most) continue;
      place_[state] = static_cast<Index>(region.size());
      region.push_back(state);
    }
  }
}

// Solves for the rise within the region, and holds the rest as it is.
bool LocalImprovement::evaluate(States region, std::span<const double> advantage,
                                const Strategy& strategy, std::span<double> rise,
                                WorkQuota& quota) {
  const MdpView mdp = system_.mdp.view();
  const auto sink = static_cast<Index>(region.size());
  System chain;
  std::vector<double> x;
  for (const Index state : region) {
    double& gain = x.emplace_back(advantage[strategy[state]]);
    for (const int64_t branch : mdp.branches_of(strategy[state])) {
      const Index to = mdp.target[branch];
      chain.mdp.add_branch(std::min(place_[to], sink), mdp.probability[branch]);
      if (place_[to] == kNoState) gain += mdp.probability[branch] * rise[to];
    }
    chain.mdp.end_choice(), chain.mdp.end_state();
  }
  for (const Index each : {sink, sink + 1})
    chain.mdp.add_branch(each, 1), chain.mdp.end_choice(), chain.mdp.end_state();
  Strategy only(region.size());
  std::iota(only.begin(), only.end(), 0);
  if (elimination_.factor(chain, only, quota) != Attempt::kDone) return false;
  elimination_.solve(x, quota);
  if (!std::ranges::all_of(x, [](double each) { return std::isfinite(each); })) return false;
  for (size_t at = 0; at < region.size(); ++at) rise[region[at]] = x[at];
  return true;
}

}  // namespace feint::inline FEINT_INDICES
