#include "solve/depth_first_sweeper.hpp"

#include <numeric>

namespace feint::inline FEINT_INDICES {
namespace {

// Such a sweep takes about three times as long as a Sweeper's.
constexpr int64_t kFewerBackEdges = 3;

int64_t edges_to_later_states(const System& system, const Team& team) {
  const MdpView mdp = system.mdp.view();
  const Index unknowns = system.unknowns();
  const auto counts = team.map_blocks(unknowns, [&](size_t begin, size_t end) {
    int64_t count = 0;
    for (auto state = static_cast<Index>(begin); state < end; ++state)
      for (const Index to : mdp.successors_of(state)) count += to > state && to < unknowns;
    return count;
  });
  return std::reduce(counts.begin(), counts.end());
}

}  // namespace

std::optional<DepthFirstSweeper> DepthFirstSweeper::if_promising(const System& system,
                                                                 const Team& team) {
  DepthFirstSweeper sweeper(system);
  if (sweeper.search(edges_to_later_states(system, team) / kFewerBackEdges, team.monitor()))
    return sweeper;
  return std::nullopt;
}

bool DepthFirstSweeper::search(int64_t most_back_edges, Monitor& monitor) {
  constexpr Index kUnseen = 0, kOnPath = kNoState;
  struct Step {
    Index state;
    Index depth;
    States rest;
  };
  const MdpView mdp = system_->mdp.view();
  // Once a state is left: one more than the greatest of its successors that were left before.
  std::vector<Index> depth(mdp.states(), kUnseen);
  depth[mdp.states() - 1] = depth[mdp.states() - 2] = 1;
  Buffer<Step> path;
  const auto enter = [&](Index state) {
    depth[state] = kOnPath;
    path.push_back({state, 1, mdp.successors_of(state)});
    monitor.add(std::ssize(path.back().rest));
  };
  // The last state was explored first.
  for (Index root = system_->unknowns(); root-- > 0;) {
    if (depth[root] == kUnseen) enter(root);
    while (!path.empty()) {
      Step& top = path.back();
      if (top.rest.empty()) {
        depth_ = std::max(depth_, depth[top.state] = top.depth);
        order_.push_back(top.state);
        path.resize(path.size() - 1);
      } else if (const Index to = top.rest[0]; depth[to] == kUnseen) {
        enter(to);
      } else {
        if (depth[to] != kOnPath) top.depth = std::max<Index>(top.depth, depth[to] + 1);
        if (depth[to] == kOnPath && --most_back_edges < 0) return false;
        top.rest = top.rest.subspan(1);
      }
    }
  }
  return true;
}

void DepthFirstSweeper::sweep(std::span<double> x, double factor, int times,
                              WorkQuota& quota) const {
  const MdpView mdp = system_->mdp.view();
  const double sign = system_->maximise ? 1 : -1;
  for (int time = 0; time < times; ++time) {
    for (const Index state : order_) {
      double best = -kUnproved;
      for (const int64_t choice : mdp.choices_of(state)) {
        double sum = system_->gain[choice];
        for (const int64_t branch : mdp.branches_of(choice))
          sum += mdp.probability[branch] * x[mdp.target[branch]];
        best = std::max(best, sign * sum);
      }
      x[state] = best * (sign * factor);
    }
    quota.spend(2.0 * static_cast<double>(mdp.target.size()));
  }
}

}  // namespace feint::inline FEINT_INDICES
