// Register tiles as in Goto and van de Geijn, "Anatomy of high-performance matrix multiplication".
// This file alone is compiled with fused multiply-adds: the error bounds hold with or without.
#include "bounds/dense.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "support/errors.hpp"

namespace feint {
namespace {

constexpr size_t kPanel = DenseWeights::kPanel;
/// After each row. With a power of two between rows, a column would fall into one set of the cache.
constexpr size_t kPadding = 16;

template <typename T, size_t kLanes>
struct Lanes {
  // The alignment lets a vector be read from any float.
  using Vector [[gnu::vector_size(kLanes * sizeof(T)), gnu::aligned(4), gnu::may_alias]] = T;
};

/// Asks for the live weights of the next panel, which would else come from memory while all wait.
[[gnu::always_inline]] inline void prefetch(const float* weights) {
  for (size_t offset = 0; offset < kPanel; offset += 16) __builtin_prefetch(weights + offset, 0, 2);
}

/// `kRows` generators by `kVectors` vectors of outputs, summed over all live inputs in registers.
template <size_t kLanes, size_t kRows, size_t kVectors>
[[gnu::always_inline]] inline void generator_tile(const float* panel, const LiveInputs& live,
                                                  size_t first, float* out, size_t stride) {
  using Vector = typename Lanes<float, kLanes>::Vector;
  Vector sums[kRows][kVectors] = {};
  const float* coefficients = live.coefficients.data() + first;
  for (const size_t input : live.rows) {
    const auto* weights = reinterpret_cast<const Vector*>(panel + input * kPanel);
#pragma GCC unroll 8
    for (size_t row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
      for (size_t k = 0; k < kVectors; ++k) sums[row][k] += coefficients[row] * weights[k];
    }
    coefficients += live.generators;
  }
#pragma GCC unroll 8
  for (size_t row = 0; row < kRows; ++row) {
#pragma GCC unroll 8
    for (size_t k = 0; k < kVectors; ++k) {
      reinterpret_cast<Vector*>(out + (first + row) * stride)[k] = sums[row][k];
    }
  }
}

template <size_t kLanes, size_t kRows, size_t kVectors>
[[gnu::always_inline]] inline void generator_tiles(const float* panel, const LiveInputs& live,
                                                   size_t first, float* out, size_t stride) {
  for (; first + kRows <= live.generators; first += kRows) {
    generator_tile<kLanes, kRows, kVectors>(panel, live, first, out, stride);
  }
  if constexpr (kRows > 1) {
    generator_tiles<kLanes, kRows - 1, kVectors>(panel, live, first, out, stride);
  }
}

template <size_t kLanes, size_t kVectors>
[[gnu::always_inline]] inline void centre_tile(const float* panel, const LiveInputs& live,
                                               const float* next, double* centre, float* size) {
  using Floats = typename Lanes<float, kLanes>::Vector;
  using Bits = typename Lanes<int32_t, kLanes>::Vector;
  using Doubles = typename Lanes<double, kLanes / 2>::Vector;
  Doubles centres[2 * kVectors] = {};
  Floats sizes[kVectors] = {};
  for (size_t index = 0; index < live.rows.size(); ++index) {
    const float* weights = panel + live.rows[index] * kPanel;
    if (next != nullptr) prefetch(next + live.rows[index] * kPanel);
#pragma GCC unroll 8
    for (size_t k = 0; k < kVectors; ++k) {
      const Bits magnitudes = reinterpret_cast<const Bits*>(weights)[k] & INT32_MAX;
      sizes[k] += live.size[index] * reinterpret_cast<Floats>(magnitudes);
    }
#pragma GCC unroll 8
    for (size_t k = 0; k < 2 * kVectors; ++k) {
      Doubles widened;
#pragma GCC unroll 8
      for (size_t lane = 0; lane < kLanes / 2; ++lane)
        widened[lane] = weights[k * kLanes / 2 + lane];
      centres[k] += live.centre[index] * widened;
    }
  }
  std::memcpy(centre, centres, sizeof(centres));
  std::memcpy(size, sizes, sizeof(sizes));
}

template <size_t kLanes, size_t kRows, size_t kVectors>
[[gnu::always_inline]] inline void multiply_with(const float* weights, size_t inputs, size_t stride,
                                                 const LiveInputs& live, const DenseOutputs& out) {
  for (size_t column = 0; column + kPadding < stride; column += kLanes * kVectors) {
    const float* panel = weights + column / kPanel * inputs * kPanel + column % kPanel;
    const bool has_next = column % kPanel == 0 && column + kPanel + kPadding < stride;
    centre_tile<kLanes, kVectors>(panel, live, has_next ? panel + inputs * kPanel : nullptr,
                                  out.centre + column, out.size + column);
    generator_tiles<kLanes, kRows, kVectors>(panel, live, 0, out.generators + column, stride);
  }
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] void multiply_avx512(const float* weights, size_t inputs, size_t stride,
                                                const LiveInputs& live, const DenseOutputs& out) {
  multiply_with<16, 6, 4>(weights, inputs, stride, live, out);
}

[[gnu::target("avx2,fma")]] void multiply_avx2(const float* weights, size_t inputs, size_t stride,
                                               const LiveInputs& live, const DenseOutputs& out) {
  multiply_with<8, 6, 2>(weights, inputs, stride, live, out);
}
#endif

}  // namespace

Instructions best_instructions() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return Instructions::kAvx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Instructions::kAvx2;
#endif
  return Instructions::kPortable;
}

