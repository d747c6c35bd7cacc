// Adds up the branches of a choice that have one target.
#pragma once

#include <cstdint>

namespace feint {

/// Writes to arrays that have room for all branches. Stencils and the BranchMerger both use it, so
/// their sums are rounded alike.
template <typename Number>
struct MergedBranches {
  // By branch.
  uint32_t* target;
  Number* probability;
  /// By target, and 0 at first: the end of the latest branch to it.
  uint32_t* latest_end;
  uint32_t size = 0;

  /// Adds to the choice that begins at the branch `first`.
  void add(uint32_t first, uint32_t to, const Number& term) {
    if (const uint32_t earlier = latest_end[to]; earlier > first) {
      probability[earlier - 1] = probability[earlier - 1] + term;
      return;
    }
    probability[size] = term;
    target[size] = to;
    latest_end[to] = ++size;
  }
};

}  // namespace feint
