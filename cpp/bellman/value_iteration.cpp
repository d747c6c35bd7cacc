#include "bellman/value_iteration.hpp"

namespace feint {
namespace {

// Between two extrapolations.
constexpr int kSweeps = 8;
// What a sweep adds to a bound, in units of the system's noise. A residual's error is at most two.
constexpr double kMargin = 3;
// Over a long run the margins add up. Up to this much, they may exceed the precision.
constexpr double kLoosest = 1e-8;

}  // namespace

ValueIteration::ValueIteration(const System& system, std::vector<double> start, int threads)
    : system_(system), sweeper_(system, threads), x_(std::move(start)) {
  x_.resize(system.unknowns() + 2);
}

Attempt ValueIteration::attempt(double precision, bool wants_regret, Allowance allowance,
                                Estimate& best) {
  while (allowance.covers(0)) {
    const double change = advance(allowance), rate = anderson_.slowest_rate();
    if (!(change < kUnproved)) return Attempt::kTooImprecise;
    const double needed = 8 * kMargin * system_.noise * kSweeps / rate;
    const double distance = std::max(precision, std::min(needed, kLoosest));
    if (change > distance * caution_ * rate && change > 16 * kRoundoff) continue;
    std::vector<double> lower, upper;
    if (settle(lower, Side::kLower, distance, allowance) &&
        settle(upper, Side::kUpper, distance, allowance)) {
      best.value.assign(x_.begin(), x_.end() - 2);
      best.error = error_within(lower, best.value, upper);
      if (wants_regret) best.regret = regrets(system_, x_);
      return Attempt::kDone;
    }
    caution_ /= 8;
    if (caution_ < 1e-4) return Attempt::kTooImprecise;
  }
  return Attempt::kOutOfWork;
}

// Sweeps and extrapolates. Returns the greatest relative change that the sweeps made.
double ValueIteration::advance(Allowance& allowance) {
  before_ = x_;
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    sweeper_.sweep(x_, 1);
    allowance.spend(sweeper_.cost());
  }
  sweeps_ += kSweeps;
  const uint32_t unknowns = system_.unknowns();
  double change = 0;
  for (uint32_t state = 0; state < unknowns; ++state) {
    if (!(x_[state] < kUnproved)) return kUnproved;
    change = std::max(change, std::abs(x_[state] - before_[state]) / x_[state]);
  }
  // While values still change in their first digit, the steps say little about their end.
  if (change > 0.5 || change > 4 * least_change_) anderson_.forget(), least_change_ = change;
  least_change_ = std::min(least_change_, change);
  anderson_.extrapolate(std::span(before_).first(unknowns), std::span(x_).first(unknowns));
  return change;
}

// Looks for a proved bound within a relative `distance` of x.
bool ValueIteration::settle(std::vector<double>& bound, Side side, double distance,
                            Allowance& allowance) {
  const double sign = static_cast<int>(side), margin = kMargin * system_.noise;
  bound = x_;
  for (double& value : bound) value *= 1 + sign * distance / 2;
  for (int64_t sweep = 0; sweep < 2 * kSweeps + sweeps_; ++sweep) {
    before_ = bound;
    sweeper_.sweep(bound, 1 + sign * margin);
    allowance.spend(sweeper_.cost());
    bool went_out = false;
    for (uint32_t state = 0; state < system_.unknowns(); ++state) {
      went_out |= sign * (bound[state] - before_[state]) > margin / 8 * bound[state];
      if (std::abs(bound[state] - x_[state]) > distance * x_[state]) return false;
    }
    if (!went_out && proves(system_, bound, side, allowance.monitor())) return true;
  }
  return false;
}

}  // namespace feint
