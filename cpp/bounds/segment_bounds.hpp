// Bounds on the scores of a piecewise linear network, when one input is attacked.
#pragma once

#include <vector>

#include "bounds/enclosed_bounds.hpp"
#include "bounds/segment.hpp"

namespace feint {

class SegmentBounds : public EnclosedBounds {
 public:
  /// The ball must have one axis, and the circuit must fit a Segment. `cache` may be null.
  SegmentBounds(const Circuit& circuit, const Ball& ball, Margin margin, EnclosureCache* cache,
                Instructions instructions);

  /// Pieces cost by their number, so two halves take about as long as the whole.
  bool prefers_halves(const Cell& cell) const override {
    return shares_cells() && cell.radius(0) >= 1;
  }
  Prospect prospect(const Contest& contest) override;
  std::optional<Lead> clear_lead(const Contest& contest, const double* view) const override;

 private:
  /// The action's lead over one rival between two knots, with the margin that the rival must clear.
  struct Line {
    double from;
    double to;
    double resolution;
  };

  Enclosure on_cell(const double* truth, const Cell& cell, Detail detail) override;
  Enclosure on_view(const double* view) override;
  Enclosure read_scores() const;
  double lead_at(size_t action, size_t rival, size_t knot) const;
  /// Raises the prospect to that of `lines_`, on the piece between two views.
  void consider_piece(double low, double high, Prospect& best) const;

  Segment segment_;
  std::vector<Line> lines_;
};

}  // namespace feint
