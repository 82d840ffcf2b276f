// Compiles a function once for each of some kinds of CPU, and lets the loader choose. Contraction is off, so all give
// the same bits. The choice is made before a sanitizer is ready for it, so such a build has one copy.
#pragma once

#include <cstdint>  // For __GLIBC__.

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(ASSAY_ONE_SIMD_TARGET)
#define ASSAY_CLONES(...) [[gnu::target_clones(__VA_ARGS__, "default")]]
#else
#define ASSAY_CLONES(...)
#endif

// `std::fma` is an instruction where the CPU has one, and a library call elsewhere.
#define ASSAY_HARDWARE_FMA ASSAY_CLONES("fma")

// For plain loops that the compiler vectorises.
#define ASSAY_WIDE_VECTORS ASSAY_CLONES("arch=x86-64-v4", "avx2")
