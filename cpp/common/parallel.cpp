#include "common/parallel.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <fstream>
#include <limits>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "common/buffer.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace treesketch {
namespace {

using Clock = std::chrono::steady_clock;

// In operations. Less work than this does not repay waking a thread, or taking the next tasks.
constexpr double kSmallWork = 2e5;
constexpr double kWorkPerGrab = 2e4;
constexpr Index kSummedTogether = 1 << 13;

// Whether this process is a fork that has not called exec since. Only Linux tells; elsewhere OpenMP
// is LLVM's, which survives a fork.
bool started_as_fork() {
  constexpr unsigned long kForkedWithoutExec = 0x40;
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status);
  // The flags are the seventh field after the command's name, which is in parentheses.
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  for (int skipped = 0; skipped < 6; ++skipped) fields >> status;
  unsigned long flags = 0;
  fields >> flags;
  return (flags & kForkedWithoutExec) != 0;
}

std::atomic<int> cap = std::numeric_limits<int>::max();
thread_local int requested = 0;
void (*interrupt_check)() = nullptr;

// A forked child inherits GNU OpenMP's pool without its threads, and would wait for them forever.
// Any library in the parent may have started that pool.
std::atomic<bool> forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  forked = true;
  cap = 1;  // Forked workers are usually one for each core.
});

[[maybe_unused]] bool openmp_is_safe() {
  static const bool imported_in_fork = started_as_fork();
  return !forked && !imported_in_fork;
}

// The threads that share one loop. Worker 0 is the one that started it.
class Team {
 public:
  // Runs member(worker) on each thread, and throws the first exception that any of them threw.
  void run(int threads, const std::function<void(int)>& member) {
#ifdef _OPENMP
    if (openmp_is_safe()) {
#pragma omp parallel num_threads(threads)
      serve(omp_get_thread_num(), omp_get_num_threads(), member);
    } else {
      run_on_new_threads(threads, member);
    }
#else
    run_on_new_threads(threads, member);
#endif
    if (failure_) std::rethrow_exception(failure_);
  }

  // The calling thread's place, while it is in a team.
  static inline thread_local const Team* current = nullptr;
  static inline thread_local bool is_helper = false;

  // Unwinds the other members once one has failed.
  struct Stopped : std::exception {};
  bool has_failed() const { return failed_.load(std::memory_order_relaxed); }

 private:
  void run_on_new_threads(int threads, const std::function<void(int)>& member) {
    std::vector<std::thread> helpers;
    guarded([&] {
      for (int worker = 1; worker < threads; ++worker) {
        helpers.emplace_back([&, worker] { serve(worker, threads, member); });
      }
    });
    serve(0, threads, member);
    for (std::thread& helper : helpers) helper.join();
  }

  void serve(int worker, int threads, const std::function<void(int)>& member) {
    current = this;
    is_helper = worker > 0;
    guarded([&] {
      member(worker);
      if (++finished_ < threads && worker == 0) wait_for(threads);
    });
    current = nullptr;
    is_helper = false;
  }

  // Only worker 0 can see Ctrl-C, so it goes on looking while the others finish.
  void wait_for(int threads) const {
    for (const auto start = Clock::now(); finished_ < threads; poll_interrupt()) {
      const auto waited = Clock::now() - start;
      if (waited < std::chrono::milliseconds(2)) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(
            std::min<Clock::duration>(waited / 64, std::chrono::milliseconds(20)));
      }
    }
  }

  // An exception must not leave a thread or a parallel region.
  template <class Work>
  void guarded(Work work) {
    try {
      work();
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  std::atomic<int> finished_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

int threads_for(Index count, double work) {
  return work < kSmallWork ? 1 : static_cast<int>(std::clamp<Index>(count, 1, thread_count()));
}

}  // namespace

int thread_count() {
  if (Team::current != nullptr) return 1;
#ifdef _OPENMP
  if (omp_in_parallel()) return 1;
  return requested > 0 ? requested : std::min(omp_get_max_threads(), cap.load());
#else
  return std::max(requested, 1);
#endif
}

int request_threads(int threads) { return std::exchange(requested, threads); }

void cap_threads(int threads) { cap = threads; }

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  if (Team::current != nullptr && Team::current->has_failed()) throw Team::Stopped();
  thread_local Clock::time_point next_check;
  if (Team::is_helper || interrupt_check == nullptr || Clock::now() < next_check) return;
  next_check = Clock::now() + std::chrono::milliseconds(100);
  interrupt_check();
}

void parallel_for(Index count, double work, const std::function<void(Index, int)>& task) {
  const double tasks_per_grab = kWorkPerGrab * count / std::max(work, kWorkPerGrab);
  const Index grab = greater(1, static_cast<Index>(tasks_per_grab));
  std::atomic<Index> next = 0;
  const auto take_tasks = [&](int worker) {
    for (Index first = 0; (first = next.fetch_add(grab)) < count; poll_interrupt()) {
      for (Index i = first; i < lesser(first + grab, count); ++i) task(i, worker);
    }
  };
  const int threads = threads_for(count, work);
  if (threads == 1) return take_tasks(0);
  Team().run(threads, take_tasks);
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
    parallel_for(ceil_div(size, kSummedTogether), 1.0 * tasks * size, [&](Index part, int) {
      const Index begin = part * kSummedTogether, end = lesser(begin + kSummedTogether, size);
      for (Index i = 0; i < tasks; ++i) {
        for (Index j = begin; j < end; ++j) total[j] += partials[i][j];
      }
    });
  }
}

}  // namespace treesketch
