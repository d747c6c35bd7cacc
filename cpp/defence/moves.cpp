#include "defence/moves.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "defence/checked.hpp"
#include "support/errors.hpp"

namespace feint {

Moves::Moves(size_t positions, std::span<const int64_t> first_choice,
             std::span<const int64_t> first_branch, std::span<const int64_t> target,
             std::span<const double> probability)
    : positions_(positions),
      first_choice_(copy_below(first_choice, first_branch.size())),
      first_branch_(copy_below(first_branch, target.size() + 1)),
      target_(copy_below(target, positions)) {
  require(!first_choice.empty() && target.size() == probability.size() &&
              std::ranges::is_sorted(first_branch),
          "the arrays of the game must fit each other");
  require(std::ranges::adjacent_find(first_choice, std::greater_equal()) == first_choice.end(),
          "a move needs a choice");
  require_compact(positions + first_branch.size() + target.size());
  order_.resize(first_branch.size() - 1);
  std::iota(order_.begin(), order_.end(), 0);
  std::unordered_map<std::string_view, uint32_t> known;
  for (const uint32_t choice : order_) {
    const auto row = probability.subspan(first_branch_[choice], targets(choice).size());
    const auto [entry, is_new] = known.try_emplace(
        {reinterpret_cast<const char*>(row.data()), row.size_bytes()}, probability_.size());
    if (is_new) probability_.append(row);
    first_probability_.push_back(entry->second);
  }
  std::ranges::stable_sort(order_, {}, [&](uint32_t choice) {
    return std::pair(targets(choice).size(), first_probability_[choice]);
  });
}

}  // namespace feint
