// The product of a layer's weights with the inputs that are not zero, where bounds spend their
// time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "bounds/instructions.hpp"

namespace feint {

/// Vectors to multiply by the weights. Only the inputs that are listed take part.
struct Vectors {
  std::span<const uint32_t> inputs;
  /// Entry i of vector k is at `entries[places[i] + k * step]`.
  const float* entries;
  const uint32_t* places;
  size_t step;
  size_t count;
};

/// The inputs of a layer that take part, each with a centre and a size.
struct LiveInputs {
  std::vector<uint32_t> rows;  // of the weights
  std::vector<double> centre;
  std::vector<float> size;
};

/// Where a product goes. Each row has DenseWeights::stride() entries.
struct DenseOutputs {
  double* centre;
  float* size;     // the product with the weights' magnitudes
  float* vectors;  // one row for each
};

/// A matrix of inputs × outputs, stored in panels of columns that stay in the first-level cache.
/// Copies share the weights.
class DenseWeights {
 public:
  static constexpr size_t kPanel = 64;
  /// Smaller weights are stored as zero, as their products would underflow.
  static constexpr float kLeast = 1e-18F;

  /// `matrix` has a row for each input or, if it `is_transposed`, for each output.
  DenseWeights(std::span<const float> matrix, size_t inputs, size_t outputs,
               bool is_transposed = false);

  /// The length of a row with room for so many outputs.
  static size_t stride_for(size_t outputs);
  size_t stride() const { return stride_; }
  /// Whether a weight of this output was below kLeast.
  bool has_lost_weights(size_t output) const { return has_lost_weights_[output] != 0; }

  /// Centres are summed in doubles and the rest in floats, in no promised order.
  void multiply(const LiveInputs& live, const Vectors& vectors, const DenseOutputs& outputs,
                Instructions with) const;
  /// Writes a row for each vector.
  void multiply(const Vectors& vectors, float* rows, Instructions with) const;
  /// Adds a multiple of one input's weights to `row`.
  void add_row(size_t input, float factor, float* row, Instructions with) const;

 private:
  size_t inputs_;
  size_t stride_;
  std::shared_ptr<const float> weights_;  // by panel, then by input
  std::vector<uint8_t> has_lost_weights_;
};

}  // namespace feint
