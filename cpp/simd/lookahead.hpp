#pragma once

#include "common/index.hpp"

namespace treesketch {

// Memory that the next stage will read. A stage that is busy multiplying fetches it a cache line at
// a time, so that the next one, which has little arithmetic to hide behind, does not wait.
class Lookahead {
 public:
  TREESKETCH_INLINE Lookahead() = default;

  template <class T>
  TREESKETCH_INLINE void add(const T* first, const T* last) {
    next_[count_] = reinterpret_cast<const char*>(first);
    end_[count_++] = reinterpret_cast<const char*>(last);
  }

  // Where the next `lines` cache lines start, or `idle` once all is fetched.
  TREESKETCH_INLINE const char* take(Index lines, const void* idle) {
    if (current_ == count_) return static_cast<const char*>(idle);
    const char* start = next_[current_];
    if (end_[current_] - start <= lines * kLine) {
      ++current_;
    } else {
      next_[current_] += lines * kLine;
    }
    return start;
  }
  TREESKETCH_INLINE static void fetch(const char* start, Index line) {
    __builtin_prefetch(start + line * kLine, 0, 2);
  }

 private:
  static constexpr Index kLine = 64;
  static constexpr int kMostRanges = 6;

  const char* next_[kMostRanges];
  const char* end_[kMostRanges];
  int count_ = 0, current_ = 0;
};

// In the place of a Lookahead, where there is nothing to fetch.
struct NoLookahead {
  TREESKETCH_INLINE static const char* take(Index, const void*) { return nullptr; }
  TREESKETCH_INLINE static void fetch(const char*, Index) {}
};

}  // namespace treesketch
