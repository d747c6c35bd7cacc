// Decision trees whose leaves' scores are added up.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace feint {

class Forest {
 public:
  struct Node {
    int32_t feature;  // negative in a leaf
    float threshold;
    uint32_t at_most;  // the child for a feature that does not exceed the threshold
    uint32_t above;
  };

  /// `values` has a row of `scores` for each node.
  Forest(std::vector<Node> nodes, std::vector<uint32_t> roots, std::vector<double> values,
         size_t scores);

  size_t scores() const { return scores_; }
  size_t features() const { return features_; }
  std::span<const uint32_t> roots() const { return roots_; }
  const Node& node(size_t index) const { return nodes_[index]; }
  const double* values(size_t leaf) const { return &values_[leaf * scores_]; }

 private:
  std::vector<Node> nodes_;
  std::vector<uint32_t> roots_;
  std::vector<double> values_;
  size_t scores_;
  size_t features_ = 0;
};

}  // namespace feint
