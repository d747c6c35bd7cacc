// The shape of a multifrontal LU decomposition (Duff and Reid, 1983), which suits every strategy.
//
// States that are eliminated one after the other, and are linked to much the same later ones, form
// a front with those. It is a dense matrix, and what is left of it is added to its parent's.
#pragma once

#include "solve/fill.hpp"

namespace feint::inline FEINT_INDICES {

struct Front {
  /// The states that it eliminates are at so many places of the order, from `first_pivot` on.
  Index first_pivot = 0;
  Index pivots = 0;
  /// The fronts from this one up to itself are its subtree.
  Index first_below = 0;
  Index parent = kNoState;
  /// The number of its members.
  Index size = 0;
  size_t first_member = 0;
  /// Where its share of either factor starts.
  size_t first_entry = 0;

  /// The entries of either factor, without the diagonal.
  size_t entries() const { return size_t{pivots} * (2 * size_t{size} - pivots - 1) / 2; }
};

class Fronts {
 public:
  /// `fill` is that of `order`, which gives way to an order with the same fill.
  Fronts(const Links& links, States order, const Fill& fill, Monitor& monitor);

  States order() const { return order_; }
  /// The inverse of the order. Both sinks have the place after the last unknown.
  States place() const { return place_; }

  /// Children come before their parents.
  std::span<const Front> all() const { return fronts_; }
  /// Places in ascending order: the pivots, the later states that they are linked to, and the sink.
  States members(const Front& front) const {
    return States(members_).subspan(front.first_member, front.size);
  }
  /// The roots of the subtrees that are a task each, in ascending order.
  States subtrees() const { return subtrees_; }
  /// The same in batches, whose roots are few enough to be held at once.
  size_t batches() const { return first_of_batch_.size() - 1; }
  States batch(size_t at) const {
    return subtrees().first(first_of_batch_[at + 1]).subspan(first_of_batch_[at]);
  }
  /// The fronts above those, in ascending order.
  States top() const { return top_; }

  /// The entries of either factor.
  size_t entries() const { return fronts_.back().first_entry + fronts_.back().entries(); }
  /// The pairs of a state and an unknown that any of its choices leads to.
  size_t links() const { return links_; }
  /// About the most cells that fronts hold at once.
  double open_cells() const { return open_cells_; }

 private:
  struct Node {
    bool is_last_child;
    Index entries;
    Index subtree;
  };

  std::vector<Node> postorder(States order, const Fill& fill);
  void group(std::span<const Node> nodes);
  void list_members(const Links& links, Monitor& monitor);
  void cut_into_tasks();
  void cut_into_batches();
  void count_open_cells();

  std::vector<Index> order_;
  std::vector<Index> place_;
  std::vector<Front> fronts_;
  std::vector<Index> members_;
  std::vector<Index> subtrees_;
  std::vector<size_t> first_of_batch_{0};
  std::vector<Index> top_;
  size_t links_;
  double open_cells_ = 0;
};

}  // namespace feint::inline FEINT_INDICES
