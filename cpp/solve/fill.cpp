#include "solve/fill.hpp"

#include <numeric>

namespace feint::inline FEINT_INDICES {

// The bound on a hub's links is that of Amestoy, Davis and Duff's AMD.
Links::Links(const System& system, Monitor& monitor)
    : first_(size_t{system.unknowns()} + 2),
      most_links_(static_cast<size_t>(10 * std::sqrt(system.unknowns()))) {
  const MdpView mdp = system.mdp.view();
  std::vector<Index> source;
  const auto for_each_link = [&](const auto& visit) {
    source.assign(size(), kNoState);
    for (Index state = 0; state < size(); ++state) {
      for (int64_t choice : mdp.choices_of(state)) {
        for (Index to : mdp.targets_of(choice))
          if (to < size() && std::exchange(source[to], state) != state)
            visit(state, to), visit(to, state);
        monitor.add(std::ssize(mdp.targets_of(choice)));
      }
    }
  };
  for_each_link([&](Index from, Index /*to*/) { ++first_[from + 2]; });
  std::partial_sum(first_.begin(), first_.end(), first_.begin());
  linked_.resize(first_.back());
  for_each_link([&](Index from, Index to) { linked_[first_[from + 1]++] = to; });
}

// A first search of each connected part ends in an outlying state, and a second starts from there.
Band Links::band(Monitor& monitor) const {
  Flags searches(size());
  std::vector<Index> queue;
  const auto widest_level = [&](Index start, uint8_t search) {
    size_t widest = 0;
    queue.assign(1, start);
    searches[start] = search;
    for (size_t next = 0, level_end = 0; next < queue.size(); ++next) {
      if (next == level_end) level_end = queue.size(), widest = std::max(widest, level_end - next);
      for (Index to : of(queue[next]))
        if (!is_hub(to) && std::exchange(searches[to], search) != search) queue.push_back(to);
      monitor.add(std::ssize(of(queue[next])));
    }
    return static_cast<Index>(widest);
  };
  Band band;
  for (Index state = 0; state < size(); ++state) {
    if (searches[state] != 0 || is_hub(state)) continue;
    widest_level(state, 1);
    band.width = std::max(band.width, widest_level(queue.back(), 2));
    band.order.insert(band.order.end(), queue.rbegin(), queue.rend());
  }
  for (Index state = 0; state < size(); ++state)
    if (is_hub(state)) band.order.push_back(state), ++band.width;
  return band;
}

SparseMatrix Links::pattern() const {
  SparseMatrix matrix;
  for (Index state = 0; state < size(); ++state) {
    for (Index to : is_hub(state) ? States() : of(state))
      if (to < state && !is_hub(to)) matrix.add(to, -1);
    matrix.add(state, static_cast<double>(of(state).size() + 1));
    matrix.end_row();
  }
  return matrix;
}

void Links::put_hubs_last(std::span<Index> order) const {
  std::ranges::stable_partition(order, [&](Index state) { return !is_hub(state); });
}

// A row of the factor has an entry at each node on the paths of the elimination tree from the row's
// own entries up to the row (Liu, "The role of elimination trees in sparse factorization", 1990).
Fill Links::fill(States order, double most_entries, Monitor& monitor) const {
  std::vector<Index> place(size());
  for (Index at = 0; at < size(); ++at) place[order[at]] = at;
  Fill fill{2.0 * size(), 0, std::vector<Fill::Column>(size())};
  std::vector<Fill::Column>& columns = fill.columns;
  for (Index row = 0; row < size() && fill.entries < most_entries; ++row) {
    int64_t entries = 0, operations = 0;
    for (Index to : of(order[row])) {
      for (Index at = place[to]; at < row && columns[at].last_row != row; ++entries) {
        Fill::Column& column = columns[at];
        column.last_row = row;
        operations += 2 * static_cast<int64_t>(column.entries++) + 1;
        at = column.parent = std::min(column.parent, row);
      }
    }
    fill.entries += 2 * static_cast<double>(entries);
    fill.operations += static_cast<double>(operations);
    monitor.add(entries + 1);
  }
  return fill;
}

}  // namespace feint::inline FEINT_INDICES
