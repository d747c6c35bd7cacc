// Builds the rows of an MDP on many threads.
#pragma once

#include "solve/team.hpp"

namespace feint::inline FEINT_INDICES {

/// Calls `add(rows, begin, end)` to append the states 0..count-1 to `whole`. Threads add theirs to
/// pieces of their own, a few at a time so that those stay in the cache, and then copy them over.
/// `Rows` has the `clear`, `make_room_for` and `write` of an OwnedMdp.
template <typename Rows, typename Add>
void build_in_pieces(Rows& whole, size_t count, const Team& team, const Add& add) {
  constexpr size_t kPiecesPerThread = 4, kStepsPerState = 8;
  const size_t grain = team.grain(), blocks = (count + grain - 1) / grain;
  const auto steps = static_cast<int64_t>(kStepsPerState * std::min(count, grain));
  const auto add_block = [&](Rows& rows, size_t block) {
    add(rows, block * grain, std::min(count, (block + 1) * grain));
  };
  if (team.threads() == 1 || blocks < kPiecesPerThread) {
    for (size_t block = 0; block < blocks; ++block)
      add_block(whole, block), team.monitor().add(steps);
    return;
  }
  struct alignas(128) Piece {
    Rows rows;
    OwnedMdp::Place place{};
  };
  std::vector<Piece> pieces(std::min(blocks, kPiecesPerThread * team.threads()));
  for (size_t first = 0; first < blocks; first += pieces.size()) {
    const size_t used = std::min(pieces.size(), blocks - first);
    team.for_each(used, steps, [&](size_t at, size_t /*thread*/) {
      pieces[at].rows.clear();
      add_block(pieces[at].rows, first + at);
    });
    for (Piece& piece : std::span(pieces).first(used))
      piece.place = whole.make_room_for(piece.rows);
    team.for_each(used, 0, [&](size_t at, size_t /*thread*/) {
      whole.write(pieces[at].rows, pieces[at].place);
    });
  }
}

}  // namespace feint::inline FEINT_INDICES
