#include "solve/factors.hpp"

#include <numeric>

namespace feint::inline FEINT_INDICES {
namespace {

// Most of it is for the few vectors of values, at their widest.
constexpr double kBytesOfAState = 700;

}  // namespace

Factors::Factors(const Fronts& fronts, const Team& team)
    : fronts_(fronts),
      team_(team),
      open_(fronts.all().size()),
      leaving_(fronts.order().size()),
      likeliest_(leaving_.size()) {
  lower_.resize(fronts.entries()), upper_.resize(fronts.entries());
}

double Factors::bytes(const Fronts& fronts) {
  return sizeof(double) * (2 * static_cast<double>(fronts.entries()) + fronts.open_cells()) +
         kBytesOfAState * static_cast<double>(fronts.order().size());
}

bool Factors::factor(const MdpView& mdp, std::span<const int64_t> strategy) {
  sort_entries(mdp, strategy);
  std::atomic<bool> is_regular = true;
  team_.for_each_long(fronts_.subtrees().size(), [&](size_t task, size_t, Monitor& monitor) {
    const Index root = fronts_.subtrees()[task];
    for (Index front = fronts_.all()[root].first_below; front <= root && is_regular; ++front)
      if (!eliminate(front, monitor)) is_regular = false;
  });
  return is_regular &&
         std::ranges::all_of(fronts_.top(), [&](Index front) { return eliminate(front, team_); });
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

DenseFront Factors::assemble(Index index) {
  const Front& front = fronts_.all()[index];
  const States members = fronts_.members(front);
  const auto member_at = [&](Index place) {
    return static_cast<Index>(std::ranges::lower_bound(members, place) - members.begin());
  };
  DenseFront dense(members.size());
  const size_t end = first_entry_[front.first_pivot + front.pivots];
  for (size_t at = first_entry_[front.first_pivot]; at < end; ++at)
    dense.row(member_at(entries_[at].row))[member_at(entries_[at].column)] += entries_[at].weight;
  std::vector<Index> into;
  fronts_.for_each_child(index, [&](Index child) {
    const Front& below = fronts_.all()[child];
    into.resize(below.size - below.pivots);
    std::ranges::transform(fronts_.members(below).subspan(below.pivots), into.begin(), member_at);
    DenseFront rest = std::move(open_[child]);
    for (size_t row = 0; row < into.size(); ++row) {
      const double* from = rest.row(below.pivots + row) + below.pivots;
      double* to = dense.row(into[row]);
      for (size_t column = 0; column < into.size(); ++column) to[into[column]] += from[column];
    }
  });
  return dense;
}

bool Factors::eliminate(Index index, const Team& team) {
  const Front& front = fronts_.all()[index];
  DenseFront dense = assemble(index);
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
  if (front.size > front.pivots + 1) open_[index] = std::move(dense);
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
