#include "defence/subsets.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "defence/checked.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"

namespace feint {
namespace {

constexpr size_t kWorkAtOnce = 1'000'000;

uint64_t labelled(uint32_t label, size_t member) { return uint64_t{label} << 32 | member; }
uint32_t label_of(uint64_t item) { return static_cast<uint32_t>(item >> 32); }
uint32_t member_of(uint64_t item) { return static_cast<uint32_t>(item); }

/// Sorts the items, and calls `visit` with each label and its items.
template <typename Visit>
void for_each_label(std::span<uint64_t> items, Visit visit) {
  std::ranges::sort(items);
  for (size_t begin = 0, end = 0; begin < items.size(); begin = end) {
    const uint32_t label = label_of(items[begin]);
    while (end < items.size() && label_of(items[end]) == label) ++end;
    visit(label, items.subspan(begin, end - begin));
  }
}

/// The number of the set of these members, in any order, and whether it is new.
template <typename Items>
std::pair<size_t, bool> number_set(KeyStore& sets, const Items& items) {
  uint64_t hash = 0;
  for (const uint64_t item : items) hash += Random{member_of(item)}.next();
  const size_t known = sets.size(), number = sets.insert(&hash);
  return {number, number == known};
}

void append_row(Buffer<int64_t>& table, std::array<size_t, 3> row) {
  std::ranges::copy(row, table.extend(row.size()));
}

}  // namespace

Subsets::Subsets(const Model& model, std::span<const int64_t> initial)
    : states_(model.group.size()),
      actions_(model.effect.size() / std::max<size_t>(states_, 1)),
      width_(model.view.size() / std::max<size_t>(states_, 1)),
      first_successor_(copy_below(model.first_successor, model.successor.size() + 1)),
      successor_(copy_below(model.successor, states_)),
      group_(copy_below(model.group, UINT32_MAX)),
      view_(copy_below(model.view, UINT32_MAX)),
      position_bytes_(model.position_bytes.begin(), model.position_bytes.end()),
      pair_bytes_(model.pair_bytes.begin(), model.pair_bytes.end()),
      effect_mark_(first_successor_.size()),
      state_mark_(states_) {
  require(actions_ > 0 && model.effect.size() == states_ * actions_ && width_ > 0 &&
              view_.size() == states_ * width_ && position_bytes_.size() == states_ &&
              pair_bytes_.size() == states_ && !first_successor_.empty() &&
              std::ranges::is_sorted(first_successor_),
          "the arrays of the model must fit each other");
  require_compact(successor_.size() + view_.size());
  effect_ = copy_below(model.effect, first_successor_.size() - 1);
  add_memory(copy_below(initial, states_));
}

void Subsets::expand(size_t most_beliefs, int64_t most_bytes) {
  work_ = 0;
  while (!is_complete() && expanded() < most_beliefs && bytes_ < most_bytes &&
         work_ < kWorkAtOnce) {
    for (size_t belief = expanded(), action = 0; action < actions_; ++action) {
      tables_.next_memory.push_back(static_cast<int64_t>(memory_after(belief, action)));
    }
  }
}

void Subsets::forget() {
  std::vector<uint32_t> states(states_);
  std::iota(states.begin(), states.end(), 0);
  const size_t everything = add_memory(states);
  const size_t missing = (beliefs_.size() - expanded()) * actions_;
  std::fill_n(tables_.next_memory.extend(missing), missing, everything);
}

size_t Subsets::memory_after(size_t belief, size_t action) {
  ++calls_;
  effects_.clear();
  for (size_t pair = first_pair_[belief]; pair < first_pair_[belief + 1]; ++pair, ++work_) {
    const uint32_t effect = effect_[tables_.pair_state[pair] * actions_ + action];
    if (std::exchange(effect_mark_[effect], calls_) != calls_) effects_.push_back(effect);
  }
  const auto [number, is_new] = number_set(effect_sets_, effects_);
  if (!is_new) return memory_of_effects_[number];
  successors_.clear();
  for (const uint32_t effect : effects_) {
    for (size_t at = first_successor_[effect]; at < first_successor_[effect + 1]; ++at, ++work_) {
      const uint32_t state = successor_[at];
      if (std::exchange(state_mark_[state], calls_) != calls_) successors_.push_back(state);
    }
  }
  return memory_of_effects_.emplace_back(add_memory(successors_));
}

size_t Subsets::add_memory(std::span<const uint32_t> states) {
  const auto [number, is_new] = number_set(memories_, states);
  if (!is_new) return number;
  by_group_.clear();
  for (const uint32_t state : states) by_group_.push_back(labelled(group_[state], state));
  for_each_label(by_group_, [&, memory = number](uint32_t group, std::span<Labelled> members) {
    append_row(tables_.narrowings, {memory, group, add_context(members)});
  });
  first_narrowing_.push_back(tables_.narrowings.size() / 3);
  return number;
}

size_t Subsets::add_context(std::span<const Labelled> states) {
  const auto [number, is_new] = number_set(contexts_, states);
  if (!is_new) return number;
  // The members of a view are places in the context's rows of `edge` and `pair`.
  by_view_.clear();
  for (const Labelled item : states) {
    const uint32_t state = member_of(item);
    tables_.state.push_back(state);
    bytes_ += position_bytes_[state];
    for (size_t offset = 0; offset < width_; ++offset, ++work_) {
      by_view_.push_back(labelled(view_[state * width_ + offset], by_view_.size()));
    }
  }
  first_position_.push_back(tables_.state.size());
  int64_t* edge = tables_.edge.extend(by_view_.size());
  int64_t* pair = tables_.pair.extend(by_view_.size());
  for_each_label(by_view_, [&, context = number](uint32_t view, std::span<Labelled> places) {
    showing_.clear();
    for (const Labelled item : places) {
      const uint32_t place = member_of(item), state = member_of(states[place / width_]);
      // Clipped offsets give a state the same view more than once.
      if (showing_.empty() || showing_.back() != state) showing_.push_back(state);
      edge[place] = static_cast<int64_t>(tables_.edges.size() / 3);
      pair[place] = static_cast<int64_t>(showing_.size() - 1);
    }
    const size_t belief = add_belief(showing_);
    for (const Labelled item : places) {
      pair[member_of(item)] += static_cast<int64_t>(first_pair_[belief]);
    }
    append_row(tables_.edges, {context, view, belief});
  });
  return number;
}

size_t Subsets::add_belief(std::span<const uint32_t> states) {
  const auto [number, is_new] = number_set(beliefs_, states);
  if (!is_new) return number;
  for (const uint32_t state : states) {
    tables_.pair_state.push_back(state);
    tables_.pair_belief.push_back(static_cast<int64_t>(number));
    bytes_ += pair_bytes_[state];
  }
  first_pair_.push_back(tables_.pair_state.size());
  return number;
}

Buffer<uint32_t> Subsets::positions(std::span<const int64_t> memory, std::span<const int64_t> first,
                                    std::span<const int64_t> states) const {
  require(first.size() == memory.size() + 1 && first.front() == 0 &&
              std::cmp_equal(first.back(), states.size()) && std::ranges::is_sorted(first),
          "the rows must cover the states");
  require_compact(tables_.state.size());
  Buffer<uint32_t> found = copy_below(states, states_), position_of(states_, 0);
  for (size_t row = 0; row < memory.size(); ++row) {
    const auto own = static_cast<size_t>(memory[row]);
    require(own < memories_.size(), "no such memory");
    if (row == 0 || memory[row - 1] != memory[row]) {
      for (size_t at = first_narrowing_[own]; at < first_narrowing_[own + 1]; ++at) {
        const int64_t context = tables_.narrowings[3 * at + 2];
        for (size_t each = first_position_[context]; each < first_position_[context + 1]; ++each) {
          position_of[tables_.state[each]] = static_cast<uint32_t>(each);
        }
      }
    }
    for (int64_t at = first[row]; at < first[row + 1]; ++at) found[at] = position_of[found[at]];
  }
  return found;
}

}  // namespace feint
