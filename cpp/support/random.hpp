// Hashing, and random numbers that are the same on every platform.
#pragma once

#include <cstdint>

namespace feint {

/// Spreads every bit of `word` over the whole result (the SplitMix64 finaliser).
inline uint64_t scramble(uint64_t word) {
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return word ^ (word >> 31);
}

/// SplitMix64. The distributions of <random> differ between platforms, and a seed must not.
struct Random {
  uint64_t state = 0;

  uint64_t next() { return scramble(state += 0x9e3779b97f4a7c15); }
  uint64_t below(uint64_t bound) { return next() % bound; }
  double unit() { return static_cast<double>(next() >> 11) * 0x1p-53; }
};

}  // namespace feint
