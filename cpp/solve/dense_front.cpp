#include "solve/dense_front.hpp"

#include <cmath>
#include <cstring>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "support/vector_clones.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

using Quad = double __attribute__((vector_size(4 * sizeof(double))));

// A tile of so many rows and columns is summed in registers. Fronts are padded to whole tiles.
constexpr size_t kTileRows = 4, kTileColumns = 8;
constexpr size_t kPivotsPerPanel = 32, kRowsPerTask = 32;

// The chances of long detours would be subnormal numbers, which x86 processors are slow at.
class FlushToZero {
#ifdef __SSE__
 public:
  FlushToZero() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
  ~FlushToZero() { _mm_setcsr(saved_); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

// The pivots from `begin` to `end` of a front.
struct Panel {
  double* cells;
  size_t size;
  size_t stride;
  size_t begin;
  size_t end;

  double* row(size_t member) const { return cells + member * stride; }
  // Leads a member past the pivots before `last`, to the members before `columns`.
  [[gnu::always_inline]] void bypass(double* __restrict own, size_t last, size_t columns) const {
    for (size_t pivot = begin; pivot < last; ++pivot) {
      const double weight = own[pivot], *onward = row(pivot);
      for (size_t to = pivot + 1; to < columns; ++to) own[to] += weight * onward[to];
    }
  }
};

FEINT_VECTOR_CLONES bool eliminate_panel(const Panel& panel, double* leaving) {
  [[maybe_unused]] const FlushToZero flush;
  for (size_t pivot = panel.begin; pivot < panel.end; ++pivot) {
    double* own = panel.row(pivot);
    panel.bypass(own, pivot, panel.size);
    double sum = 0;
    for (size_t to = pivot + 1; to < panel.size; ++to) sum += own[to];
    if (!std::isnormal(sum)) return false;
    leaving[pivot] = sum;
    for (size_t to = pivot + 1; to < panel.size; ++to) own[to] *= 1 / sum;
  }
  return true;
}

// Leads the members from `first` to `last` past the whole panel.
FEINT_VECTOR_CLONES void bypass_panel(const Panel& panel, size_t first, size_t last) {
  [[maybe_unused]] const FlushToZero flush;
  for (size_t member = first; member < last; ++member)
    panel.bypass(panel.row(member), panel.end, panel.end);
  for (size_t column = panel.end; column < panel.size; column += kTileColumns) {
    for (size_t member = first; member < last; member += kTileRows) {
      Quad sums[kTileRows][2], left, right;
#pragma GCC unroll 4
      for (size_t k = 0; k < kTileRows; ++k) {
        std::memcpy(&left, panel.row(member + k) + column, sizeof left);
        std::memcpy(&right, panel.row(member + k) + column + 4, sizeof right);
        sums[k][0] = left, sums[k][1] = right;
      }
      for (size_t pivot = panel.begin; pivot < panel.end; ++pivot) {
        std::memcpy(&left, panel.row(pivot) + column, sizeof left);
        std::memcpy(&right, panel.row(pivot) + column + 4, sizeof right);
#pragma GCC unroll 4
        for (size_t k = 0; k < kTileRows; ++k) {
          const double weight = panel.row(member + k)[pivot];
          sums[k][0] += weight * left, sums[k][1] += weight * right;
        }
      }
#pragma GCC unroll 4
      for (size_t k = 0; k < kTileRows; ++k) {
        left = sums[k][0], right = sums[k][1];
        std::memcpy(panel.row(member + k) + column, &left, sizeof left);
        std::memcpy(panel.row(member + k) + column + 4, &right, sizeof right);
      }
    }
  }
}

}  // namespace

DenseFront::DenseFront(size_t size)
    : size_(size), stride_(size + kTileColumns - 1), cells_((size + kTileRows - 1) * stride_) {}

bool DenseFront::eliminate(std::span<double> leaving, const Team& team) {
  for (size_t begin = 0; begin < leaving.size(); begin += kPivotsPerPanel) {
    const size_t end = std::min(begin + kPivotsPerPanel, leaving.size());
    const Panel panel{cells_.data(), size_, stride_, begin, end};
    if (!eliminate_panel(panel, leaving.data())) return false;
    const size_t tasks = (size_ - end + kRowsPerTask - 1) / kRowsPerTask;
    const auto steps = static_cast<int64_t>((end - begin) * (size_ - end) * 4);
    team.for_each(tasks, steps, [&](size_t task, size_t /*thread*/) {
      const size_t first = end + task * kRowsPerTask;
      bypass_panel(panel, first, std::min(first + kRowsPerTask, size_));
    });
  }
  return true;
}

}  // namespace feint::inline FEINT_INDICES
