#include "common/buffer.hpp"

#include <sys/mman.h>

#include <cstring>
#include <new>

namespace treesketch {
namespace {

constexpr std::size_t kMappedFrom = std::size_t{1} << 22;
constexpr std::align_val_t kCacheLine{64};

}  // namespace

void* allocate_zeroed(std::size_t bytes) {
  if (bytes < kMappedFrom) return std::memset(::operator new(bytes, kCacheLine), 0, bytes);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  // Faulting small pages in would cost more than the pass that fills them.
  madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

void release(void* memory, std::size_t bytes) noexcept {
  if (bytes < kMappedFrom) {
    ::operator delete(memory, kCacheLine);
  } else {
    munmap(memory, bytes);
  }
}

}  // namespace treesketch
