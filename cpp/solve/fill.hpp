// Foresees what a sparse LU decomposition will cost, whichever strategy it is of.
#pragma once

#include "solve/lu_host.hpp"
#include "solve/system.hpp"

namespace feint::inline FEINT_INDICES {

/// The size of a decomposition, and the multiplications that it takes.
struct Fill {
  struct Column {
    /// In the elimination tree, as a place in the order.
    Index parent = kNoState;
    /// Those below the diagonal.
    Index entries = 0;
    Index last_row = kNoState;
  };

  double entries = 0;
  double operations = 0;
  /// By place in the order.
  std::vector<Column> columns;
};

/// The states by their distance from an outlying one (Cuthill and McKee, 1969), and then the hubs.
struct Band {
  std::vector<Index> order;
  /// The most states at one distance, and the hubs. Those cut the graph in two, so this tells
  /// roughly how wide the decomposition gets in any order.
  Index width = 0;
};

/// The unknowns of a system, each linked to those that any choice leads to or comes from.
class Links {
 public:
  Links(const System& system, Monitor& monitor);

  States of(Index state) const {
    return States(linked_).subspan(first_[state], first_[state + 1] - first_[state]);
  }
  /// Each is listed at both its ends, but counted once.
  size_t count() const { return linked_.size() / 2; }
  Band band(Monitor& monitor) const;
  /// For finding an order. Hubs have no links in it, as those would make that take quadratic time.
  SparseMatrix pattern() const;
  /// Moves the hubs to the end of an order, where they fill least.
  void put_hubs_last(std::span<Index> order) const;
  /// The fill if states are eliminated in that order. It stops counting at `most_entries`.
  Fill fill(States order, double most_entries, Monitor& monitor) const;

 private:
  Index size() const { return static_cast<Index>(first_.size() - 2); }
  bool is_hub(Index state) const { return of(state).size() > most_links_; }

  std::vector<int64_t> first_;
  std::vector<Index> linked_;
  size_t most_links_;
};

}  // namespace feint::inline FEINT_INDICES
