// On one piece, an action's lead over each rival is a line. The greatest value of their minimum is
// that of one line at an end, or that of a rising and a falling one where they meet.
#include "bounds/segment_bounds.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace feint {

SegmentBounds::SegmentBounds(const Circuit& circuit, const Ball& ball, Margin margin,
                             EnclosureCache* cache, Instructions instructions)
    : EnclosedBounds(circuit, ball, margin, cache),
      segment_(circuit, ball.attacked()[0], instructions) {}

Enclosure SegmentBounds::read_scores() const {
  Enclosure scores;
  scores.knots = segment_.knots();
  scores.symbols = scores.knots.size();
  scores.influence = {1};
  for (size_t score = 0; score < circuit_.scores(); ++score) {
    double radius = 0;
    for (size_t knot = 0; knot < scores.symbols; ++knot) {
      radius =
          std::max(radius, std::abs(scores.generators.emplace_back(segment_.offset(score, knot))));
    }
    scores.centre.push_back(segment_.centre(score));
    scores.radius.push_back(radius);
    scores.error.push_back(segment_.error(score));
  }
  return scores;
}

Enclosure SegmentBounds::on_cell(const double* truth, const Cell& cell, Detail detail) {
  segment_.enclose(truth, cell.low[0], cell.high[0], detail);
  return read_scores();
}

Enclosure SegmentBounds::on_view(const double* view) {
  segment_.enclose(view, view[ball_.attacked()[0]], view[ball_.attacked()[0]]);
  return read_scores();
}

double SegmentBounds::lead_at(size_t action, size_t rival, size_t knot) const {
  const Enclosure& scores = *on_cell_;
  const double* row = &scores.generators[std::min(knot, scores.symbols - 1)];
  return scores.centre[action] - scores.centre[rival] + margin_.tolerance +
         (row[action * scores.symbols] - row[rival * scores.symbols]);
}

Prospect SegmentBounds::prospect(const Contest& contest) {
  const Enclosure& scores = *on_cell_;
  std::vector<size_t> rivals;
  lines_.clear();
  for (size_t rival = 0; rival < scores.centre.size(); ++rival) {
    if (rival == contest.action || contest.competes[rival] == 0) continue;
    if (always_loses(scores, contest.action, rival)) return {};
    const double margin = resolution(scores, contest.action, rival);
    if (!std::isfinite(margin) || !can_be_seen_to_win(contest.action, rival)) continue;
    rivals.push_back(rival);
    lines_.push_back({0, lead_at(contest.action, rival, 0) + margin, margin});
  }
  if (rivals.empty()) return {HUGE_VAL, HUGE_VAL, cell_->low};
  Prospect best;
  for (size_t knot = 1; knot < std::max<size_t>(scores.symbols, 2); ++knot) {
    for (size_t index = 0; index < rivals.size(); ++index) {
      Line& line = lines_[index];
      line.from =
          std::exchange(line.to, lead_at(contest.action, rivals[index], knot) + line.resolution);
    }
    consider_piece(scores.knots[knot - 1], scores.knots[std::min(knot, scores.symbols - 1)], best);
  }
  return best;
}

void SegmentBounds::consider_piece(double low, double high, Prospect& best) const {
  double hope = HUGE_VAL;
  for (const Line& line : lines_) hope = std::min(hope, std::max(line.from, line.to));
  if (hope < 0 || hope <= best.hope) return;
  double least_meeting = HUGE_VAL, meeting_share = 0.5;
  for (const Line& rising : lines_) {
    for (const Line& falling : lines_) {
      const double rise = rising.to - rising.from, fall = falling.from - falling.to;
      if (!(rise > 0 && fall > 0)) continue;
      // Any mix of two lines bounds their minimum. This one is level, up to rounding.
      const double weight = rise / (rise + fall);
      const double meeting = std::max(std::lerp(rising.from, falling.from, weight),
                                      std::lerp(rising.to, falling.to, weight));
      if (meeting >= least_meeting) continue;
      least_meeting = meeting;
      meeting_share = std::clamp((falling.from - rising.from) / (rise + fall), 0.0, 1.0);
    }
  }
  hope = std::min(hope, least_meeting);
  if (hope < 0 || hope <= best.hope) return;
  best = {hope, -HUGE_VAL, {low}};
  for (const double share : {meeting_share, 0.0, 1.0}) {
    const auto at_share = [&](const Line& line) { return std::lerp(line.from, line.to, share); };
    const Line least = std::ranges::min(lines_, {}, at_share);
    const double estimate = at_share(least) - least.resolution;
    if (estimate > best.estimate)
      best = {hope, estimate, {std::lerp(low, high, share)}, least.resolution};
  }
}

std::optional<Lead> SegmentBounds::clear_lead(const Contest& contest, const double* view) const {
  const Enclosure& scores = *on_cell_;
  const std::vector<double>& knots = scores.knots;
  const double place = view[ball_.attacked()[0]];
  if (knots.size() < 2 || place < knots.front() || place > knots.back()) return {};
  const auto next = std::lower_bound(knots.begin() + 1, knots.end() - 1, place);
  const double share = (place - next[-1]) / (next[0] - next[-1]);
  const auto knot = static_cast<size_t>(next - knots.begin());
  Lead least{HUGE_VAL, 0};
  for (size_t rival = 0; rival < scores.centre.size(); ++rival) {
    if (rival == contest.action || contest.competes[rival] == 0) continue;
    const Lead lead{std::lerp(lead_at(contest.action, rival, knot - 1),
                              lead_at(contest.action, rival, knot), share),
                    resolution(scores, contest.action, rival)};
    if (!(lead.value > lead.resolution)) return {};
    if (lead.value < least.value) least = lead;
  }
  return least;
}

}  // namespace feint
