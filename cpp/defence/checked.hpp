// Checks that a defence's indices are in range, and fit 32 bits.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "support/buffer.hpp"
#include "support/errors.hpp"

namespace feint {

/// Throws LimitError unless so many things can be numbered in 32 bits.
inline void require_compact(size_t count) {
  if (count >= UINT32_MAX) {
    throw LimitError("This defence passes the limit of 4 billion states, choices and transitions.");
  }
}

/// The numbers in 32 bits. Each must lie below `end`.
inline Buffer<uint32_t> copy_below(std::span<const int64_t> numbers, size_t end) {
  Buffer<uint32_t> copy;
  std::ranges::transform(numbers, copy.extend(numbers.size()), [&](int64_t number) {
    require(static_cast<size_t>(number) < end, "an entry of the game is out of range");
    return static_cast<uint32_t>(number);
  });
  return copy;
}

}  // namespace feint
