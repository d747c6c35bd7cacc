#include "support/sharded_store.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <numeric>
#include <utility>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "support/large_buffer.hpp"
#include "support/thread_pool.hpp"

namespace feint {
namespace {

constexpr size_t kMaxShards = 64;
constexpr size_t kFewestKeysToShare = 256;
[[maybe_unused]] constexpr size_t kKeysWorthATrim = size_t{1} << 22;
constexpr size_t kKeysAhead = 16;
constexpr size_t kWordsOfAHugePage = (size_t{1} << 21) / sizeof(uint64_t);

void copy_key(const uint64_t* key, size_t words, uint64_t* copy) {
  copy[0] = key[0];  // Most keys have one word, and a call of memcpy would cost more.
  for (size_t word = 1; word < words; ++word) copy[word] = key[word];
}

/// Grows the keys to `needed` words. Now and then the threads each touch a huge page ahead, as all
/// would otherwise wait for the one that has to clear it.
void extend_ahead(Buffer<uint64_t>& keys, size_t needed, ThreadPool& pool) {
  const size_t pages =
      std::bit_floor(std::clamp<size_t>(needed / kWordsOfAHugePage, 1, pool.threads()));
  const size_t stride = pages * kWordsOfAHugePage, end = (needed / stride + 1) * stride;
  const bool touches = keys.size() / stride != needed / stride;
  resize_large(keys, touches ? end : needed);
  if (touches) {
    pool.run(pages, [&](size_t page, size_t) { keys[end - 1 - page * kWordsOfAHugePage] = 0; });
  }
  keys.resize(needed);
}

}  // namespace

ShardedStore::ShardedStore(size_t words, size_t threads, size_t most_compact)
    : words_(words), most_compact_(most_compact) {
  shards_.emplace_back(words, most_compact);
  divide_among(threads);
}

void ShardedStore::divide_among(size_t threads) {
  const size_t shards = threads == 1 ? 1 : std::min(std::bit_ceil(2 * threads), kMaxShards);
  if (shards <= shards_.size()) return;
  const Buffer<uint64_t> keys = release();
  while (shards_.size() < shards) shards_.emplace_back(words_, most_compact_);
  for (size_t at = 0; at < keys.size(); at += words_) insert(&keys[at]);
}

void ShardedStore::reserve(size_t size, ThreadPool& pool) {
  if (size <= reserved_) return;
  // The shards grow together, before any is full. Else each in turn would keep the others waiting.
  const size_t share = size / shards_.size() * 17 / 16;
  pool.run(shards_.size(), [&](size_t shard, size_t) { shards_[shard].store.reserve(share); });
  reserved_ = KeyStore::capacity_for(share) * 16 / 17 * shards_.size();
#ifdef __GLIBC__
  // The heap would keep the blocks that the shards have outgrown.
  if (size > kKeysWorthATrim) malloc_trim(0);
#endif
}

size_t ShardedStore::insert(const uint64_t* key, uint64_t hash) {
  Shard& shard = shards_[shard_of(hash)];
  const size_t own = shard.store.insert(key, hash);
  if (is_whole()) return own;
  if (own == shard.numbers.size()) {
    shard.numbers.push_back(size());
    copy_key(key, words_, keys_.extend(words_));
  }
  return shard.numbers[own];
}

void ShardedStore::insert_in_turn(Batch& batch) {
  const size_t count = batch.size();
  const uint64_t* hashes = batch.hashes.data();
  batch.is_sorted_ = false;
  batch.numbers_.resize(count);
  for (size_t ahead = 0; ahead < count + kKeysAhead; ++ahead) {
    if (ahead < count) shards_[shard_of(hashes[ahead])].store.prefetch(hashes[ahead]);
    if (ahead < kKeysAhead) continue;
    const size_t index = ahead - kKeysAhead;
    const uint64_t* key = &batch.keys[index * words_];
    batch.numbers_[index] =
        is_whole() ? shards_[0].store.insert(key, hashes[index]) : insert(key, hashes[index]);
  }
}

void ShardedStore::sort_into_letters(Batch& batch) const {
  if (is_whole()) return;
  const size_t count = batch.size(), words = words_, last_shard = shards_.size() - 1;
  std::array<uint32_t, kMaxShards> next{};
  for (const uint64_t hash : batch.hashes) ++next[shard_of(hash)];
  batch.letter_at_.assign(shards_.size() + 1, 0);
  std::partial_sum(next.begin(), next.begin() + last_shard + 1, &batch.letter_at_[1]);
  std::copy_n(batch.letter_at_.begin(), shards_.size(), next.begin());
  batch.place_.resize(count);
  batch.letters_.resize(count * (words + 1));
  batch.in_shard_.resize(count);
  batch.is_new_.resize(count);
  batch.numbers_.resize(count);
  for (size_t index = 0; index < count; ++index) {
    const uint64_t hash = batch.hashes[index];
    const uint32_t place = batch.place_[index] = next[shard_of(hash)]++;
    uint64_t* entry = &batch.letters_[place * (words + 1)];
    entry[0] = hash;
    copy_key(&batch.keys[index * words], words, entry + 1);
  }
  batch.is_sorted_ = true;
  batch.new_keys_ = 0;
}

void ShardedStore::insert(std::span<Batch* const> batches, ThreadPool& pool) {
  size_t keys = 0;
  for (const Batch* batch : batches) keys += batch->size();
  if (is_whole() || batches.size() == 1 || keys < kFewestKeysToShare) {
    for (Batch* batch : batches) insert_in_turn(*batch);
    return;
  }
  reserve(size() + keys, pool);
  pool.run(shards_.size(), [&](size_t shard, size_t) { mark_new_keys(shard, batches); });
  size_t total = size();
  for (Batch* batch : batches)
    batch->first_number_ = std::exchange(total, total + batch->new_keys_);
  extend_ahead(keys_, total * words_, pool);
  pool.run(batches.size(), [&](size_t index, size_t) { number_new_keys(*batches[index]); });
  pool.run(shards_.size(), [&](size_t shard, size_t) {
    shards_[shard].numbers.admit(total);
    shards_[shard].numbers.visit([&](auto& numbers) { fill_in_numbers(shard, numbers, batches); });
  });
}

void ShardedStore::mark_new_keys(size_t shard, std::span<Batch* const> batches) {
  LargeKeyStore& store = shards_[shard].store;
  const size_t stride = words_ + 1;
  for (size_t index = 0; index < batches.size(); ++index) {
    Batch& batch = *batches[index];
    const uint64_t* letters = batch.letters_.data();
    const size_t end = batch.letter_at_[shard + 1], before = store.size();
    if (index + 1 < batches.size()) {
      const Batch& next = *batches[index + 1];
      const size_t first = next.letter_at_[shard];
      const size_t last = std::min<size_t>(first + kKeysAhead, next.letter_at_[shard + 1]);
      for (size_t place = first; place < last; ++place)
        store.prefetch(next.letters_[place * stride]);
    }
    for (size_t place = batch.letter_at_[shard]; place < end; ++place) {
      if (place + kKeysAhead < end) store.prefetch(letters[(place + kKeysAhead) * stride]);
      const size_t known = store.size();
      const size_t own = store.insert(letters + place * stride + 1, letters[place * stride]);
      batch.in_shard_[place] = own;
      batch.is_new_[place] = own == known ? 1 : 0;
    }
    std::atomic_ref(batch.new_keys_).fetch_add(store.size() - before, std::memory_order_relaxed);
  }
}

void ShardedStore::number_new_keys(Batch& batch) {
  const size_t words = words_;
  size_t number = batch.first_number_;
  // An old key is written too, and then overwritten, which is quicker than a branch.
  for (size_t index = 0, end = number + batch.new_keys_; number < end; ++index) {
    const uint32_t place = batch.place_[index];
    batch.numbers_[place] = number;
    copy_key(&batch.keys[index * words], words, &keys_[number * words]);
    number += batch.is_new_[place];
  }
}

template <typename Number>
void ShardedStore::fill_in_numbers(size_t shard, Buffer<Number>& numbers,
                                   std::span<Batch* const> batches) {
  size_t known = numbers.size();
  const size_t total = shards_[shard].store.size();
  numbers.resize(total + 1);
  for (Batch* batch : batches) {
    const size_t begin = batch->letter_at_[shard], end = batch->letter_at_[shard + 1];
    for (size_t place = begin; place < end; ++place) {
      numbers[known] = static_cast<Number>(batch->numbers_[place]);
      known += batch->is_new_[place];
    }
    for (size_t place = begin; place < end; ++place) {
      batch->numbers_[place] = numbers[batch->in_shard_[place]];
    }
  }
  numbers.resize(total);
}

void ShardedStore::truncate(size_t size, ThreadPool& pool) {
  reserved_ = 0;
  if (is_whole()) return shards_[0].store.truncate(size);
  keys_.truncate(size * words_);
  pool.run(shards_.size(), [&](size_t index, size_t) {
    auto& [store, numbers] = shards_[index];
    numbers.truncate(numbers.visit([&](const auto& entries) {
      return static_cast<size_t>(std::ranges::lower_bound(entries, size) - entries.begin());
    }));
    store.truncate(numbers.size());
  });
}

Buffer<uint64_t> ShardedStore::release() {
  reserved_ = 0;
  if (is_whole()) return shards_[0].store.release();
  for (Shard& shard : shards_) shard = Shard(words_, most_compact_);
  return std::exchange(keys_, {});
}

}  // namespace feint
