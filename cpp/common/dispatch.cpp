#include "common/dispatch.hpp"

#include <algorithm>
#include <atomic>
#include <stdexcept>

namespace treesketch {
namespace {

Level best_level() noexcept {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return Level::baseline;
  }
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi") &&
                      __builtin_cpu_supports("avx512vbmi2") &&
                      __builtin_cpu_supports("avx512vpopcntdq");
  return avx512 ? Level::avx512 : Level::avx2;
#else
  return Level::baseline;
#endif
}

std::atomic<Level> active = best_level();

}  // namespace

Level active_level() { return active.load(std::memory_order_relaxed); }

std::vector<std::string> supported_levels() {
  std::vector<std::string> names = {"baseline", "avx2", "avx512"};
  names.resize(static_cast<std::size_t>(best_level()) + 1);
  return names;
}

void use_level(const std::string& name) {
  const auto names = supported_levels();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    throw std::invalid_argument("TREESKETCH_SIMD is '" + name +
                                "', which is not a level that this processor runs. Unset it, or "
                                "choose among baseline, avx2 and avx512, up to " +
                                names.back() + ".");
  }
  active = static_cast<Level>(found - names.begin());
}

}  // namespace treesketch
