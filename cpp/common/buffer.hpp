#pragma once

#include "common/index.hpp"

namespace treesketch {

void* allocate_zeroed(std::size_t bytes);
void release(void* memory, std::size_t bytes) noexcept;

// A zeroed array on a cache-line boundary, safe to use in kernels. A large one takes memory only
// where it is written.
template <class T>
class Buffer {
 public:
  TREESKETCH_INLINE Buffer() = default;
  TREESKETCH_INLINE explicit Buffer(Index size)
      : data_(static_cast<T*>(allocate_zeroed(size * sizeof(T)))), size_(size) {}
  TREESKETCH_INLINE Buffer(Buffer&& other) noexcept : data_(other.data_), size_(other.size_) {
    other.data_ = nullptr;
    other.size_ = 0;
  }
  TREESKETCH_INLINE Buffer& operator=(Buffer&& other) noexcept {
    if (this != &other) {
      release(data_, size_ * sizeof(T));
      data_ = other.data_;
      size_ = other.size_;
      other.data_ = nullptr;
      other.size_ = 0;
    }
    return *this;
  }
  TREESKETCH_INLINE ~Buffer() { release(data_, size_ * sizeof(T)); }

  TREESKETCH_INLINE T* data() const { return data_; }
  TREESKETCH_INLINE Index size() const { return size_; }
  TREESKETCH_INLINE T& operator[](Index i) const { return data_[i]; }

  // For scratch space: room for `size` entries, whose values are then unspecified.
  TREESKETCH_INLINE T* reserve(Index size) {
    if (size > size_) *this = Buffer(size);
    return data_;
  }

 private:
  T* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace treesketch
