#include "solve/fronts.hpp"

#include <numeric>

namespace feint::inline FEINT_INDICES {
namespace {

// Larger fronts are quicker, so one of their entries in so many may be a needless zero.
constexpr size_t kEntriesPerZero = 8;
// A task is at most this share of all the work.
constexpr double kShareOfATask = 1.0 / 128;
// Memory is counted for so many, as whether the factors fit must not depend on the threads.
constexpr double kTasksAtOnce = 16;

// With the padding of a DenseFront.
double cells(const Front& front) { return std::pow(front.size + 8.0, 2); }

}  // namespace

Fronts::Fronts(const Links& links, States order, const Fill& fill, Monitor& monitor)
    : links_(links.count()) {
  group(postorder(order, fill));
  list_members(links, monitor);
  cut_into_tasks();
  cut_into_batches();
  count_open_cells();
}

// Puts each subtree of the elimination tree right before its root. The child with the most entries
// comes last, as only that one can share its parent's front.
std::vector<Fronts::Node> Fronts::postorder(States order, const Fill& fill) {
  const auto size = static_cast<Index>(order.size());
  const auto parent_of = [&](Index at) { return std::min(fill.columns[at].parent, size); };
  std::vector<Index> subtree(size_t{size} + 1, 1), last_child(subtree.size(), kNoState);
  for (Index at = 0; at < size; ++at) {
    subtree[parent_of(at)] += subtree[at];
    Index& last = last_child[parent_of(at)];
    if (last == kNoState || fill.columns[last].entries <= fill.columns[at].entries) last = at;
  }
  // By parent: where its next child goes, other than the last.
  std::vector<Index> next(subtree.size());
  std::vector<Node> nodes(size);
  order_.resize(size), place_.assign(size_t{size} + 2, size);
  next[size] = size - subtree[last_child[size]];
  for (Index at = size; at-- > 0;) {
    const Index parent = parent_of(at);
    const bool is_last = last_child[parent] == at;
    const Index place =
        (is_last ? parent == size ? size : place_[order[parent]] : next[parent]) - 1;
    if (!is_last) next[parent] -= subtree[at];
    if (last_child[at] != kNoState) next[at] = place - subtree[last_child[at]];
    order_[place] = order[at], place_[order[at]] = place;
    nodes[place] = {is_last && parent < size, fill.columns[at].entries, subtree[at]};
  }
  return nodes;
}

void Fronts::group(std::span<const Node> nodes) {
  size_t zeros = 0;
  for (Index at = 0; at < nodes.size(); ++at) {
    bool joins = at > 0 && nodes[at - 1].is_last_child;
    if (joins) {
      const size_t pivots = fronts_.back().pivots;
      zeros += pivots * (nodes[at].entries + 1 - nodes[at - 1].entries);
      joins = kEntriesPerZero * zeros <= (pivots + 1) * (nodes[at].entries + pivots / 2 + 1);
    }
    if (!joins) {
      fronts_.push_back({.first_pivot = at, .first_below = static_cast<Index>(fronts_.size())});
      zeros = 0;
    }
    Front& front = fronts_.back();
    ++front.pivots;
    while (fronts_[front.first_below].first_pivot > at + 1 - nodes[at].subtree)
      front.first_below = fronts_[front.first_below - 1].first_below;
  }
}

void Fronts::list_members(const Links& links, Monitor& monitor) {
  const auto sink = static_cast<Index>(order_.size());
  std::vector<Index> last_front(size_t{sink} + 1, kNoState), border;
  size_t entries = 0;
  for (Index index = 0; index < fronts_.size(); ++index) {
    Front& front = fronts_[index];
    const Index end = front.first_pivot + front.pivots;
    const auto add = [&](Index place) {
      if (place >= end && std::exchange(last_front[place], index) != index) border.push_back(place);
    };
    border.clear();
    add(sink);
    for (Index next = index; next > front.first_below; next = fronts_[next - 1].first_below) {
      Front& child = fronts_[next - 1];
      child.parent = index;
      std::ranges::for_each(members(child), add);
    }
    front.first_member = members_.size();
    for (Index pivot = front.first_pivot; pivot < end; ++pivot) {
      members_.push_back(pivot);
      for (const Index state : links.of(order_[pivot])) add(place_[state]);
    }
    std::ranges::sort(border);
    members_.insert(members_.end(), border.begin(), border.end());
    front.size = front.pivots + static_cast<Index>(border.size());
    front.first_entry = std::exchange(entries, entries + front.entries());
    monitor.add(16 * static_cast<int64_t>(front.size));
  }
}

void Fronts::cut_into_tasks() {
  std::vector<double> work_before{0};
  for (const Front& front : fronts_)
    work_before.push_back(work_before.back() + (front.pivots + 8.0) * cells(front));
  for (auto end = static_cast<Index>(fronts_.size()); end > 0;) {
    const Front& front = fronts_[--end];
    if (work_before[end + 1] - work_before[front.first_below] > kShareOfATask * work_before.back())
      top_.push_back(end);
    else
      subtrees_.push_back(std::exchange(end, front.first_below));
  }
  std::ranges::reverse(subtrees_), std::ranges::reverse(top_);
}

// A batch holds about as much as the two factors. Where many states lead to the same k hubs, each
// has k entries but k² cells.
void Fronts::cut_into_batches() {
  double held = 0;
  for (size_t at = 0; at < subtrees_.size(); ++at) {
    held += cells(fronts_[subtrees_[at]]);
    if (held >= 2 * static_cast<double>(entries()) || at + 1 == subtrees_.size())
      first_of_batch_.push_back(at + 1), held = 0;
  }
}

// A front is open from the end of its first child until it has been added to its parent.
void Fronts::count_open_cells() {
  // By front: the most that its subtree holds on one thread.
  std::vector<double> peak(fronts_.size());
  for (Index index = 0; index < fronts_.size(); ++index) {
    const Front& front = fronts_[index];
    const double own = peak[index] = std::max(peak[index], cells(front));
    if (front.parent == kNoState) continue;
    const Front& parent = fronts_[front.parent];
    const bool is_first = front.first_below == parent.first_below;
    peak[front.parent] =
        std::max({peak[front.parent], own, cells(parent) + (is_first ? cells(front) : own)});
  }
  for (size_t at = 0; at < batches(); ++at) {
    double held = 0, busy = 0, busiest = 0;
    for (const Index root : batch(at)) {
      const double extra = peak[root] - cells(fronts_[root]);
      held += cells(fronts_[root]), busy += extra, busiest = std::max(busiest, extra);
    }
    open_cells_ = std::max(open_cells_, held + std::min(busy, kTasksAtOnce * busiest));
  }
  open_cells_ += std::ranges::max(peak);
}

}  // namespace feint::inline FEINT_INDICES
