#include "solve/strategy_lu.hpp"

#include <numeric>

namespace feint::inline FEINT_INDICES {
namespace {

// A thinner system fills little in the order of its band, and needs no library.
constexpr Index kLeastWidth = 24;
// Larger factors take so long that counting them is a waste.
constexpr double kMostEntries = 1e9;
// The work of finding an order, for each branch.
constexpr double kCostOfOrdering = 300;
// The work of a decomposition, for each state, entry and multiplication.
constexpr double kCostOfARow = 500, kCostOfAnEntry = 12, kCostOfAnOperation = 0.15;

}  // namespace

Attempt StrategyLu::prepare(WorkQuota& quota) {
  if (factors_) return Attempt::kDone;
  if (!fronts_)
    if (const Attempt end = find_fronts(quota); end != Attempt::kDone) return end;
  if (quota.left() < cost_) return Attempt::kOutOfWork;
  if (!host_->reserve(Factors::bytes(*fronts_), quota.monitor())) return Attempt::kTooImprecise;
  factors_ = std::make_unique<Factors>(*fronts_, team_);
  return Attempt::kDone;
}

Attempt StrategyLu::find_fronts(WorkQuota& quota) {
  Monitor& monitor = quota.monitor();
  const double unknowns = system_.unknowns();
  const double least_work = kCostOfOrdering * static_cast<double>(system_.mdp.target.size());
  if (quota.left() < std::max(least_work, ordering_)) return Attempt::kOutOfWork;
  const Links links(system_, monitor);
  auto [order, width] = links.band(monitor);
  ordering_ = least_work + (unknowns + 8.0 * width) * width;
  if (quota.left() < ordering_) return Attempt::kOutOfWork;
  quota.spend(ordering_);

  host_ = make_host_();
  if (width >= kLeastWidth) {
    std::iota(order.begin(), order.end(), Index{0});
    if (!host_->order(links.pattern(), ordering_, order, monitor)) return Attempt::kTooImprecise;
    links.put_hubs_last(order);
  }
  const Fill fill = links.fill(order, kMostEntries, monitor);
  if (fill.entries >= kMostEntries) return Attempt::kTooImprecise;
  cost_ =
      kCostOfARow * unknowns + kCostOfAnEntry * fill.entries + kCostOfAnOperation * fill.operations;
  fronts_ = std::make_unique<Fronts>(links, order, fill, monitor);
  return Attempt::kDone;
}

bool StrategyLu::factor(std::span<const int64_t> strategy, WorkQuota& quota) {
  quota.spend(cost_);
  return factors_->factor(system_.mdp.view(), strategy);
}

}  // namespace feint::inline FEINT_INDICES
