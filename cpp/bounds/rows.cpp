// Each pass is written once, for vectors of any length.
#include "bounds/rows.hpp"

#include <algorithm>
#include <cstdint>

#include "bounds/dense.hpp"

namespace feint {
namespace {

struct SumMagnitudes {
  template <size_t kLanes>
  [[gnu::always_inline]] static void run(const Rows& given, float* sums) {
    using Floats = typename Lanes<float, kLanes>::Vector;
    using Bits = typename Lanes<int32_t, kLanes>::Vector;
    const Rows rows = given;
    for (size_t column = 0; column < rows.width; column += kLanes) {
      Floats total = {};
      for (size_t row = 0; row < rows.count; ++row) {
        total += reinterpret_cast<Floats>(*reinterpret_cast<Bits*>(rows[row] + column) & INT32_MAX);
      }
      *reinterpret_cast<Floats*>(sums + column) = total;
    }
  }
};

struct WidenRanges {
  template <size_t kLanes>
  [[gnu::always_inline]] static void run(const Rows& given, float* least, float* most) {
    using Floats = typename Lanes<float, kLanes>::Vector;
    const Rows rows = given;
    for (size_t column = 0; column < rows.width; column += kLanes) {
      Floats low = *reinterpret_cast<Floats*>(least + column);
      Floats high = *reinterpret_cast<Floats*>(most + column);
      for (size_t row = 0; row < rows.count; ++row) {
        const Floats entry = *reinterpret_cast<Floats*>(rows[row] + column);
        low = entry < low ? entry : low;
        high = entry > high ? entry : high;
      }
      *reinterpret_cast<Floats*>(least + column) = low;
      *reinterpret_cast<Floats*>(most + column) = high;
    }
  }
};

struct AddBetween {
  template <size_t kLanes>
  [[gnu::always_inline]] static void run(const Rows& given, const float* from, const float* to,
                                         const double* shares) {
    using Floats = typename Lanes<float, kLanes>::Vector;
    const Rows rows = given;
    for (size_t row = 0; row < rows.count; ++row) {
      const auto share = static_cast<float>(shares[row]);
      for (size_t column = 0; column < rows.width; column += kLanes) {
        const Floats start = *reinterpret_cast<const Floats*>(from + column);
        const Floats end = *reinterpret_cast<const Floats*>(to + column);
        *reinterpret_cast<Floats*>(rows[row] + column) += start + share * (end - start);
      }
    }
  }
};

struct CopyScaled {
  template <size_t kLanes>
  [[gnu::always_inline]] static void run(const Rows& given, const float* source,
                                         const float* factors) {
    using Floats = typename Lanes<float, kLanes>::Vector;
    const Rows rows = given;
    for (size_t row = 0; row < rows.count; ++row, source += rows.stride) {
      for (size_t column = 0; column < rows.width; column += kLanes) {
        *reinterpret_cast<Floats*>(rows[row] + column) =
            *reinterpret_cast<const Floats*>(source + column) *
            *reinterpret_cast<const Floats*>(factors + column);
      }
    }
  }
};

}  // namespace

float* aligned_room(std::vector<float>& store, size_t floats) {
  store.resize(std::max(store.size(), floats + 16));
  return store.data() + floats_to_cache_line(store.data());
}

Rows rows_in(std::vector<float>& store, size_t count, size_t width) {
  const size_t stride = DenseWeights::stride_for(width);
  return {aligned_room(store, count * stride), count, stride, width};
}

void sum_magnitudes(const Rows& rows, float* sums, Instructions with) {
  run_kernel<SumMagnitudes>(with, rows, sums);
}

void widen_ranges(const Rows& rows, float* least, float* most, Instructions with) {
  run_kernel<WidenRanges>(with, rows, least, most);
}

void add_between(const Rows& rows, const float* from, const float* to, const double* shares,
                 Instructions with) {
  run_kernel<AddBetween>(with, rows, from, to, shares);
}

void copy_scaled(const Rows& rows, const float* source, const float* factors, Instructions with) {
  run_kernel<CopyScaled>(with, rows, source, factors);
}

}  // namespace feint
