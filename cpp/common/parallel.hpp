#pragma once

#include <functional>

#include "common/index.hpp"

namespace treesketch {

// Threads for the calling thread's next loops: its own request, else OpenMP's number within the
// process's cap. Always 1 in a forked child, inside a loop, and without OpenMP.
int thread_count();
// Returns the previous request; 0 is none.
int request_threads(int threads);
void cap_threads(int threads);

// `check` throws to abandon the work in hand. Loops call it between tasks, a few times a second,
// from the thread that entered the core; long serial work calls poll_interrupt() itself.
void set_interrupt_check(void (*check)());
void poll_interrupt();

// Runs task(i, worker) for i in [0, count), with worker < thread_count() to index scratch space.
// `work` is a rough count of the whole loop's operations: small loops stay serial.
void parallel_for(Index count, double work, const std::function<void(Index, int)>& task);

// Adds to total[0, size) what task(i, worker, partial) adds to a zeroed `partial`, in the order
// of i, so that the sum does not depend on the number of threads.
void parallel_sum(Index count, double work, double* total, Index size,
                  const std::function<void(Index, int, double*)>& task);

}  // namespace treesketch
