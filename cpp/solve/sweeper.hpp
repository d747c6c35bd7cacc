// Gauss–Seidel sweeps over a system, laid out for speed. No proof rests on them.
//
// A plain sweep waits for each state before the next, and mispredicts the end of every row. So
// states are sorted into levels that depend only on earlier ones (Saad, "Iterative methods for
// sparse linear systems", 2003), and within a level into slices of like shape, which are padded and
// computed side by side (the sliced ELLPACK format of Monakov et al., 2010). A level overwrites its
// values, so those that it reads itself are set aside first.
#pragma once

#include <array>

#include "solve/system.hpp"
#include "solve/team.hpp"
#include "support/buffer.hpp"

namespace feint::inline FEINT_INDICES {

class Sweeper {
 public:
  static constexpr Index kLanes = 4;
  using Weights = std::array<double, kLanes>;

  /// `gain` stands in for the system's own, and may have any sign.
  Sweeper(const System& system, std::span<const double> gain, const Team& team);

  /// Sets each unknown to `factor` times the value of its best choice, so many times over. The
  /// result is the same for any number of threads, and on any processor.
  void sweep(std::span<double> x, double factor, int times, WorkQuota& quota);

 private:
  // Where the states of one level read the values of others.
  struct Sources {
    Index of(Index state) const;

    States position;
    Index level_begin;
    Index level_end;
    // The position of a 0. The values that are set aside follow it.
    Index nowhere;
    // By position. Threads share it.
    std::span<uint8_t> is_set_aside;
  };
  // The slices that one thread has laid out.
  struct alignas(64) Layout {
    void add_slice(const MdpView& mdp, std::span<const double> gain, States states,
                   const Sources& sources);
    Index index_of(const Weights& lanes);

    // For each choice of a slice: its width and its gains, and then for each term its weights and
    // a target for each lane. Sweeps are bound by memory and few probabilities are distinct, so
    // gains and weights are indices into `weights`, where those met lately are not repeated.
    Buffer<Index> code;
    Buffer<Weights> weights;
    std::vector<Index> recent;
    std::vector<std::pair<Weights, std::array<Index, kLanes>>> terms;
  };
  // Slices of one level that one thread computes.
  struct Batch {
    Index first_slice;
    Index slices;
    size_t level;
    size_t layout;
  };

  std::span<size_t> words_of(size_t batch);
  // The first position of a level, and the one after its last.
  std::pair<Index, Index> positions_of(size_t level) const;

  bool maximise_;
  Team team_;
  // By unknown: its lane among those of all slices.
  Buffer<Index> position_;
  std::vector<Layout> layouts_;
  std::vector<Batch> batches_;
  // By level that has any, into the batches.
  std::vector<size_t> first_batch_{0};
  // By slice into its layout's code, with one more entry after each batch.
  std::vector<size_t> first_word_;
  double words_ = 0;
  // In ascending order: the positions that their own level reads.
  Buffer<Index> set_aside_;
  Index nowhere_ = 0;
  // By position, and then as in Sources.
  Buffer<double> value_;
};

}  // namespace feint::inline FEINT_INDICES
