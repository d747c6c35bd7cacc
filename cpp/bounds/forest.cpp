// The check that nodes form trees.
#include "bounds/forest.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/errors.hpp"

namespace feint {

Forest::Forest(std::vector<Node> nodes, std::vector<uint32_t> roots, std::vector<double> values,
               size_t scores)
    : nodes_(std::move(nodes)),
      roots_(std::move(roots)),
      values_(std::move(values)),
      scores_(scores) {
  require(scores > 0 && values_.size() == nodes_.size() * scores, "one row of values a node");
  require(std::ranges::all_of(values_, [](double x) { return std::isfinite(x); }),
          "values must be finite");
  // With one way into each node, no walk from a root can come back to itself.
  std::vector<bool> is_entered(nodes_.size());
  const auto enter = [&](size_t index) {
    require(index < nodes_.size() && !is_entered[index], "the nodes must form trees");
    is_entered[index] = true;
  };
  std::ranges::for_each(roots_, enter);
  for (const Node& node : nodes_) {
    if (node.feature < 0) continue;
    require(!std::isnan(node.threshold), "a threshold must be a number");
    enter(node.at_most);
    enter(node.above);
    features_ = std::max(features_, static_cast<size_t>(node.feature) + 1);
  }
}

}  // namespace feint
