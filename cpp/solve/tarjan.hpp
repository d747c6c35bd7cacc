// Strongly connected components (Tarjan, 1972), with one number for each state.
#pragma once

#include <algorithm>

#include "solve/mdp.hpp"
#include "support/atomics.hpp"

namespace feint::inline FEINT_INDICES {

inline constexpr Index kUnvisited = 0;
inline constexpr Index kFinished = kNoState;

/// One thread's depth-first search. Only `live` choices count, or all if that is empty. It has its
/// own stack, since paths can have millions of states.
///
/// `marks.of(state)` refers to a number that starts as kUnvisited, or as kFinished for a state to
/// leave out. `marks.prefetch(state)` is called as the search enters a state.
///
/// Several searches may share the marks. Each claims the states on its stack, and passes over
/// those that any has finished. One that meets another's state waits about as long as its own stack
/// took to build, and then gives that stack up. So of two that wait for each other, the one that
/// has got further goes on, and no component is found twice or in parts.
template <typename Marks>
class TarjanSearch {
 public:
  /// It also gives up once its stack has `most_states`.
  TarjanSearch(const MdpView& mdp, Mask live, Marks& marks, Monitor& monitor, Updater updater = {},
               size_t most_states = SIZE_MAX)
      : mdp_(mdp),
        live_(live),
        marks_(marks),
        monitor_(monitor),
        updater_(updater),
        most_states_(most_states) {}

  /// Calls `found` with the states of each component that `root` can reach, successors first, or
  /// returns false if it gave up. `found` may set the marks of its states to anything but
  /// kUnvisited. They then become kFinished.
  template <typename Found>
  bool from(Index root, const Found& found) {
    // Most roots lie on no cycle and have nothing left to wait for, and so need no stack.
    if (is_ready(root) && updater_.replace(marks_.of(root), kUnvisited, 1))
      return finish({&root, 1}, found), true;
    for (Index next = root; next != kNoState || !path_.empty();) {
      if (next == kNoState) {
        leave(found);
      } else if (!enter(next)) {
        return give_up(), false;
      }
      next = path_.empty() ? kNoState : next_to_enter(path_.back());
    }
    return true;
  }

  /// The number of states that it has given up.
  size_t wasted() const { return wasted_; }
  /// If its stack grew too large: a state from the middle. Otherwise kNoState.
  Index pivot() const { return pivot_; }

 private:
  // How often to look at another search's state: in any case, and for each state on the stack.
  static constexpr size_t kLeastLooks = 4096, kLooksPerState = 64;

  struct Frame {
    Index state;
    Index low;  // the least mark that it is known to reach
    int64_t choice;
    int64_t branch;
  };

  bool is_ready(Index state) {
    if (!live_.empty()) return false;
    const States targets = mdp_.successors_of(state);
    for (const Index to : targets)
      if (read_shared(marks_.of(to)) != kFinished) return false;
    monitor_.add(std::ssize(targets));
    return true;
  }

  // Returns true also if the state turns out to be finished.
  bool enter(Index state) {
    Index& mark = marks_.of(state);
    const auto own = static_cast<Index>(stack_.size() + 1);
    for (size_t looks = 0; !updater_.replace(mark, kUnvisited, own); ++looks) {
      if (read_shared(mark) == kFinished) return true;
      if (looks > kLeastLooks + kLooksPerState * stack_.size()) return false;
    }
    marks_.prefetch(state);
    stack_.push_back(state);
    const int64_t choice = mdp_.first_choice[state];
    path_.push_back({state, own, choice, mdp_.first_branch[choice]});
    if (stack_.size() < most_states_) return true;
    pivot_ = stack_[stack_.size() / 2];
    return false;
  }

  // The next successor that is neither finished nor on the stack.
  Index next_to_enter(Frame& top) {
    const int64_t last = mdp_.first_choice[top.state + 1];
    const Index* targets = mdp_.target.data();
    Index low = top.low;
    for (int64_t choice = top.choice, branch = top.branch; choice < last;) {
      const int64_t next = live_.empty() ? last : choice + 1, end = mdp_.first_branch[next];
      if (!live_.empty() && !live_[choice]) branch = end;
      for (; branch < end; ++branch) {
        const Index to = targets[branch], mark = read_shared(marks_.of(to));
        if (mark == kUnvisited || (updater_.is_shared && is_foreign(to, mark)))
          return top = {top.state, low, choice, branch}, to;
        low = std::min(low, mark);
      }
      choice = next;
    }
    monitor_.add(mdp_.first_branch[last] - mdp_.first_branch[mdp_.first_choice[top.state]]);
    top.low = low;
    return kNoState;
  }

  // A mark is a place on some stack, counted from 1, so it needs no room to say on whose.
  bool is_foreign(Index state, Index mark) const {
    return mark != kFinished && (mark > stack_.size() || stack_[mark - 1] != state);
  }

  void leave(const auto& found) {
    const Index state = path_.back().state, low = path_.back().low;
    path_.resize(path_.size() - 1);
    // Whoever reaches this state while it is on the stack reaches `low` too.
    if (stack_[low - 1] != state) {
      path_.back().low = std::min(path_.back().low, low);
      return;
    }
    finish(States(stack_).subspan(low - 1), found);
    stack_.resize(low - 1);
  }

  void finish(States members, const auto& found) {
    found(members);
    for (const Index member : members)
      if (Index& mark = marks_.of(member); read_shared(mark) != kFinished)
        write_shared(mark, kFinished);
  }

  void give_up() {
    for (const Index state : stack_) write_shared(marks_.of(state), kUnvisited);
    wasted_ += stack_.size();
    stack_.clear(), path_.clear();
  }

  const MdpView mdp_;
  const Mask live_;
  Marks& marks_;
  Monitor& monitor_;
  const Updater updater_;
  const size_t most_states_;
  Buffer<Frame> path_;
  Buffer<Index> stack_;
  size_t wasted_ = 0;
  Index pivot_ = kNoState;
};

/// Marks in an array of their own.
struct PlainMarks {
  std::span<Index> marks;

  Index& of(Index state) const { return marks[state]; }
  static void prefetch(Index /*state*/) {}
};

/// Calls `found` with the states of each component that `roots` can reach, successors first.
template <typename Found>
void for_each_component(const MdpView& mdp, States roots, Mask live, std::span<Index> marks,
                        const Found& found, Monitor& monitor) {
  const PlainMarks plain{marks};
  TarjanSearch search(mdp, live, plain, monitor);
  for (const Index root : roots) search.from(root, found);
}

}  // namespace feint::inline FEINT_INDICES
