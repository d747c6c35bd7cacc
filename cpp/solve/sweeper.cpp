#include "solve/sweeper.hpp"

#include <bit>
#include <cstring>

#include "support/atomics.hpp"
#include "support/vector_clones.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

constexpr Index kLanes = Sweeper::kLanes;
// A longer chain of levels wraps round, and takes several sweeps.
constexpr int64_t kMaxLevels = 256;
constexpr int64_t kLeastLevels = 16;
constexpr int64_t kBranchesPerLevel = 1024;
constexpr Index kRecentBits = 11;
constexpr Index kShapes = 64;
constexpr Index kSlicesPerBatch = 128;
// The levels of a smaller system take less time than threads do to meet.
constexpr size_t kGrainsToShare = 16;

using LaneValues = double __attribute__((vector_size(kLanes * sizeof(double))));

FEINT_VECTOR_CLONES void compute(const Index* code, std::span<const size_t> first_word,
                                 const Sweeper::Weights* weights, const double* value, double sign,
                                 double factor, double* out) {
  const Index* at = code + first_word[0];
  for (size_t end : first_word.subspan(1)) {
    LaneValues best = LaneValues{} - kUnproved;
    while (at < code + end) {
      LaneValues sum, weight;
      Index width = at[0];
      std::memcpy(&sum, &weights[at[1]], sizeof sum);
      for (at += 2; width > 0; --width, at += 1 + kLanes) {
        std::memcpy(&weight, &weights[at[0]], sizeof weight);
        sum += weight * LaneValues{value[at[1]], value[at[2]], value[at[3]], value[at[4]]};
      }
      sum *= sign;
      best = sum > best ? sum : best;
    }
    best *= sign * factor;
    std::memcpy(out, &best, sizeof best);
    out += kLanes;
  }
}

// By unknown: its level times kShapes, plus a number that like states share.
Buffer<Index> keys_of(const System& system, Index levels, const Team& team) {
  const MdpView mdp = system.mdp.view();
  // At first it holds the depth, which one thread must find, as each rests on those before it.
  Buffer<Index> key;
  key.resize(system.unknowns());
  for (Index state = 0; state < key.size(); ++state) {
    Index depth = key[state] = 0;
    for (const Index to : mdp.successors_of(state))
      depth = std::max<Index>(depth, key[std::min(to, state)] + (to < state));
    key[state] = depth;
  }
  team.for_all(key.size(), [&](Index state) {
    const int64_t choices = std::ssize(mdp.choices_of(state));
    const int64_t branches = std::ssize(mdp.successors_of(state));
    const int64_t shape =
        8 * std::min<int64_t>(choices - 1, 7) + std::min<int64_t>(branches - choices, 7);
    key[state] = key[state] % levels * kShapes + static_cast<Index>(shape);
  });
  return key;
}

}  // namespace

Sweeper::Sweeper(const System& system, std::span<const double> gain, const Team& team)
    : maximise_(system.maximise),
      team_(system.unknowns() < kGrainsToShare * team.grain() ? team.alone() : team),
      layouts_(team_.threads()) {
  const auto levels = static_cast<Index>(
      std::clamp(std::ssize(system.mdp.target) / kBranchesPerLevel, kLeastLevels, kMaxLevels));
  const Buffer<Index> key = keys_of(system, levels, team_);
  std::vector<Index> next(size_t{levels} * kShapes);
  for (Index each : key) ++next[each];
  Index positions = 0, slices = 0, widest = 0;
  for (size_t each = 0; each < next.size(); ++each) {
    positions += std::exchange(next[each], positions);
    if ((each + 1) % kShapes != 0 || positions == slices * kLanes) continue;
    const Index end = (positions + kLanes - 1) / kLanes;
    widest = std::max(widest, end - slices);
    for (; slices < end; slices += batches_.back().slices)
      batches_.push_back(
          {slices, std::min(kSlicesPerBatch, end - slices), first_batch_.size() - 1, 0});
    first_batch_.push_back(batches_.size());
    positions = end * kLanes;
  }
  Buffer<Index> states(positions, kNoState);
  position_.resize(key.size());
  for (Index state = 0; state < key.size(); ++state)
    states[position_[state] = next[key[state]]++] = state;
  first_word_.resize(slices + batches_.size());
  for (Layout& layout : layouts_) layout.recent.resize(size_t{1} << kRecentBits);
  nowhere_ = positions;
  Flags is_set_aside(positions);
  team_.for_each(batches_.size(), Team::kBlock, [&](size_t index, size_t thread) {
    Layout& layout = layouts_[batches_[index].layout = thread];
    const std::span<size_t> words = words_of(index);
    States rest = States(states).subspan(size_t{batches_[index].first_slice} * kLanes);
    const auto [level_begin, level_end] = positions_of(batches_[index].level);
    const Sources sources{position_, level_begin, level_end, nowhere_, is_set_aside};
    words[0] = layout.code.size();
    for (size_t& end : words.subspan(1)) {
      layout.add_slice(system.mdp.view(), gain, rest.first(kLanes), sources);
      end = layout.code.size(), rest = rest.subspan(kLanes);
    }
  });
  for (const Layout& layout : layouts_) words_ += static_cast<double>(layout.code.size());
  set_aside_ = team_.gather(positions, [&](Index position, Buffer<Index>& list) {
    if (is_set_aside[position]) list.push_back(position);
  });
  value_.resize(size_t{nowhere_} + 1 + size_t{widest} * kLanes);
  team_.for_all(value_.size(), [&](size_t at) { value_[at] = 0; });
}

