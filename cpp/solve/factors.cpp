#include "solve/factors.hpp"

#include <numeric>

namespace feint::inline FEINT_INDICES {
namespace {

// Most of it is for the few vectors of values, at their widest.
constexpr double kBytesOfAState = 700;

Index member_at(States members, Index place) {
  return static_cast<Index>(std::ranges::lower_bound(members, place) - members.begin());
}

}  // namespace

Factors::Factors(const Fronts& fronts, const Team& team)
    : fronts_(fronts), team_(team), leaving_(fronts.order().size()), likeliest_(leaving_.size()) {
  lower_.resize(fronts.entries()), upper_.resize(fronts.entries());
}

double Factors::bytes(const Fronts& fronts) {
  return sizeof(double) * (2 * static_cast<double>(fronts.entries()) + fronts.open_cells()) +
         sizeof(Entry) * static_cast<double>(fronts.links()) +
         kBytesOfAState * static_cast<double>(fronts.order().size());
}

bool Factors::factor(const MdpView& mdp, std::span<const int64_t> strategy) {
  sort_entries(mdp, strategy);
  open_.assign(fronts_.all().size(), {});
  States top = fronts_.top();
  const auto eliminate_top_before = [&](Index end) {
    for (; !top.empty() && top[0] < end; top = top.subspan(1)) {
      if (!eliminate(top[0], team_)) return false;
      close(top[0], team_.monitor());
    }
    return true;
  };
  for (size_t batch = 0; batch < fronts_.batches(); ++batch) {
    if (!eliminate_subtrees(fronts_.batch(batch))) return false;
    for (const Index root : fronts_.batch(batch)) {
      if (!eliminate_top_before(root)) return false;
      close(root, team_.monitor());
    }
  }
  return eliminate_top_before(kNoState);
}

bool Factors::eliminate_subtrees(States roots) {
  std::atomic<bool> is_regular = true;
  team_.for_each_long(roots.size(), [&](size_t task, size_t, Monitor& monitor) {
    const Index root = roots[task];
    for (Index front = fronts_.all()[root].first_below; front <= root && is_regular; ++front) {
      if (!eliminate(front, monitor)) is_regular = false;
      if (front < root) close(front, monitor);
    }
  });
  return is_regular;
}

void Factors::sort_entries(const MdpView& mdp, std::span<const int64_t> strategy) {
  const States place = fronts_.place();
  const auto for_each_entry = [&](const auto& visit) {
    for (Index state = 0; state < strategy.size(); ++state) {
      for (const int64_t branch : mdp.branches_of(strategy[state])) {
        const Entry entry{place[state], place[mdp.target[branch]], mdp.probability[branch]};
        visit(entry, size_t{std::min(entry.row, entry.column)});
      }
      team_.monitor().add(std::ssize(mdp.targets_of(strategy[state])));
    }
  };
  first_entry_.assign(strategy.size() + 2, 0);
  for_each_entry([&](const Entry& /*entry*/, size_t earlier) { ++first_entry_[earlier + 2]; });
  std::partial_sum(first_entry_.begin(), first_entry_.end(), first_entry_.begin());
  entries_.resize(first_entry_.back());
  for_each_entry(
      [&](const Entry& entry, size_t earlier) { entries_[first_entry_[earlier + 1]++] = entry; });
}

DenseFront& Factors::open(Index index) {
  DenseFront& dense = open_[index];
  if (!dense.is_empty()) return dense;
  const Front& front = fronts_.all()[index];
  const States members = fronts_.members(front);
  dense = DenseFront(members.size());
  const size_t end = first_entry_[front.first_pivot + front.pivots];
  for (size_t at = first_entry_[front.first_pivot]; at < end; ++at) {
    const auto [row, column, weight] = entries_[at];
    dense.row(member_at(members, row))[member_at(members, column)] += weight;
  }
  return dense;
}

void Factors::close(Index index, Monitor& monitor) {
  const Front& front = fronts_.all()[index];
  DenseFront rest = std::exchange(open_[index], {});
  if (front.parent == kNoState) return;
  const States above = fronts_.members(fronts_.all()[front.parent]);
  std::vector<Index> into(front.size - front.pivots);
  std::ranges::transform(fronts_.members(front).subspan(front.pivots), into.begin(),
                         [&](Index place) { return member_at(above, place); });
  DenseFront& parent = open(front.parent);
  for (size_t row = 0; row < into.size(); ++row) {
    const double* from = rest.row(front.pivots + row) + front.pivots;
    double* to = parent.row(into[row]);
    for (size_t column = 0; column < into.size(); ++column) to[into[column]] += from[column];
    monitor.add(std::ssize(into));
  }
}

bool Factors::eliminate(Index index, const Team& team) {
  const Front& front = fronts_.all()[index];
  DenseFront& dense = open(index);
  if (!dense.eliminate(std::span(leaving_).subspan(front.first_pivot, front.pivots), team))
    return false;
  double *lower = &lower_[front.first_entry], *upper = &upper_[front.first_entry];
  for (Index member = 0; member < front.size; ++member) {
    const double* row = dense.row(member);
    lower = std::copy_n(row, std::min(member, front.pivots), lower);
    if (member >= front.pivots) continue;
    upper = std::copy(row + member + 1, row + front.size, upper);
    likeliest_[front.first_pivot + member] =
        static_cast<Index>(std::max_element(row + member + 1, row + front.size) - row);
  }
  return true;
}

std::vector<double> Factors::forward(std::span<const double> gain) const {
  std::vector<double> earned(gain.size() + 1);
  team_.for_all(gain.size(), [&](size_t state) { earned[fronts_.place()[state]] = gain[state]; });
  for (const Front& front : fronts_.all()) {
    const States members = fronts_.members(front);
    const double* weights = &lower_[front.first_entry];
    for (Index member = 0; member < front.size; ++member) {
      const double* end = weights + std::min(member, front.pivots);
      double& own = earned[members[member]];
      own += std::transform_reduce(weights, end, &earned[front.first_pivot], 0.0);
      if (member < front.pivots) own /= leaving_[members[member]];
      weights = end;
    }
    team_.monitor().add(static_cast<int64_t>(front.entries()));
  }
  return earned;
}

}  // namespace feint::inline FEINT_INDICES
