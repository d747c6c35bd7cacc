// Bounds on the scores of a network, from its zonotope.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "bounds/bounds.hpp"
#include "bounds/zonotope.hpp"

namespace feint {

/// The affine forms of the scores on one cell. They do not depend on what is enabled.
struct Enclosure {
  size_t symbols = 0;
  std::vector<double> centre;
  std::vector<double> radius;
  std::vector<double> error;
  std::vector<double> generators;  // by score, then by symbol
  std::vector<double> influence;   // by axis
};

/// The enclosures of cells that the balls of several states have in common. For all threads.
class EnclosureCache {
 public:
  explicit EnclosureCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  std::shared_ptr<const Enclosure> find(const std::string& key);
  void store(std::string key, std::shared_ptr<const Enclosure> enclosure);

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Enclosure>> known_;
  size_t bytes_ = 0;
  size_t max_bytes_;
};

class NetworkBounds : public Bounds {
 public:
  /// `cache` may be null.
  NetworkBounds(const Circuit& circuit, const Ball& ball, Margin margin, EnclosureCache* cache,
                Instructions instructions);

  void enclose(const double* truth, const Cell& cell) override;
  Prospect prospect(const Contest& contest) override;
  std::span<const double> influence() const override { return on_cell_->influence; }
  std::span<const double> evaluate(const double* view) override;
  Lead lead(const Contest& contest) const override;

 private:
  Enclosure read_scores() const;
  std::string key_of(const double* truth, const Cell& cell) const;
  bool always_loses(const Enclosure& scores, size_t action, size_t rival) const;
  bool can_be_seen_to_win(size_t action, size_t rival) const;
  double resolution(const Enclosure& scores, size_t action, size_t rival) const;
  /// The greatest value on the cell of a mix of the action's leads, with the margins that it must
  /// clear. Leaves the symbols at which it is taken in `symbols_`, and the view in `view_`.
  double greatest_lead(size_t action, std::span<const size_t> rivals, const double* shares);
  double lead_at_symbols(size_t action, size_t rival, size_t symbols) const;
  void mix_rivals(size_t action, std::span<const size_t> rivals, Prospect& prospect);

  const Circuit& circuit_;
  const Ball& ball_;
  Margin margin_;
  EnclosureCache* cache_;
  Zonotope zonotope_;
  const Cell* cell_ = nullptr;
  std::shared_ptr<const Enclosure> on_cell_;
  Enclosure on_view_;
  std::vector<double> mixed_;
  std::vector<double> symbols_;
  std::vector<double> view_;
};

}  // namespace feint
