#include "common/parallel.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <limits>
#include <vector>

#include "common/buffer.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace treesketch {
namespace {

constexpr double kSmallWork = 2e5;
constexpr double kWorkPerGrab = 2e4;

std::atomic<int> cap = std::numeric_limits<int>::max();
thread_local int requested = 0;
thread_local bool is_helper_thread = false;
void (*interrupt_check)() = nullptr;

// GNU OpenMP's pool does not survive a fork, and a child that used it would hang.
std::atomic<bool> forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

int threads_for(Index count, double work) {
  return work < kSmallWork ? 1 : static_cast<int>(std::clamp<Index>(count, 1, thread_count()));
}

void run_team([[maybe_unused]] int threads, const std::function<void(int)>& member) {
#ifdef _OPENMP
  if (threads > 1) {
#pragma omp parallel num_threads(threads)
    {
      is_helper_thread = omp_get_thread_num() > 0;
      member(omp_get_thread_num());
    }
    return;
  }
#endif
  member(0);
}

}  // namespace

int thread_count() {
#ifdef _OPENMP
  if (forked || omp_in_parallel()) return 1;
  return requested > 0 ? requested : std::min(omp_get_max_threads(), cap.load());
#else
  return 1;
#endif
}

int request_threads(int threads) {
  const int previous = requested;
  requested = threads;
  return previous;
}

void cap_threads(int threads) { cap = threads; }

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next_check;
  if (is_helper_thread || interrupt_check == nullptr || Clock::now() < next_check) return;
  next_check = Clock::now() + std::chrono::milliseconds(100);
  interrupt_check();
}

void parallel_for(Index count, double work, const std::function<void(Index, int)>& task) {
  const double tasks_per_grab = kWorkPerGrab * count / std::max(work, kWorkPerGrab);
  const Index grab = greater(1, static_cast<Index>(tasks_per_grab));
  std::atomic<Index> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  run_team(threads_for(count, work), [&](int worker) {
    try {
      for (Index first = 0; !failed && (first = next.fetch_add(grab)) < count;) {
        for (Index i = first; i < lesser(first + grab, count); ++i) task(i, worker);
        poll_interrupt();
      }
    } catch (...) {  // An exception must not leave a parallel region.
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

void parallel_sum(Index count, double work, double* total, Index size,
                  const std::function<void(Index, int, double*)>& task) {
  std::vector<Buffer<double>> partials(threads_for(count, work));
  const auto wave = static_cast<Index>(partials.size());
  for (Index first = 0; first < count; first += wave) {
    const Index tasks = lesser(wave, count - first);
    parallel_for(tasks, work, [&](Index i, int worker) {
      double* partial = partials[i].reserve(size);
      std::fill_n(partial, size, 0.0);
      task(first + i, worker, partial);
    });
    for (Index i = 0; i < tasks; ++i) {
      for (Index j = 0; j < size; ++j) total[j] += partials[i][j];
    }
  }
}

}  // namespace treesketch
