// The sharing of enclosures, and the margins by which one score must beat another.
#include "bounds/enclosed_bounds.hpp"

#include <cmath>
#include <utility>

namespace feint {

std::shared_ptr<const Enclosure> EnclosureCache::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = known_.find(key);
  return found == known_.end() ? nullptr : found->second;
}

void EnclosureCache::store(std::string key, std::shared_ptr<const Enclosure> enclosure) {
  const size_t bytes = 512 + 2 * key.size() +
                       sizeof(double) * (enclosure->generators.size() + enclosure->knots.size());
  const std::scoped_lock lock(mutex_);
  bytes_ += bytes;
  if (bytes_ > max_bytes_) {
    known_.clear();
    bytes_ = bytes;
  }
  known_.emplace(std::move(key), std::move(enclosure));
}

std::string EnclosedBounds::key_of(const double* truth, const Cell& cell, Detail detail) const {
  std::vector<double> numbers(truth, truth + ball_.features());
  for (size_t axis = 0; axis < cell.size(); ++axis)
    numbers[ball_.attacked()[axis]] = cell.low[axis];
  numbers.insert(numbers.end(), cell.high.begin(), cell.high.end());
  numbers.push_back(static_cast<double>(detail));
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double)};
}

void EnclosedBounds::enclose(const double* truth, const Cell& cell, Detail detail) {
  cell_ = &cell;
  const bool is_shared = cache_ != nullptr && cell.anchor.empty();
  std::string key = is_shared ? key_of(truth, cell, detail) : "";
  on_cell_ = is_shared ? cache_->find(key) : nullptr;
  if (on_cell_) return;
  on_cell_ = std::make_shared<const Enclosure>(on_cell(truth, cell, detail));
  if (is_shared) cache_->store(std::move(key), on_cell_);
}

/// Whether the two scores are the very same number, so that the earlier wins.
bool EnclosedBounds::always_loses(const Enclosure& scores, size_t action, size_t rival) const {
  if (rival > action || margin_.tolerance > 0) return false;
  const auto is_exact = [&](size_t one) { return scores.radius[one] + scores.error[one] == 0; };
  return circuit_.outputs()[action] == circuit_.outputs()[rival] ||
         (is_exact(action) && is_exact(rival) && scores.centre[action] == scores.centre[rival]);
}

bool EnclosedBounds::can_be_seen_to_win(size_t action, size_t rival) const {
  if (!circuit_.has_softmax() || rival < action) return true;
  const Enclosure& scores = *on_cell_;
  const double least = scores.centre[rival] - scores.radius[rival] - scores.error[rival];
  for (size_t other = 0; other < scores.centre.size(); ++other) {
    const double most = scores.centre[other] + scores.radius[other] + scores.error[other];
    if (other != rival && !(most - least < kSoftmaxRange)) return false;
  }
  return true;
}

double EnclosedBounds::resolution(const Enclosure& scores, size_t action, size_t rival) const {
  // The last term covers the rounding of the sums that compare them.
  const double size = std::abs(scores.centre[rival]) + scores.radius[rival] + scores.error[rival];
  return margin_.near_tie(size) + scores.error[action] + scores.error[rival] +
         0x1p-36 * (size + std::abs(scores.centre[action]) + scores.radius[action]);
}

std::span<const double> EnclosedBounds::evaluate(const double* view) {
  on_view_ = on_view(view);
  return on_view_.centre;
}

Lead EnclosedBounds::lead(const Contest& contest) const {
  const size_t action = contest.action;
  Lead least{HUGE_VAL, 0};
  for (size_t rival = 0; rival < on_view_.centre.size(); ++rival) {
    if (rival == action || contest.competes[rival] == 0) continue;
    if (always_loses(on_view_, action, rival)) return {-HUGE_VAL, 0};
    const Lead lead{on_view_.centre[action] - on_view_.centre[rival] + margin_.tolerance,
                    resolution(on_view_, action, rival)};
    if (lead.value + lead.resolution < least.value + least.resolution) least = lead;
  }
  return least;
}

}  // namespace feint
