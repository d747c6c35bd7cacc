#include "support/sharded_store.hpp"

#include <doctest/doctest.h>

#include <array>
#include <ranges>

#include "support/thread_pool.hpp"

namespace feint {

TEST_CASE("shards number keys as one store does, also once divided, truncated or widened") {
  size_t most_compact = kMostCompact;
  SUBCASE("compact") {}
  SUBCASE("the numbers widen") { most_compact = 1500; }
  SUBCASE("the tables widen too") { most_compact = 50; }
  ThreadPool pool(4, std::chrono::microseconds(10));
  ShardedStore sharded(2, 1, most_compact);
  KeyStore whole(2);
  Random random;
  std::array<ShardedStore::Batch, 5> batches;
  size_t wrong = 0;
  for (size_t round = 0; round < 30; ++round) {
    sharded.divide_among(1 + round * round / 20);
    std::vector<ShardedStore::Batch*> sent;
    for (ShardedStore::Batch& batch : batches) {
      batch.keys.clear();
      batch.hashes.clear();
      for (uint64_t left = random.below(3) * random.below(400); left > 0; --left) {
        const std::array key{random.below(3), random.below(100 + 200 * round)};
        batch.keys.append(key);
        batch.hashes.push_back(whole.hash(key.data()));
      }
      sharded.sort_into_letters(batch);
      sent.push_back(&batch);
    }
    sharded.insert(sent, pool);
    for (const ShardedStore::Batch& batch : batches) {
      for (size_t index = 0; index < batch.size(); ++index) {
        wrong += batch.number(index) != whole.insert(&batch.keys[2 * index]) ? 1 : 0;
      }
    }
    if (round % 7 != 3) continue;
    whole.truncate(whole.size() / 2);
    sharded.truncate(whole.size(), pool);
  }
  CHECK(wrong == 0);
  CHECK(whole.size() > 2000);
  CHECK(std::ranges::equal(sharded.release(), whole.release()));
}

TEST_CASE("touching pages ahead changes no key") {
  constexpr size_t kWords = 64, kKeysABatch = 700;
  ThreadPool pool(4, std::chrono::microseconds(10));
  ShardedStore store(kWords, pool.threads());
  std::array<ShardedStore::Batch, 2> batches;
  uint64_t next = 1;
  while (store.size() * kWords * sizeof(uint64_t) < size_t{9} << 20) {
    for (ShardedStore::Batch& batch : batches) {
      batch.keys.clear();
      batch.hashes.clear();
      for (size_t key = 0; key < kKeysABatch; ++key) {
        for (size_t word = 0; word < kWords; ++word) batch.keys.push_back(next++);
        batch.hashes.push_back(KeyStore::hash(&batch.keys[key * kWords], kWords));
      }
      store.sort_into_letters(batch);
    }
    store.insert(std::array{&batches[0], &batches[1]}, pool);
  }
  CHECK(std::ranges::equal(store.release(), std::views::iota(uint64_t{1}, next)));
}

}  // namespace feint
