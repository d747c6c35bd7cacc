// The product of a layer's weights with the inputs that are not zero, where bounds spend their
// time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace feint {

/// The inputs of a layer that take part, each with a centre, a size and its generators.
struct LiveInputs {
  std::vector<uint32_t> rows;  // of the weights
  std::vector<double> centre;
  std::vector<float> size;
  size_t generators = 0;
  std::vector<float> coefficients;  // by input, then by generator
};

/// Where a product goes. Each row has DenseWeights::stride() entries.
struct DenseOutputs {
  double* centre;
  float* size;        // the product with the weights' magnitudes
  float* generators;  // one row for each
};

enum class Instructions : uint8_t { kPortable, kAvx2, kAvx512 };

/// The widest that this processor has.
Instructions best_instructions();

/// A matrix of inputs × outputs, stored in panels of columns that stay in the first-level cache.
class DenseWeights {
 public:
  static constexpr size_t kPanel = 64;
  /// Smaller weights are stored as zero, as their products would underflow.
  static constexpr float kLeast = 1e-18F;

  DenseWeights(std::span<const float> matrix, size_t inputs, size_t outputs);

  size_t stride() const { return stride_; }
  /// Whether a weight of this output was below kLeast.
  bool has_lost_weights(size_t output) const { return has_lost_weights_[output] != 0; }

  /// Centres are summed in doubles and the rest in floats, in no promised order.
  void multiply(const LiveInputs& live, const DenseOutputs& outputs, Instructions with) const;
  /// Adds a multiple of one input's weights to `row`.
  void add_row(size_t input, float factor, float* row) const;

 private:
  struct alignas(64) Line {
    float weights[kPanel];
  };

  size_t inputs_;
  size_t stride_;
  std::vector<Line> lines_;  // by panel, then by input
  std::vector<uint8_t> has_lost_weights_;
};

/// The sum of the magnitudes in each column of `rows` rows, which have a DenseWeights::stride().
void sum_magnitudes(const float* matrix, size_t rows, size_t stride, float* sums);

}  // namespace feint
