#include "solve/value_iteration.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

// The number of sweeps between two extrapolations.
constexpr int kSweeps = 8;
// Sweeps that shrink their change by this much need no extrapolation.
constexpr double kQuick = 0.125;
// After so many sweeps, an iteration that is not quick tries the depth-first order. A large system
// waits longer, as that order jumps about in the memory and takes one thread.
constexpr int kEarlyTry = 4 * kSweeps, kLateTry = 64 * kSweeps;
constexpr Index kLargeSystem = 1 << 16;
// What a sweep adds to a bound, in units of the system's noise. A residual's error is at most two.
constexpr double kSweepMargin = 3;
// Over a long run the margins add up. Up to this much, they may exceed the precision.
constexpr double kLoosest = 1e-8;

}  // namespace

ValueIteration::ValueIteration(const System& system, std::vector<double> start, const Team& team,
                               bool tries_depth_first)
    : system_(system),
      team_(team),
      tries_depth_first_(tries_depth_first),
      sweeper_(system, system.gain, team_),
      x_(std::move(start)) {
  x_.resize(system.unknowns() + 2);
}

Attempt ValueIteration::attempt(double precision, bool wants_regret, WorkQuota quota,
                                Estimate& best) {
  const double work = quota.left(), first_change = least_change_;
  while (quota.left() >= 0) {
    if (!advance(quota)) return Attempt::kTooImprecise;
    const double steps =
        std::max<double>(kSweeps / rate_, depth_first_ ? depth_first_->depth() : 0);
    const double needed = 8 * kSweepMargin * system_.noise * steps;
    const double distance = std::max(precision, std::min(needed, kLoosest));
    const double goal = std::max(distance * caution_ * rate_, 16 * kUnitRoundoff);
    const double progress = std::max(std::log(first_change / least_change_), 1e-9);
    work_ahead_ = work * std::log(change_ / goal) / progress;
    if (change_ > goal) continue;
    Buffer<double> lower, upper;
    if (settle(lower, Side::kLower, distance, quota) &&
        settle(upper, Side::kUpper, distance, quota)) {
      if (wants_regret) best.regret = regrets(system_, x_, team_);
      best.value = std::move(x_);
      best.value.resize(system_.unknowns());
      best.error = error_within(lower, best.value, upper, team_);
      return Attempt::kDone;
    }
    // The estimate was wrong, so other methods get their turn unless there is a new one.
    work_ahead_ = kUnproved;
    caution_ /= 8;
    if (caution_ < 1e-4) return Attempt::kTooImprecise;
  }
  return Attempt::kOutOfWork;
}

// Sweeps and extrapolates. Returns false if a value overflowed.
bool ValueIteration::advance(WorkQuota& quota) {
  before_.resize(x_.size());
  team_.for_all(x_.size(), [&](size_t state) { before_[state] = x_[state]; });
  sweep(x_, 1, kSweeps, quota);
  sweeps_ += kSweeps;
  const Index unknowns = system_.unknowns();
  const auto changes = team_.map_blocks(unknowns, [&](size_t begin, size_t end) {
    double change = 0;
    for (size_t state = begin; state < end; ++state) {
      if (!(x_[state] < kUnproved)) return kUnproved;
      change = std::max(change, std::abs(x_[state] - before_[state]) / x_[state]);
    }
    return change;
  });
  const double earlier = std::exchange(change_, std::ranges::max(changes));
  if (change_ == kUnproved) return false;
  quota.spend(4.0 * unknowns);
  const bool is_quick = change_ < kQuick * earlier;
  const bool has_switched = switch_sweeper(is_quick);
  // While values still change in their first digit, extrapolation is unreliable.
  const bool is_erratic = change_ > 0.5 || change_ > 4 * least_change_;
  least_change_ = is_erratic ? change_ : std::min(least_change_, change_);
  if (is_erratic || has_switched || (rate_ == 1 && is_quick)) {
    anderson_.forget();
  } else {
    anderson_.extrapolate(std::span(before_).first(unknowns), std::span(x_).first(unknowns), team_);
    rate_ = anderson_.slowest_rate();
  }
  return true;
}

// The depth-first order has one try. Its first sweeps may change much, as they catch up. After
// those it stays only as long as it is quick. Returns whether the order has changed.
bool ValueIteration::switch_sweeper(bool is_quick) {
  if (is_quick || !tries_depth_first_) return false;
  const int before_try = system_.unknowns() < kLargeSystem ? kEarlyTry : kLateTry;
  if (sweeps_ == before_try) {
    depth_first_ = DepthFirstSweeper::if_promising(system_, team_);
    return depth_first_.has_value();
  }
  return sweeps_ > before_try + kSweeps && std::exchange(depth_first_, std::nullopt);
}

void ValueIteration::sweep(std::span<double> x, double factor, int times, WorkQuota& quota) {
  if (depth_first_) return depth_first_->sweep(x, factor, times, quota);
  sweeper_.sweep(x, factor, times, quota);
}

// Looks for a proved bound within a relative `distance` of x.
bool ValueIteration::settle(Buffer<double>& bound, Side side, double distance, WorkQuota& quota) {
  const double sign = static_cast<int>(side), margin = kSweepMargin * system_.noise;
  bound.resize(x_.size());
  team_.for_all(x_.size(), [&, factor = 1 + sign * distance / 2](size_t state) {
    bound[state] = x_[state] * factor;
  });
  for (int64_t done = 0; done < sweeps_ + kSweeps + kSweeps;) {
    const auto sweeps = static_cast<int>(std::min<int64_t>(4 + sweeps_ / 16 + done / 4, 1 << 20));
    sweep(bound, 1 + sign * margin, sweeps, quota);
    done += sweeps;
    const auto is_near = [&](size_t state) {
      return std::abs(bound[state] - x_[state]) <= distance * x_[state];
    };
    if (!team_.all_of(system_.unknowns(), is_near)) return false;
    if (proves(system_, bound, side, team_)) return true;
  }
  return false;
}

}  // namespace feint::inline FEINT_INDICES