std::span<size_t> Sweeper::words_of(size_t batch) {
  return std::span(first_word_)
      .subspan(batches_[batch].first_slice + batch, batches_[batch].slices + 1);
}

std::pair<Index, Index> Sweeper::positions_of(size_t level) const {
  const Batch& last = batches_[first_batch_[level + 1] - 1];
  return {batches_[first_batch_[level]].first_slice * kLanes,
          (last.first_slice + last.slices) * kLanes};
}

Index Sweeper::Sources::of(Index state) const {
  const Index own = position[state];
  if (own < level_begin || own >= level_end) return own;
  write_shared(is_set_aside[own], 1);
  return nowhere + 1 + (own - level_begin);
}

// A lane with fewer choices repeats its last one, and one with no state repeats the first lane.
void Sweeper::Layout::add_slice(const MdpView& mdp, std::span<const double> gain, States states,
                                const Sources& sources) {
  std::array<Index, kLanes> padding{};
  padding.fill(sources.nowhere);
  for (int64_t rank = 0, choices = 1; rank < choices; ++rank) {
    Weights gains{};
    terms.clear();
    for (Index lane = 0; lane < kLanes; ++lane) {
      const auto own = mdp.choices_of(states[states[lane] == kNoState ? 0 : lane]);
      choices = std::max<int64_t>(choices, std::ssize(own));
      const int64_t choice = std::min(own.front() + rank, own.back());
      gains[lane] = gain[choice];
      size_t at = 0;
      for (int64_t branch : mdp.branches_of(choice)) {
        if (mdp.target[branch] >= sources.position.size()) continue;
        if (at == terms.size()) terms.emplace_back(Weights{}, padding);
        terms[at].first[lane] = mdp.probability[branch];
        terms[at++].second[lane] = sources.of(mdp.target[branch]);
      }
    }
    code.push_back(static_cast<Index>(terms.size()));
    code.push_back(index_of(gains));
    for (const auto& [lanes, targets] : terms) {
      code.push_back(index_of(lanes));
      code.append(targets);
    }
  }
}

Index Sweeper::Layout::index_of(const Weights& lanes) {
  uint64_t hash = 0;
  for (double weight : lanes)
    hash = (std::rotl(hash, 23) ^ std::bit_cast<uint64_t>(weight)) * 0x9e3779b97f4a7c15;
  Index& index = recent[hash >> (64 - kRecentBits)];
  if (index >= weights.size() || weights[index] != lanes) {
    index = static_cast<Index>(weights.size());
    weights.push_back(lanes);
  }
  return index;
}

void Sweeper::sweep(std::span<double> x, double factor, int times, WorkQuota& quota) {
  team_.for_parts(position_.size(), [&](size_t /*part*/, size_t begin, size_t end) {
    for (size_t state = begin; state < end; ++state) value_[position_[state]] = x[state];
  });
  for (int time = 0; time < times; ++time) {
    const Index* aside = set_aside_.begin();
    for (size_t level = 0; level + 1 < first_batch_.size(); ++level) {
      const auto [begin, end] = positions_of(level);
      for (; aside != set_aside_.end() && *aside < end; ++aside)
        value_[nowhere_ + 1 + (*aside - begin)] = value_[*aside];
      const size_t first = first_batch_[level], batches = first_batch_[level + 1] - first;
      team_.for_each(batches, kSlicesPerBatch, [&](size_t index, size_t /*thread*/) {
        const Batch& batch = batches_[first + index];
        const Layout& layout = layouts_[batch.layout];
        compute(layout.code.data(), words_of(first + index), layout.weights.data(), value_.data(),
                maximise_ ? 1 : -1, factor, &value_[size_t{batch.first_slice} * kLanes]);
      });
    }
    quota.spend(words_ / 3);
  }
  team_.for_parts(position_.size(), [&](size_t /*part*/, size_t begin, size_t end) {
    for (size_t state = begin; state < end; ++state) x[state] = value_[position_[state]];
  });
}

}  // namespace feint::inline FEINT_INDICES
