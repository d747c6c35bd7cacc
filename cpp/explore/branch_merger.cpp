#include "explore/branch_merger.hpp"

#include <algorithm>
#include <bit>

#include "explore/merged_branches.hpp"
#include "support/errors.hpp"

namespace feint {

void BranchMerger::merge(const Unmerged& given, Choices<double>& choices,
                         Choices<Rational>& fractions, Targets& targets) {
  if (choices.branches.size() > KeyStore::kMaxKeys) {
    throw LimitError("A few states have more than 2,000,000,000 branches between them.");
  }
  if (given.words == 1) {
    find_distinct<1>(given.branches, 1, targets.distinct);
  } else {
    find_distinct<0>(given.branches, given.words, targets.distinct);
  }
  add_up(given, given.branches.probabilities.data(), choices, targets);
  if (fractions.size() == 0) return;
  add_up(given, fractions.branches.probabilities.data(), fractions, targets);
}

/// `Words` is 0 if only `any_words` tells.
template <size_t Words>
void BranchMerger::find_distinct(const Branches<double>& branches, size_t any_words,
                                 ShardedStore::Batch& distinct) {
  const size_t words = Words == 0 ? any_words : Words, count = branches.size();
  slots_.assign(std::bit_ceil(3 * count), 0);
  unmerged_.resize(count);
  distinct.keys.resize(count * words);
  distinct.hashes.resize(count);
  const size_t mask = slots_.size() - 1;
  uint64_t* keys = distinct.keys.data();
  uint32_t found = 0;
  // Whether a key is new can't be predicted, so only a collision is a branch.
  for (size_t branch = 0; branch < count; ++branch) {
    const uint64_t* key = &branches.keys[branch * words];
    const uint64_t hash = distinct.hashes[found] = KeyStore::hash(key, words);
    for (size_t word = 0; word < words; ++word) keys[found * words + word] = key[word];
    for (size_t slot = hash & mask;; slot = (slot + 1) & mask) {
      const uint32_t held = slots_[slot], is_vacant = held == 0 ? 1 : 0;
      const uint64_t* other = keys + (held + is_vacant - 1) * words;
      uint64_t difference = 0;
      for (size_t word = 0; word < words; ++word) difference |= other[word] ^ key[word];
      if ((difference & (uint64_t{is_vacant} - 1)) != 0) continue;
      found += is_vacant;
      slots_[slot] = held | (found & (0 - is_vacant));
      unmerged_[branch] = slots_[slot] - 1;
      break;
    }
  }
  distinct.keys.resize(found * words);
  distinct.hashes.resize(found);
}

template <typename Number>
void BranchMerger::add_up(const Unmerged& given, const Number* terms, Choices<Number>& choices,
                          Targets& targets) {
  const std::span<const size_t> choice_end = given.choice_end;
  latest_end_.assign(targets.distinct.size(), 0);
  targets.of_branch.resize(choices.branches.size());
  targets.distinct_end.resize(choice_end.size());
  MergedBranches<Number> merged{targets.of_branch.data(), choices.branches.probabilities.data(),
                                latest_end_.data()};
  uint32_t reached = 0;
  for (size_t state = 0, choice = 0, branch = 0; state < choice_end.size(); ++state) {
    if constexpr (std::is_same_v<Number, double>) {
      if (const Stencil* stencil = given.stencils[state]) {
        const uint32_t* successors = &unmerged_[branch];
        const size_t first = merged.size;
        std::ranges::transform(stencil->successor, merged.target + first,
                               [&](uint32_t index) { return successors[index]; });
        std::ranges::copy(stencil->probability, merged.probability + first);
        reached =
            std::max(reached, std::ranges::max(std::span(successors, stencil->successors)) + 1);
        for (const uint32_t end : stencil->branch_end) choices.branch_end[choice++] = first + end;
        merged.size += stencil->branch_end.back();
        branch += stencil->successors;
      }
    }
    for (; choice < choice_end[state]; ++choice) {
      const uint32_t first = merged.size;
      for (const size_t end = choices.branch_end[choice]; branch < end; ++branch) {
        const uint32_t target = unmerged_[branch];
        merged.add(first, target, terms[branch]);
        reached = std::max(reached, target + 1);
      }
      choices.branch_end[choice] = merged.size;
    }
    targets.distinct_end[state] = reached;
  }
  choices.branches.probabilities.resize(merged.size);
  targets.of_branch.resize(merged.size);
}

}  // namespace feint
