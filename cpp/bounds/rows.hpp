// Passes over rows of floats that have a DenseWeights::stride(), of which `width` are in use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "bounds/instructions.hpp"

namespace feint {

struct Rows {
  float* first;
  size_t count;
  size_t stride;
  /// Rounded up to a multiple of 16, which the stride must allow.
  size_t width;

  float* operator[](size_t row) const { return first + row * stride; }
};

inline size_t floats_to_cache_line(const float* place) {
  return -reinterpret_cast<uintptr_t>(place) % 64 / sizeof(float);
}
/// Grows the store to hold so many floats from the start of a cache line on, where vectors are read
/// and written twice as fast. Growing may move what it held.
float* aligned_room(std::vector<float>& store, size_t floats);
/// Rows in that room, with the stride of a layer of this width.
Rows rows_in(std::vector<float>& store, size_t count, size_t width);

/// The sum of the magnitudes in each column.
void sum_magnitudes(const Rows& rows, float* sums, Instructions with);
/// Widens `least` and `most` to hold each column.
void widen_ranges(const Rows& rows, float* least, float* most, Instructions with);
/// Adds to row i the point at `shares[i]` of the way from the row `from` to the row `to`.
void add_between(const Rows& rows, const float* from, const float* to, const double* shares,
                 Instructions with);
/// Sets `rows` to those from `source` on, with each column times its factor.
void copy_scaled(const Rows& rows, const float* source, const float* factors, Instructions with);

}  // namespace feint
