// Chooses among vector instructions at run time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feint {

enum class Instructions : uint8_t { kPortable, kAvx2, kAvx512 };

/// The widest that this processor has.
inline Instructions best_instructions() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return Instructions::kAvx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Instructions::kAvx2;
#endif
  return Instructions::kPortable;
}

template <typename T, size_t kLanes>
struct Lanes {
  // The alignment lets a vector be read from any float.
  using Vector [[gnu::vector_size(kLanes * sizeof(T)), gnu::aligned(4), gnu::may_alias]] = T;
};

#ifdef __x86_64__
template <typename Kernel, typename... Arguments>
[[gnu::target("avx512f")]] void run_avx512(const Arguments&... arguments) {
  Kernel::template run<16>(arguments...);
}

template <typename Kernel, typename... Arguments>
[[gnu::target("avx2,fma")]] void run_avx2(const Arguments&... arguments) {
  Kernel::template run<8>(arguments...);
}
#endif

/// Calls `Kernel::run<floats in a vector>`, which must be always inlined, and compiled for `with`.
template <typename Kernel, typename... Arguments>
void run_kernel([[maybe_unused]] Instructions with, const Arguments&... arguments) {
#ifdef __x86_64__
  if (with == Instructions::kAvx512) return run_avx512<Kernel>(arguments...);
  if (with == Instructions::kAvx2) return run_avx2<Kernel>(arguments...);
#endif
  Kernel::template run<4>(arguments...);
}

}  // namespace feint
