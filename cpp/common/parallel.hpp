#pragma once

#include <functional>

#include "common/index.hpp"

namespace treesketch {

// Threads for the calling thread's next loops: its own request, else OpenMP's number within the
// process's cap. Without a request it is 1 in a forked child and without OpenMP. Inside a loop it
// is always 1.
int thread_count();
// Returns the previous request; 0 is none.
int request_threads(int threads);
void cap_threads(int threads);

// `check` throws to abandon the work in hand. poll_interrupt() calls it a few times a second on the
// thread that entered the core, and throws on a loop's other threads once that one has. Loops poll
// between tasks; a task or serial work that can take long polls itself.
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
