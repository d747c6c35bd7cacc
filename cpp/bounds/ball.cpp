// The geometry of a box cut by an l1 ball.
#include "bounds/ball.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "support/errors.hpp"

namespace feint {
namespace {

double to_float32(double x) { return static_cast<float>(x); }

/// The middle, or in a wide interval the roundest whole number near it: neighbouring states then
/// come to the same cells, and share their bounds.
double split_point(double low, double high) {
  const double width = high - low;
  const double middle = low + width / 2;
  if (width <= 1) return middle;
  for (int exponent = std::ilogb(width) + 1; exponent >= 0; --exponent) {
    const double round = std::ldexp(std::round(std::ldexp(middle, -exponent)), exponent);
    if (std::abs(round - middle) <= width / 4) return round;
  }
  return middle;
}

}  // namespace

void Cell::maximise(const double* gradient, double* view) const {
  for (size_t axis = 0; axis < size(); ++axis) {
    view[axis] = gradient[axis] > 0 ? high[axis] : gradient[axis] < 0 ? low[axis] : middle(axis);
  }
  if (anchor.empty()) return;
  // A fractional knapsack: the steepest axes are served first.
  std::vector<std::pair<double, size_t>> order;
  order.reserve(size());
  for (size_t axis = 0; axis < size(); ++axis) {
    order.emplace_back(std::isnan(gradient[axis]) ? 0 : -std::abs(gradient[axis]), axis);
  }
  std::ranges::sort(order);
  double left = spare;
  for (const auto& [steepness, axis] : order) {
    const double room = steepness < 0 ? left : 0;
    view[axis] = std::clamp(view[axis], anchor[axis] - room, anchor[axis] + room);
    left = std::max(0.0, left - std::abs(view[axis] - anchor[axis]));
  }
}

Ball::Ball(std::vector<Feature> features, double total)
    : features_(std::move(features)), total_(total) {
  require(total >= 0, "the total must not be negative");
  for (size_t index = 0; index < features_.size(); ++index) {
    const Feature& feature = features_[index];
    require(feature.radius >= 0 && std::isfinite(feature.radius), "a radius must be a size");
    require(feature.least <= feature.most, "a range must not be empty");
    if (feature.radius > 0) attacked_.push_back(index);
  }
}

Cell Ball::around(const double* truth) const {
  Cell cell;
  for (const size_t index : attacked_) {
    const Feature& feature = features_[index];
    const double value = truth[index];
    const double low = std::clamp(feature.least, value - feature.radius, value);
    const double high = std::clamp(feature.most, value, value + feature.radius);
    cell.low.push_back(std::min(low, to_float32(low)));
    cell.high.push_back(std::max(high, to_float32(high)));
  }
  tighten(truth, cell);
  return cell;
}

bool Ball::tighten(const double* truth, Cell& cell) const {
  if (total_ == HUGE_VAL) return true;
  cell.anchor.resize(cell.size());
  double nearest = 0;
  double magnitude = total_;
  for (size_t axis = 0; axis < cell.size(); ++axis) {
    const double value = truth[attacked_[axis]];
    cell.anchor[axis] = std::clamp(value, cell.low[axis], cell.high[axis]);
    nearest += std::abs(cell.anchor[axis] - value);
    magnitude += std::abs(value);
  }
  // The last term outweighs the rounding of these sums, and of those in Cell::maximise.
  cell.spare = total_ - nearest + 0x1p-50 * static_cast<double>(cell.size()) * magnitude;
  if (cell.spare < 0) return false;
  double farthest = 0;
  for (size_t axis = 0; axis < cell.size(); ++axis) {
    const double anchor = cell.anchor[axis];
    cell.low[axis] = std::max(cell.low[axis], anchor - cell.spare);
    cell.high[axis] = std::min(cell.high[axis], anchor + cell.spare);
    farthest += std::max(anchor - cell.low[axis], cell.high[axis] - anchor);
  }
  if (farthest <= cell.spare) {
    cell.anchor.clear();
    cell.spare = HUGE_VAL;
  }
  return true;
}

bool Ball::can_split(const Cell& cell, size_t axis) {
  // Well below the spacing of float32.
  return cell.radius(axis) > 0x1p-28 * std::max(std::abs(cell.middle(axis)), 0x1p-10);
}

std::vector<Cell> Ball::split(const double* truth, const Cell& cell, size_t axis) const {
  std::vector<Cell> halves(2, cell);
  halves[0].high[axis] = halves[1].low[axis] = split_point(cell.low[axis], cell.high[axis]);
  if (!tighten(truth, halves[1])) halves.pop_back();
  if (!tighten(truth, halves[0])) halves.erase(halves.begin());
  return halves;
}

void Ball::admit(const double* truth, double* view) const {
  double sum = 0;
  for (size_t index = 0; index < features(); ++index) {
    const Feature& feature = features_[index];
    const double value = truth[index];
    const double wanted = std::isnan(view[index]) ? value : view[index];
    const double ranged =
        std::clamp(wanted, std::min(feature.least, value), std::max(feature.most, value));
    view[index] = std::clamp(ranged - value, -feature.radius, feature.radius);
    sum += std::abs(view[index]);
  }
  const double share = sum > total_ ? total_ / sum : 1;
  for (size_t index = 0; index < features(); ++index) {
    const double value = truth[index];
    const double offset = features_[index].is_whole ? std::trunc(share * view[index])  //
                                                    : share * view[index];
    auto shown = static_cast<float>(value + offset);
    if (std::abs(shown - value) > std::abs(offset)) {
      shown = std::nextafter(shown, offset > 0 ? -HUGE_VALF : HUGE_VALF);
    }
    const double kept = shown - value;
    view[index] = kept * offset > 0 && std::abs(kept) <= std::abs(offset) ? value + kept : value;
  }
}

}  // namespace feint
