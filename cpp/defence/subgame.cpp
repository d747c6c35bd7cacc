#include "defence/subgame.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "support/errors.hpp"

namespace feint {
namespace {

constexpr uint32_t kNotMade = UINT32_MAX;
/// Below this chance that a run is still going on, its further visits are not counted.
constexpr double kLeastShareLeft = 1e-9;

/// The means for so many choices with the same probabilities. Their sums run side by side, as each
/// addition must wait for the one before it.
template <size_t Choices>
void write_means(std::span<const double> probabilities, const uint32_t* targets,
                 const double* nodes, double* means) {
  const size_t length = probabilities.size();
  std::array<double, Choices> sums{};
  for (size_t branch = 0; branch < length; ++branch) {
    for (size_t choice = 0; choice < Choices; ++choice) {
      sums[choice] += probabilities[branch] * nodes[targets[choice * length + branch]];
    }
  }
  for (size_t choice = 0; choice < Choices; ++choice) means[choice] = sums[choice];
}

[[gnu::always_inline]] inline void write_least(size_t forks, size_t choices, const uint32_t* listed,
                                               const double* nodes, double* least) {
  for (size_t fork = 0; fork < forks; ++fork, listed += choices) {
    double found = nodes[listed[0]];
    for (size_t index = 1; index < choices; ++index) found = std::min(found, nodes[listed[index]]);
    least[fork] = found;
  }
}

}  // namespace

Subgame::Subgame(const Moves& moves, std::span<const int64_t> table, std::span<const bool> stops,
                 std::span<const int64_t> starts)
    : moves_(moves) {
  const size_t width = table.size() / std::max<size_t>(stops.size(), 1);
  require(stops.size() == moves.positions() && width > 0 && table.size() == width * stops.size(),
          "the arrays of the game must fit each other");
  number_positions(table, width, list_choices(find_met(table, width, stops, starts)));
  for (const uint32_t choice : choice_) {
    const std::span<const uint32_t> targets = moves.targets(choice);
    std::ranges::transform(targets, target_.extend(targets.size()),
                           [&](uint32_t position) { return node_[position]; });
  }
}

std::vector<uint8_t> Subgame::find_met(std::span<const int64_t> table, size_t width,
                                       std::span<const bool> stops,
                                       std::span<const int64_t> starts) {
  std::vector<uint8_t> is_met(stops.size()), is_made(moves_.size());
  std::vector<uint32_t> queue(stops.size() + 1);
  size_t met = 0;
  const auto meet = [&](uint32_t position) {  // with no branch, as none could be predicted
    queue[met] = position;
    met += 1 - std::exchange(is_met[position], 1);
  };
  for (const int64_t position : starts) {
    require(static_cast<size_t>(position) < stops.size(), "no such position");
    meet(static_cast<uint32_t>(position));
  }
  for (size_t next = 0; next < met; ++next) {
    if (stops[queue[next]]) continue;
    for (const int64_t move : table.subspan(queue[next] * width, width)) {
      require(static_cast<size_t>(move) < is_made.size(), "no such move");
      if (std::exchange(is_made[move], 1) != 0 || met == stops.size()) continue;
      for (const uint32_t choice : moves_.choices_of(move)) {
        std::ranges::for_each(moves_.targets(choice), meet);
      }
    }
  }
  positions_.reserve(met);
  for (const bool is_stop : {false, true}) {
    live_ = positions_.size();
    for (uint32_t position = 0; position < stops.size(); ++position) {
      if (is_met[position] != 0 && stops[position] == is_stop) positions_.push_back(position);
    }
  }
  return is_made;
}

std::vector<uint32_t> Subgame::list_choices(std::span<const uint8_t> is_made) {
  std::vector<uint32_t> node_of_choice(moves_.choices(), kNotMade);
  for (size_t move = 0; move < is_made.size(); ++move) {
    if (is_made[move] == 0) continue;
    for (const uint32_t choice : moves_.choices_of(move)) node_of_choice[choice] = 0;
  }
  for (const uint32_t choice : moves_.in_order()) {
    if (node_of_choice[choice] == kNotMade) continue;
    node_of_choice[choice] = static_cast<uint32_t>(nodes_++);
    choice_.push_back(choice);
    const std::span own(moves_.probabilities(choice), moves_.targets(choice).size());
    if (choice_runs_.empty() || choice_runs_.back().probabilities.data() != own.data() ||
        choice_runs_.back().probabilities.size() != own.size()) {
      choice_runs_.push_back({own, 0});
    }
    ++choice_runs_.back().choices;
  }
  return node_of_choice;
}

void Subgame::number_positions(std::span<const int64_t> table, size_t width,
                               std::span<const uint32_t> node_of_choice) {
  struct Forks {
    std::vector<uint32_t> positions, choices;
  };
  std::map<size_t, Forks> by_size;
  std::vector<uint32_t> last_maker(moves_.size(), kNotMade);
  Buffer<uint32_t> choices;
  node_.resize(moves_.positions());
  for (const uint32_t position : positions().first(live_)) {
    choices.clear();
    for (const int64_t move : table.subspan(position * width, width)) {
      if (std::exchange(last_maker[move], position) == position) continue;
      for (const uint32_t choice : moves_.choices_of(move)) {
        choices.push_back(node_of_choice[choice]);
      }
    }
    node_[position] = choices[0];
    if (choices.size() == 1) continue;
    Forks& alike = by_size[choices.size()];
    alike.positions.push_back(position);
    for (const uint32_t choice : choices) alike.choices.push_back(choice);
  }
  for (const auto& [size, forks] : by_size) {
    fork_runs_.push_back({size, forks.positions.size()});
    fork_choices_.append(forks.choices);
    for (const uint32_t position : forks.positions)
      node_[position] = static_cast<uint32_t>(nodes_++);
  }
  for (const uint32_t position : positions().subspan(live_)) {
    node_[position] = static_cast<uint32_t>(nodes_++);
  }
}

void Subgame::expect(const double* nodes, double* by_choice) const {
  constexpr size_t kAtOnce = 4;
  const uint32_t* targets = target_.data();
  for (const auto [probabilities, choices] : choice_runs_) {
    size_t left = choices;
    for (; left >= kAtOnce; left -= kAtOnce) {
      write_means<kAtOnce>(probabilities, targets, nodes, by_choice);
      targets += kAtOnce * probabilities.size();
      by_choice += kAtOnce;
    }
    for (; left > 0; --left) {
      write_means<1>(probabilities, targets, nodes, by_choice++);
      targets += probabilities.size();
    }
  }
}

void Subgame::take_least(double* nodes) const {
  const uint32_t* listed = fork_choices_.data();
  double* least = nodes + choice_.size();
  for (const auto [choices, forks] : fork_runs_) {
    // The commonest sizes are spelt out, so that their loops are unrolled.
    if (choices == 2) {
      write_least(forks, 2, listed, nodes, least);
    } else if (choices == 3) {
      write_least(forks, 3, listed, nodes, least);
    } else {
      write_least(forks, choices, listed, nodes, least);
    }
    listed += forks * choices;
    least += forks;
  }
}

void Subgame::iterate(std::span<double> values, std::span<const double> reward, double discount,
                      int64_t sweeps, double tolerance, Monitor& monitor) const {
  require(
      values.size() == moves_.positions() && (reward.empty() || reward.size() == moves_.choices()),
      "one value a position, and one reward a choice");
  if (sweeps <= 0) return;
  const size_t choices = choice_.size();
  std::vector<double> now(nodes_), earned(reward.empty() ? 0 : choices);
  for (size_t node = 0; node < earned.size(); ++node) earned[node] = reward[choice_[node]];
  for (const uint32_t position : positions().subspan(live_))
    now[node_[position]] = values[position];
  std::vector<double> before = now;
  const auto finish_sweep = [&] {
    for (size_t node = 0; discount != 1 && node < choices; ++node) now[node] *= discount;
    for (size_t node = 0; node < earned.size(); ++node) now[node] += earned[node];
    take_least(now.data());
  };
  // Positions that share a node may begin with different values, so the first sweep reads those.
  for (size_t node = 0; node < choices; ++node) {
    const std::span<const uint32_t> targets = moves_.targets(choice_[node]);
    write_means<1>({moves_.probabilities(choice_[node]), targets.size()}, targets.data(),
                   values.data(), &now[node]);
  }
  finish_sweep();
  const auto is_settled = [&](double left, double right) {
    return !(std::abs(left - right) >= tolerance);
  };
  while (--sweeps > 0) {
    monitor.poll();
    now.swap(before);
    expect(before.data(), now.data());
    finish_sweep();
    if (std::ranges::equal(now, before, is_settled)) break;
  }
  for (const uint32_t position : positions().first(live_)) values[position] = now[node_[position]];
}

void Subgame::split_shares(double* nodes) const {
  const uint32_t* listed = fork_choices_.data();
  const double* share = nodes + choice_.size();
  for (const auto [choices, forks] : fork_runs_) {
    for (size_t fork = 0; fork < forks; ++fork) {
      const double part = *share++ / static_cast<double>(choices);
      for (size_t index = 0; index < choices; ++index) nodes[*listed++] += part;
    }
  }
}

void Subgame::count_visits(std::span<double> shares, double discount, int64_t steps,
                           Monitor& monitor) const {
  require(shares.size() == moves_.positions(), "one share a position");
  std::vector<double> now(nodes_), next(nodes_), flows(choice_.size()), visits(shares.size());
  for (const uint32_t position : positions_) {
    now[node_[position]] += visits[position] = steps > 0 ? shares[position] : 0;
  }
  for (double left = 1; left >= kLeastShareLeft && --steps > 0; now.swap(next)) {
    monitor.poll();
    split_shares(now.data());
    std::ranges::fill(next, 0);
    left = 0;
    const uint32_t* target = target_.data();
    for (size_t node = 0; const auto [probabilities, choices] : choice_runs_) {
      for (const size_t end = node + choices; node < end; ++node) {
        const double flow = now[node] * discount;
        left += now[node];
        flows[node] += flow;
        for (const double probability : probabilities) next[*target++] += flow * probability;
      }
    }
  }
  for (size_t node = 0; node < flows.size(); ++node) {
    const double* probability = moves_.probabilities(choice_[node]);
    for (const uint32_t position : moves_.targets(choice_[node])) {
      visits[position] += flows[node] * *probability++;
    }
  }
  std::ranges::copy(visits, shares.begin());
}

}  // namespace feint
