// The LU decomposition of one strategy's equations, front by front.
//
// A pivot is the sum of the weights that leave a state, as in Elimination. A library takes one
// minus those that stay, which has no digits left once an attacker can keep a run circling for 10¹⁶
// steps.
#pragma once

#include "solve/dense_front.hpp"
#include "solve/fronts.hpp"

namespace feint::inline FEINT_INDICES {

/// No result depends on the team.
class Factors {
 public:
  Factors(const Fronts& fronts, const Team& team);

  /// The memory that the factors and their solutions take.
  static double bytes(const Fronts& fronts);

  /// `strategy` has a choice for each unknown. Returns false if a pivot is too small for a double.
  bool factor(const MdpView& mdp, std::span<const int64_t> strategy);

  /// Adds to x the values of the strategy under these gains, and says whether they are finite.
  /// Each is found as a step from a successor's, so differences keep their digits as far as a Real
  /// has room for them, though the factors are doubles.
  template <typename Real>
  bool add_values(std::span<const double> gain, std::span<Real> x) const {
    const std::vector<double> earned = forward(gain);
    std::vector<Real> value(earned.size());
    std::atomic<bool> is_finite = true;
    std::vector<double> offset;
    for (const Index front : fronts_.top() | std::views::reverse)
      if (!backward(front, earned, value, offset, team_.monitor())) return false;
    team_.for_each_long(fronts_.subtrees().size(), [&](size_t task, size_t, Monitor& monitor) {
      const Index root = fronts_.subtrees()[task];
      std::vector<double> own;
      for (Index front = root + 1; front-- > fronts_.all()[root].first_below;)
        if (!backward(front, earned, value, own, monitor)) is_finite = false;
    });
    if (!is_finite) return false;
    team_.for_all(gain.size(), [&](size_t at) { x[at] = x[at] + value[fronts_.place()[at]]; });
    return true;
  }

 private:
  // Offsets may cancel by this factor before they are measured from a nearer value.
  static constexpr double kMostCancellation = 256;

  struct Entry {
    Index row;
    Index column;
    double weight;
  };

  void sort_entries(const MdpView& mdp, std::span<const int64_t> strategy);
  /// The front's matrix, which starts with the strategy's own weights.
  DenseFront& open(Index index);
  bool eliminate(Index index, const Team& team);
  /// Leaves only their roots open.
  bool eliminate_subtrees(States roots);
  /// Adds what is left of an eliminated front to its parent.
  void close(Index index, Monitor& monitor);
  /// By place: what a run from there earns before it is at a later one.
  std::vector<double> forward(std::span<const double> gain) const;

  // Arithmetic on Reals is slow, so it works on offsets from one member's value.
  template <typename Real>
  bool backward(Index index, std::span<const double> earned, std::vector<Real>& value,
                std::vector<double>& offset, Monitor& monitor) const {
    const Front& front = fronts_.all()[index];
    const States members = fronts_.members(front);
    const double* end = &upper_[front.first_entry] + front.entries();
    offset.resize(members.size());
    for (size_t pivot = front.pivots; pivot-- > 0;) {
      const std::span<const double> chances(end - (members.size() - pivot - 1), end);
      end = chances.data();
      const size_t likeliest = likeliest_[members[pivot]];
      const Real& base = value[members[likeliest]];
      const auto step_from_base = [&] {
        double sum = earned[members[pivot]], variation = std::abs(sum);
        for (size_t at = 0; at < chances.size(); ++at) {
          const double term = chances[at] * (offset[pivot + 1 + at] - offset[likeliest]);
          sum += term, variation += std::abs(term);
        }
        return std::pair(sum, std::abs(offset[likeliest]) <= kMostCancellation * variation);
      };
      auto [step, is_exact] = pivot + 1 < front.pivots ? step_from_base() : std::pair(0.0, false);
      if (!is_exact) {
        for (size_t at = pivot + 1; at < members.size(); ++at)
          offset[at] = static_cast<double>(value[members[at]] - base);
        step = step_from_base().first;
      }
      if (!std::isfinite(step)) return false;
      value[members[pivot]] = base + Real{step};
      offset[pivot] = offset[likeliest] + step;
      monitor.add(std::ssize(members));
    }
    return true;
  }

  const Fronts& fronts_;
  Team team_;
  // The weights of the strategy, by the earlier of their two places.
  Buffer<Entry> entries_;
  std::vector<size_t> first_entry_;
  // By front, and empty unless it is open.
  std::vector<DenseFront> open_;
  // By front and then by row: the weights into the pivots, and the chances of going on from them.
  Buffer<double> lower_;
  Buffer<double> upper_;
  // By place: the weight that leaves for later ones, and the member that gets most of it.
  std::vector<double> leaving_;
  std::vector<Index> likeliest_;
};

}  // namespace feint::inline FEINT_INDICES
