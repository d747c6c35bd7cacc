#include "explore/stencil_cache.hpp"

#include <algorithm>
#include <bit>
#include <memory>
#include <utility>

#include "explore/merged_branches.hpp"
#include "support/key_store.hpp"

namespace feint {
namespace {

constexpr size_t kMostStencilBytes = size_t{1} << 22;
constexpr size_t kMostStencilBranches = 1024;
constexpr size_t kMostParts = 12;
/// A part takes in more bits only up to so many, as each value of them is learnt by itself.
constexpr int kMostBitsInPart = 10;
constexpr size_t kBytesOfMapEntry = 96;
// Learning a state takes about as long as so many hits save.
constexpr int64_t kCostOfLearning = 8;
constexpr int64_t kFirstCredit = 1024 * kCostOfLearning;
constexpr int64_t kMostCredit = 32 * kFirstCredit;
constexpr uint64_t kFirstRest = uint64_t{1} << 15;

// The owners of the table's entries. These map a menu to its division, a part's bits to its move,
// and the moves of a division to its stencil.
constexpr uint32_t kMenus = 0;
constexpr uint32_t part_owner(uint32_t part) { return 2 * part + 1; }
constexpr uint32_t division_owner(uint32_t division) { return 2 * division + 2; }

/// Adds `more` to `bits`, and tells whether it did. It does so where they stay few, or where one
/// holds the other.
bool join_if_few(std::vector<uint64_t>& bits, std::span<const uint64_t> more) {
  int own = 0, other = 0, joint = 0;
  for (size_t word = 0; word < bits.size(); ++word) {
    own += std::popcount(bits[word]);
    other += std::popcount(more[word]);
    joint += std::popcount(bits[word] | more[word]);
  }
  if (joint > std::max({own, other, kMostBitsInPart})) return false;
  std::ranges::transform(bits, more, bits.begin(), std::bit_or());
  return true;
}

}  // namespace

StencilCache::StencilCache(const Dynamics& dynamics, bool is_on)
    : dynamics_(dynamics),
      words_(dynamics.packing.words()),
      credit_(kFirstCredit),
      rest_left_(is_on && !dynamics.program.table ? 0 : UINT64_MAX),
      next_rest_(kFirstRest) {}

template <size_t Words>
uint32_t StencilCache::look_up(const Successors& state) const {
  const uint32_t number = table_.find(kMenus, state.menu());
  if (number == MemoTable::kAbsent) return number;
  const Division division = divisions_[number];
  uint64_t moves = 0, all = 0;
  for (uint32_t index = 0; index < division.parts; ++index) {
    const uint32_t part = parts_of_[division.first_part + index];
    const uint32_t move = table_.find(part_owner(part), parts_[part].bits.code<Words>(state.key()));
    moves = moves << division.bits_a_move | move;
    all |= move;
  }
  // An absent move has too many bits as well.
  if (all >> division.bits_a_move != 0) return MemoTable::kAbsent;
  return table_.find(division_owner(number), moves);
}

const Stencil* StencilCache::find(const Successors& state) {
  if (rest_left_ > 0) {
    --rest_left_;
    return nullptr;
  }
  const uint32_t number = words_ == 1 ? look_up<1>(state) : look_up<0>(state);
  if (number == MemoTable::kAbsent) return nullptr;
  ++credit_;
  return stencils_[number];
}

void StencilCache::learn(Successors& state, const Choices<double>& choices, size_t first) {
  if (rest_left_ > 0 || is_full()) return;
  const size_t branches = choices.branches.size() - choices.branch_begin(first);
  const bool may_learn = state.menu() != EnabledCache::kNoMenu && branches <= kMostStencilBranches;
  credit_ = std::min(credit_, kMostCredit) - (may_learn ? kCostOfLearning : 1);
  if (credit_ < 0) {
    credit_ = kFirstCredit;
    rest_left_ = std::exchange(next_rest_, 2 * next_rest_);
  }
  if (!may_learn) return;
  const uint32_t number = division_of(state);
  const Division division = divisions_[number];
  if (division.parts == 0) return;
  uint64_t moves = 0;
  for (uint32_t index = 0; index < division.parts; ++index) {
    const uint32_t move = move_of(parts_of_[division.first_part + index], state);
    if (move >> division.bits_a_move != 0) return;
    moves = moves << division.bits_a_move | move;
  }
  if (table_.find(division_owner(number), moves) != MemoTable::kAbsent) return;
  stencils_.push_back(record(state.key(), choices, first));
  table_.add(division_owner(number), moves, static_cast<uint32_t>(stencils_.size() - 1));
}

uint32_t StencilCache::division_of(const Successors& state) {
  if (const uint32_t known = table_.find(kMenus, state.menu()); known != MemoTable::kAbsent) {
    return known;
  }
  std::vector<uint32_t> commands;  // The others are enabled, but lack a partner.
  for (const Group& group : state.groups()) {
    const auto own = state.enabled().subspan(group.begin, group.end - group.begin);
    commands.insert(commands.end(), own.begin(), own.end());
  }
  const auto [entry, is_new] = division_numbers_.try_emplace(commands, divisions_.size());
  if (is_new) {
    divisions_.push_back(divide(commands));
    bytes_ += kBytesOfMapEntry + 2 * std::span(commands).size_bytes();
  }
  table_.add(kMenus, state.menu(), entry->second);
  return entry->second;
}

std::span<const uint64_t> StencilCache::bits_touched_by(uint32_t command) {
  std::vector<uint64_t>& bits = touched_[command];
  if (!bits.empty()) return bits;
  bits = bits_read_by(dynamics_, command);
  for (const Dynamics::Edit& edit : dynamics_.effects[command].edits) {
    for (size_t word = 0; word < words_; ++word) bits[word] |= ~edit.keep[word];
  }
  return bits;
}

StencilCache::Division StencilCache::divide(std::span<const uint32_t> commands) {
  std::vector<std::vector<uint64_t>> masks;
  std::vector<std::vector<uint32_t>> members;
  for (const uint32_t command : commands) {
    const std::span<const uint64_t> bits = bits_touched_by(command);
    size_t part = 0;
    while (part < masks.size() && !join_if_few(masks[part], bits)) ++part;
    if (part == kMostParts) return {};
    if (part == masks.size()) {
      masks.emplace_back(bits.begin(), bits.end());
      members.emplace_back();
    }
    members[part].push_back(command);
  }
  const auto first = static_cast<uint32_t>(parts_of_.size());
  const auto parts = static_cast<uint32_t>(masks.size());
  for (size_t part = 0; part < parts; ++part) {
    std::optional<KeyBits> bits = KeyBits::of(masks[part]);
    if (!bits) return {};
    const auto [entry, is_new] = part_numbers_.try_emplace(members[part], parts_.size());
    if (is_new) {
      bytes_ += kBytesOfMapEntry + sizeof(Part) + 2 * std::span(members[part]).size_bytes();
      parts_.push_back({std::move(*bits), std::move(members[part]), {}});
    }
    parts_of_.push_back(entry->second);
  }
  return {first, parts, 64 / std::max(parts, 4U)};
}

uint32_t StencilCache::move_of(uint32_t part, Successors& state) {
  const uint64_t* key = state.key();
  auto& [bits, commands, moves] = parts_[part];
  const uint64_t code = bits.code<0>(key);
  if (const uint32_t known = table_.find(part_owner(part), code); known != MemoTable::kAbsent) {
    return known;
  }
  std::vector<uint64_t> move;
  for (const uint32_t command : commands) {
    const uint64_t* next = state.outcome(command);
    move.push_back(*next);
    for (size_t steps = *next++; steps > 0; --steps) {
      move.push_back(*next++);
      for (size_t word = 0; word < words_; ++word, next += 2) {
        move.push_back(((key[word] & next[0]) | next[1]) - key[word]);
      }
    }
  }
  const auto [entry, is_new] = moves.try_emplace(move, moves.size());
  if (is_new) bytes_ += kBytesOfMapEntry + std::span(move).size_bytes();
  table_.add(part_owner(part), code, entry->second);
  return entry->second;
}

template <typename T>
std::span<const T> StencilCache::stored(std::span<const T> items) {
  bytes_ += items.size_bytes();
  T* copy = static_cast<T*>(memory_.allocate(items.size_bytes(), alignof(T)));
  std::uninitialized_copy(items.begin(), items.end(), copy);
  return {copy, items.size()};
}

const Stencil* StencilCache::record(const uint64_t* key, const Choices<double>& choices,
                                    size_t first) {
  KeyStore offsets(words_);
  std::vector<uint64_t> offset(words_);
  const size_t first_branch = choices.branch_begin(first);
  const size_t branches = choices.branches.size() - first_branch;
  std::vector<uint32_t> successor(branches), latest_end(branches), branch_end;
  std::vector<double> probability(branches);
  MergedBranches<double> merged{successor.data(), probability.data(), latest_end.data()};
  for (size_t choice = first, branch = first_branch; choice < choices.size(); ++choice) {
    for (const uint32_t begin = merged.size; branch < choices.branch_end[choice]; ++branch) {
      const uint64_t* target = &choices.branches.keys[branch * words_];
      std::transform(target, target + words_, key, offset.begin(), std::minus());
      const auto number = static_cast<uint32_t>(offsets.insert(offset.data()));
      merged.add(begin, number, choices.branches.probabilities[branch]);
    }
    branch_end.push_back(merged.size);
  }
  const Stencil stencil{stored<uint64_t>({offsets.key(0), offsets.size() * words_}),
                        stored<uint32_t>({merged.target, merged.size}),
                        stored<double>({merged.probability, merged.size}),
                        stored<uint32_t>(branch_end),
                        stored<int32_t>(std::span(choices.action).subspan(first)),
                        static_cast<uint32_t>(offsets.size()),
                        static_cast<uint32_t>(branches)};
  return stored<Stencil>({&stencil, 1}).data();
}

bool StencilCache::is_full() const { return bytes_ > kMostStencilBytes || table_.is_full(); }

void StencilCache::make_room() {
  if (!is_full()) return;
  bytes_ = 0;
  table_.clear();
  parts_.clear();
  parts_of_.clear();
  divisions_.clear();
  stencils_.clear();
  memory_.release();
  part_numbers_.clear();
  division_numbers_.clear();
  touched_.clear();
}

}  // namespace feint
