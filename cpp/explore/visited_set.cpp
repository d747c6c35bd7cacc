#include "explore/visited_set.hpp"

#include <algorithm>

#include "support/errors.hpp"

namespace feint {

std::vector<uint64_t> VisitedSet::run_to(size_t state) const {
  std::vector<size_t> backwards{state};
  while (!is_start_[state]) {
    const size_t block = std::ranges::upper_bound(first_child_, state) - first_child_.begin() - 1;
    state = block << 8 | parent_byte_[state];
    backwards.push_back(state);
  }
  std::ranges::reverse(backwards);
  std::vector<uint64_t> keys;
  for (const size_t each : backwards) {
    keys.insert(keys.end(), store_.key(each), store_.key(each) + store_.words());
  }
  return keys;
}

void BackwardEdges::add(uint32_t source, uint32_t target) {
  while (latest_.size() <= target) latest_.push_back(kNone);
  const uint32_t earlier = latest_[target];
  if (source == target || (earlier != kNone && edges_[earlier].source == source)) return;
  if (edges_.size() == kNone) throw LimitError("There are more than 4,000,000,000 transitions.");
  latest_[target] = static_cast<uint32_t>(edges_.size());
  edges_.push_back({source, earlier});
}

size_t BackwardEdges::starts_reaching(std::vector<uint32_t> targets,
                                      const VisitedSet& visited) const {
  std::vector<bool> reaches(visited.size());
  for (const uint32_t state : targets) reaches[state] = true;
  size_t starts = 0;
  while (!targets.empty()) {
    const uint32_t state = targets.back();
    targets.pop_back();
    if (visited.is_start(state)) ++starts;
    uint32_t edge = state < latest_.size() ? latest_[state] : kNone;
    for (; edge != kNone; edge = edges_[edge].earlier) {
      const uint32_t source = edges_[edge].source;
      if (!reaches[source]) targets.push_back(source);
      reaches[source] = true;
    }
  }
  return starts;
}

}  // namespace feint
