// How closely an enclosure follows the units that change from off to on within a cell.
#pragma once

#include <cstdint>

namespace feint {

/// A rough enclosure adds no symbol or knot for such a unit, but widens its error. It costs a
/// fraction of a full one, and suffices where an action is far behind.
enum class Detail : uint8_t { kRough, kFull };

}  // namespace feint
