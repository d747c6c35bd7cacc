#include "solve/paths.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <queue>
#include <tuple>

namespace feint::inline FEINT_INDICES {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr size_t kNoTrail = std::numeric_limits<size_t>::max();

// The end of a path. Its cost is minus the logarithm of its probability.
struct Trail {
  double cost;
  Index state;
  SignedIndex choice = kNoChoice;
  size_t previous = kNoTrail;  // There may be a trail for each branch, so it is no Index.
};

double cost_of(double probability) { return std::max(0.0, -std::log(probability)); }

Path trace(const std::vector<Trail>& trails, Trail end) {
  Path path{{end.state}, {}};
  while (end.previous != kNoTrail) {
    path.choices.push_back(end.choice);
    end = trails[end.previous];
    path.states.push_back(end.state);
  }
  std::ranges::reverse(path.states);
  std::ranges::reverse(path.choices);
  return path;
}

}  // namespace

std::optional<Path> likeliest_path(const MdpView& mdp, States roots, Mask goal, Mask allowed,
                                   bool must_move, Monitor& monitor) {
  std::vector<Trail> trails;
  std::vector<double> lowest(mdp.states(), kNever);
  using Entry = std::pair<double, size_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  const auto add = [&](const Trail& trail) {
    queue.emplace(trail.cost, trails.size());
    trails.push_back(trail);
  };
  for (Index root : roots) add({0, root});
  while (!queue.empty()) {
    const size_t index = queue.top().second;
    queue.pop();
    const Trail trail = trails[index];
    if (trail.cost > lowest[trail.state]) continue;
    if (goal[trail.state] && !(must_move && trail.previous == kNoTrail))
      return trace(trails, trail);
    for (int64_t choice : mdp.choices_of(trail.state)) {
      if (!allowed[choice]) continue;
      for (int64_t branch : mdp.branches_of(choice)) {
        const Index to = mdp.target[branch];
        const double cost = trail.cost + cost_of(mdp.probability[branch]);
        if (cost < lowest[to])
          add({lowest[to] = cost, to, static_cast<SignedIndex>(choice), index});
        monitor.add(4);
      }
    }
  }
  return std::nullopt;
}

std::optional<Path> likeliest_timed_path(const MdpView& mdp, States roots, const Schedule& schedule,
                                         const Endings& endings, size_t beam, Monitor& monitor) {
  std::vector<Trail> trails, layer, next;
  std::vector<Index> slot(mdp.states(), kNoState);
  Trail winner{kNever, kNoState};
  for (Index root : roots) layer.push_back({0, root});
  for (int64_t step = 0; step <= endings.end && !layer.empty(); ++step) {
    const Mask ending = step == endings.end   ? endings.final
                        : step < endings.turn ? endings.early
                                              : endings.late;
    for (const Trail& trail : layer)
      if (ending[trail.state] == kWins && trail.cost < winner.cost) winner = trail;
    std::erase_if(layer, [&](const Trail& trail) {
      return ending[trail.state] != kGoesOn || trail.cost >= winner.cost;
    });
    if (layer.size() > beam) {
      std::ranges::nth_element(layer, layer.begin() + static_cast<int64_t>(beam), {}, &Trail::cost);
      layer.erase(layer.begin() + static_cast<int64_t>(beam), layer.end());
    }
    next.clear();
    for (const Trail& trail : layer) {
      const size_t index = trails.size();
      trails.push_back(trail);
      const int64_t forced = schedule.decision_of(schedule.find(trail.state, step));
      for (int64_t choice : mdp.choices_of(trail.state)) {
        if (!schedule.is_open(choice, forced)) continue;
        for (int64_t branch : mdp.branches_of(choice)) {
          const Index to = mdp.target[branch];
          if (slot[to] == kNoState) {
            slot[to] = static_cast<Index>(next.size());
            next.push_back({kNever, to});
          }
          const double cost = trail.cost + cost_of(mdp.probability[branch]);
          if (cost < next[slot[to]].cost)
            next[slot[to]] = {cost, to, static_cast<SignedIndex>(choice), index};
          monitor.add(1);
        }
      }
    }
    for (const Trail& trail : next) slot[trail.state] = kNoState;
    layer.swap(next);
  }
  if (winner.state == kNoState) return std::nullopt;
  return trace(trails, winner);
}

}  // namespace feint::inline FEINT_INDICES