DenseWeights::DenseWeights(std::span<const float> matrix, size_t inputs, size_t outputs)
    : inputs_(inputs),
      stride_((outputs + kPanel - 1) / kPanel * kPanel + kPadding),
      lines_(stride_ / kPanel * inputs),
      has_lost_weights_(outputs) {
  require(inputs > 0 && matrix.size() == inputs * outputs, "one weight an input and output");
  for (size_t input = 0; input < inputs; ++input) {
    for (size_t output = 0; output < outputs; ++output) {
      const float weight = matrix[input * outputs + output];
      if (std::abs(weight) < kLeast) {
        if (weight != 0) has_lost_weights_[output] = 1;
      } else {
        lines_[output / kPanel * inputs + input].weights[output % kPanel] = weight;
      }
    }
  }
}

void DenseWeights::multiply(const LiveInputs& live, const DenseOutputs& outputs,
                            [[maybe_unused]] Instructions with) const {
  const auto* weights = reinterpret_cast<const float*>(lines_.data());
#ifdef __x86_64__
  if (with == Instructions::kAvx512) {
    return multiply_avx512(weights, inputs_, stride_, live, outputs);
  }
  if (with == Instructions::kAvx2) return multiply_avx2(weights, inputs_, stride_, live, outputs);
#endif
  multiply_with<4, 4, 2>(weights, inputs_, stride_, live, outputs);
}

void DenseWeights::add_row(size_t input, float factor, float* row) const {
  using Vector = Lanes<float, 4>::Vector;
  auto* sums = reinterpret_cast<Vector*>(row);
  for (size_t panel = 0; panel < stride_ / kPanel; ++panel) {
    const auto* weights = reinterpret_cast<const Vector*>(&lines_[panel * inputs_ + input]);
#pragma GCC unroll 16
    for (size_t k = 0; k < kPanel / 4; ++k) *sums++ += factor * weights[k];
  }
}

void sum_magnitudes(const float* matrix, size_t rows, size_t stride, float* sums) {
  using Floats = Lanes<float, 4>::Vector;
  using Bits = Lanes<int32_t, 4>::Vector;
  constexpr size_t kVectors = 8;
  for (size_t column = 0; column + kPadding < stride; column += 4 * kVectors) {
    Floats totals[kVectors] = {};
    for (size_t row = 0; row < rows; ++row) {
      const auto* entries = reinterpret_cast<const Bits*>(matrix + row * stride + column);
#pragma GCC unroll 8
      for (size_t k = 0; k < kVectors; ++k)
        totals[k] += reinterpret_cast<Floats>(entries[k] & INT32_MAX);
    }
    std::memcpy(sums + column, totals, sizeof(totals));
  }
}

}  // namespace feint
