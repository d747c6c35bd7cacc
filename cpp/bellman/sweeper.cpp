#include "bellman/sweeper.hpp"

namespace feint {

Sweeper::Sweeper(const System& system, int) : system_(system) {}

void Sweeper::sweep(std::vector<double>& x, double factor) {
  const MdpView mdp = system_.mdp.view();
  const double sign = system_.maximise ? 1 : -1;
  for (uint32_t state = 0; state < system_.unknowns(); ++state) {
    double best = -kUnproved;
    for (int64_t choice : mdp.choices_of(state)) {
      double sum = system_.gain[choice];
      for (int64_t branch : mdp.branches_of(choice))
        sum += mdp.probability[branch] * x[mdp.target[branch]];
      best = std::max(best, sign * sum);
    }
    x[state] = sign * factor * best;
  }
}

}  // namespace feint
