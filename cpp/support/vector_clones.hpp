// Compiles a function for AVX2 too. The loader picks the version that the processor can run.
#pragma once

#include <cstdlib>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define FEINT_VECTOR_CLONES __attribute__((target_clones("avx2", "default")))
#else
#define FEINT_VECTOR_CLONES
#endif
