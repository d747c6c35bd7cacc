// What bounds on a network have in common, however they enclose its scores.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "bounds/bounds.hpp"
#include "bounds/circuit.hpp"

namespace feint {

/// The scores on one cell, each within its error of its centre plus a part that varies by at most
/// its radius: an affine form, or the line through its knots. They do not depend on what is
/// enabled.
struct Enclosure {
  size_t symbols = 0;  // or knots
  std::vector<double> centre;
  std::vector<double> radius;
  std::vector<double> error;
  std::vector<double> generators;  // by score, then by symbol or knot
  std::vector<double> knots;       // where on the axis they lie, up to rounding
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

class EnclosedBounds : public Bounds {
 public:
  bool has_rough_bounds() const final { return true; }
  void enclose(const double* truth, const Cell& cell, Detail detail) final;
  std::span<const double> influence() const final { return on_cell_->influence; }
  std::span<const double> evaluate(const double* view) final;
  Lead lead(const Contest& contest) const final;

 protected:
  /// `cache` may be null.
  EnclosedBounds(const Circuit& circuit, const Ball& ball, Margin margin, EnclosureCache* cache)
      : circuit_(circuit), ball_(ball), margin_(margin), cache_(cache) {}

  virtual Enclosure on_cell(const double* truth, const Cell& cell, Detail detail) = 0;
  virtual Enclosure on_view(const double* view) = 0;

  bool shares_cells() const { return cache_ != nullptr; }
  bool always_loses(const Enclosure& scores, size_t action, size_t rival) const;
  bool can_be_seen_to_win(size_t action, size_t rival) const;
  /// By how much the rival must beat the action, besides the tolerance, to exclude it.
  double resolution(const Enclosure& scores, size_t action, size_t rival) const;

  const Circuit& circuit_;
  const Ball& ball_;
  Margin margin_;
  const Cell* cell_ = nullptr;
  std::shared_ptr<const Enclosure> on_cell_;

 private:
  std::string key_of(const double* truth, const Cell& cell, Detail detail) const;

  EnclosureCache* cache_;
  Enclosure on_view_;
};

}  // namespace feint
