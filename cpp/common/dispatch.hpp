// Run-time choice among the builds of a kernel.
//
// A header declares `template <Level> void f(...)`. A *_kernels.cpp file, compiled once per level,
// defines `template <> void f<simd::kLevel>(...)`. Callers write `TREESKETCH_KERNEL(f)(...)`.
#pragma once

#include <string>
#include <vector>

namespace treesketch {

enum class Level { baseline, avx2, avx512 };

Level active_level();

// The levels that this processor runs, slowest first.
std::vector<std::string> supported_levels();
void use_level(const std::string& name);

template <class Kernel>
Kernel choose_kernel(Kernel baseline, Kernel avx2, Kernel avx512) {
  const Kernel builds[] = {baseline, avx2, avx512};
  return builds[static_cast<int>(active_level())];
}

}  // namespace treesketch

// NOLINTBEGIN(bugprone-macro-parentheses): a template's name takes none.
#ifdef __x86_64__
#define TREESKETCH_KERNEL(name) \
  choose_kernel(&name<Level::baseline>, &name<Level::avx2>, &name<Level::avx512>)
#else
#define TREESKETCH_KERNEL(name) (&name<Level::baseline>)
#endif
// NOLINTEND(bugprone-macro-parentheses)
