// Bounds on the scores of a network, from its zonotope.
#pragma once

#include <vector>

#include "bounds/enclosed_bounds.hpp"
#include "bounds/zonotope.hpp"

namespace feint {

class NetworkBounds : public EnclosedBounds {
 public:
  /// `cache` may be null.
  NetworkBounds(const Circuit& circuit, const Ball& ball, Margin margin, EnclosureCache* cache,
                Instructions instructions);

  Prospect prospect(const Contest& contest) override;

 private:
  Enclosure on_cell(const double* truth, const Cell& cell, Detail detail) override;
  Enclosure on_view(const double* view) override;
  Enclosure read_scores() const;
  /// The greatest value on the cell of a mix of the action's leads, with the margins that it must
  /// clear. Leaves the symbols at which it is taken in `symbols_`, and the view in `view_`.
  double greatest_lead(size_t action, std::span<const size_t> rivals, const double* shares);
  double lead_at_symbols(size_t action, size_t rival, size_t symbols) const;
  void mix_rivals(size_t action, std::span<const size_t> rivals, Prospect& prospect);

  Zonotope zonotope_;
  std::vector<double> mixed_;
  std::vector<double> symbols_;
  std::vector<double> view_;
};

}  // namespace feint
