// What a sparse LU decomposition needs from outside the core. No proof rests on the answers.
#pragma once

#include <functional>
#include <memory>

#include "solve/mdp.hpp"

namespace feint::inline FEINT_INDICES {

/// A square matrix in compressed rows. Entries in the same place add up.
struct SparseMatrix {
  std::vector<int64_t> first_entry{0};
  std::vector<Index> column;
  std::vector<double> entry;

  void add(Index to, double value) { column.push_back(to), entry.push_back(value); }
  void end_row() { first_entry.push_back(std::ssize(column)); }
};

/// Serves one system, on one thread. Each call may throw what `monitor` throws.
class LuHost {
 public:
  virtual ~LuHost() = default;

  /// Reorders `states`, which are the rows of `pattern`, so that eliminating them in turn fills
  /// little. It takes about `work`. Returns false if it could not.
  virtual bool order(SparseMatrix pattern, double work, std::span<Index> states,
                     Monitor& monitor) = 0;
  /// Sets so much memory aside for as long as the host lives, and says whether there is room.
  virtual bool reserve(double bytes, Monitor& monitor) = 0;
};

/// Any thread may call it.
using MakeLuHost = std::function<std::unique_ptr<LuHost>()>;

}  // namespace feint::inline FEINT_INDICES
