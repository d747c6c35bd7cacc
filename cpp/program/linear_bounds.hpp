// Bounds propagation for linear constraints: Harvey and Schimpf, "Bounds consistency techniques
// for long linear constraints".
#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "program/program.hpp"

namespace feint {

/// A box of states, and constraints  least <= a1 x1 + a2 x2 + … <= most  that narrow it.
class LinearBounds {
 public:
  explicit LinearBounds(const Program& program);

  /// Takes on a boolean node if it is such a constraint, and tells whether it was.
  bool add(NodeId condition);

  std::span<const Range> box() const { return box_; }
  void set(uint32_t variable, Range range) {
    const Range old = box_[variable];
    box_[variable] = range;
    for (const auto [index, factor] : terms_[variable]) {
      const Int128 low = Int128{factor} * (Int128{range.low} - old.low);
      const Int128 high = Int128{factor} * (Int128{range.high} - old.high);
      constraints_[index].low += factor > 0 ? low : high;
      constraints_[index].high += factor > 0 ? high : low;
    }
  }
  /// The part of a variable's range that each constraint allows; low > high if there is none.
  Range allowed(uint32_t variable) const;
  /// Whether no sum ties the variable to another.
  bool is_free(uint32_t variable) const;
  /// Whether it is the only variable of some equation that has several values in the box.
  bool is_determined(uint32_t variable) const;

  size_t constraints() const { return constraints_.size(); }
  /// Each constraint that may fail in the box, with the least value of its sum there.
  using OpenSums = std::vector<std::pair<size_t, Int128>>;
  OpenSums open_sums() const;

 private:
  struct Constraint {
    Int128 least;
    Int128 most;
    Int128 low;  // the least value of the sum in the box
    Int128 high;
    size_t terms;
  };
  struct Term {
    uint32_t constraint;
    int64_t factor;
  };
  struct Sum {
    std::map<uint32_t, Int128> factors;
    Int128 constant = 0;
    size_t visits = 0;
  };

  /// Adds `factor` times the node to `sum`, if it is linear.
  bool collect(NodeId id, Int128 factor, Sum& sum) const;

  const Program& program_;
  std::vector<Range> box_;
  std::vector<Constraint> constraints_;
  std::vector<std::vector<Term>> terms_;  // by variable
};

}  // namespace feint
