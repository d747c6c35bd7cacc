// Growing an array that may come to fill the memory.
#pragma once

#include <algorithm>
#include <cstddef>

#include "support/buffer.hpp"

namespace feint {

/// Resizes a buffer, but skips the capacities at which glibc's realloc would copy it on one thread.
/// From 32 MB on, it moves pages instead. Capacity that is never written takes no memory.
template <typename T>
void resize_large(Buffer<T>& buffer, size_t size) {
  constexpr size_t kCheapToCopy = (size_t{1} << 17) / sizeof(T);
  constexpr size_t kNeverCopied = (size_t{1} << 25) / sizeof(T);
  if (size > kCheapToCopy) buffer.resize(std::max(size, kNeverCopied));
  buffer.resize(size);
}

}  // namespace feint
