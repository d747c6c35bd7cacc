// Eliminates states from a dense matrix of weights, without subtracting, as Elimination does.
#pragma once

#include "solve/team.hpp"

namespace feint::inline FEINT_INDICES {

/// Row r has the weights from the member r to each of the others. Its diagonal is never read.
class DenseFront {
 public:
  DenseFront() = default;
  /// All weights are 0.
  explicit DenseFront(size_t size);

  bool is_empty() const { return cells_.empty(); }
  double* row(size_t member) { return &cells_[member * stride_]; }

  /// Eliminates as many of the first members as `leaving` has room for, and writes there the weight
  /// that leaves each for later ones. To the right of the diagonal, their rows then sum to one, and
  /// their columns have the weights into them. Returns false if nothing leaves one of them. The
  /// result is the same for any `team`.
  bool eliminate(std::span<double> leaving, const Team& team);

 private:
  size_t size_ = 0;
  size_t stride_ = 0;
  std::vector<double> cells_;
};

}  // namespace feint::inline FEINT_INDICES
