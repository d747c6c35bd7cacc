#include "loop/memory_table.hpp"

#include <algorithm>
#include <utility>

#include "support/errors.hpp"

namespace feint {

MemoryTable::MemoryTable(std::vector<Range> ranges, std::span<const uint32_t> read,
                         uint32_t written, std::span<const int64_t> rows, int64_t otherwise)
    : ranges_(std::move(ranges)),
      packing_(ranges_),
      read_bits_(packing_.words()),
      written_(written),
      rows_(packing_.words()) {
  const auto exists = [&](uint32_t variable) { return variable < ranges_.size(); };
  require(exists(written) && std::ranges::all_of(read, exists), "no such variable");
  require(rows.size() % (read.size() + 1) == 0, "a row needs a value for each variable");
  for (const uint32_t variable : read) {
    const Field& field = packing_.field(variable);
    read_bits_[field.word] |= field.mask << field.shift;
  }
  std::vector<uint64_t> key(packing_.words());
  for (size_t at = 0; at < rows.size(); at += read.size() + 1) {
    std::ranges::fill(key, 0);
    size_t column = 0;
    for (; column < read.size() && ranges_[read[column]].contains(rows[at + column]); ++column) {
      packing_.field(read[column]).write(rows[at + column], key.data());
    }
    if (column == read.size() && rows_.insert(key.data()) == values_.size()) {
      values_.push_back(rows[at + column]);
    }
  }
  values_.push_back(otherwise);
  require(std::ranges::all_of(values_, [&](int64_t x) { return ranges_[written].contains(x); }),
          "a memory must lie in its range");
}

void MemoryTable::keep_read_bits(const uint64_t* key, uint64_t* kept) const {
  for (size_t word = 0; word < read_bits_.size(); ++word) kept[word] = key[word] & read_bits_[word];
}

void MemoryTable::apply(uint64_t* key, uint64_t* scratch) const {
  keep_read_bits(key, scratch);
  packing_.field(written_).write(values_[rows_.find(scratch)], key);
}

void MemoryTable::apply_to_all(std::span<uint64_t> keys, uint64_t* scratch) const {
  const size_t words = packing_.words();
  for (size_t at = 0; at < keys.size(); at += words) {
    keep_read_bits(&keys[at], scratch);
    rows_.prefetch(rows_.hash(scratch));
  }
  for (size_t at = 0; at < keys.size(); at += words) apply(&keys[at], scratch);
}

}  // namespace feint
