#include "loop/memory_table.hpp"

#include <doctest/doctest.h>

namespace feint {

TEST_CASE("a memory is replaced by the first row that fits, or else by the default") {
  const std::vector<uint32_t> read{0, 2};
  const std::vector<int64_t> rows{1, 4, 2, /**/ 1, 4, 3, /**/ 9, 4, 0};
  const MemoryTable table({{0, 3}, {0, 7}, {-1, 5}}, read, 2, rows, -1);
  const auto entered = [&](std::vector<int64_t> state) {
    uint64_t key = 0, scratch = 0;
    table.packing().pack(state.data(), &key);
    table.apply(&key, &scratch);
    table.packing().unpack(&key, state.data());
    return state;
  };
  CHECK(entered({1, 6, 4}) == std::vector<int64_t>{1, 6, 2});
  CHECK(entered({2, 6, 4}) == std::vector<int64_t>{2, 6, -1});

  std::vector<uint64_t> keys(2), scratch(1);
  table.packing().pack(std::vector<int64_t>{2, 6, 4}.data(), keys.data());
  table.packing().pack(std::vector<int64_t>{1, 6, 4}.data(), &keys[1]);
  table.apply_to_all(keys, scratch.data());
  CHECK(table.packing().field(2).read(keys.data()) == -1);
  CHECK(table.packing().field(2).read(&keys[1]) == 2);
}

}  // namespace feint
