// Sharing a kernel's work among threads, and the memory that each thread works in.
#pragma once

#include <atomic>
#include <cstdlib>
#include <functional>
#include <memory>
#include <new>
#include <thread>

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "simd.h"

namespace smgjax {

// Threads that a kernel may call on besides its own. No result depends on their number.
struct Crew {
  int spare = 0;
  std::function<void(std::function<void()>)> schedule;

  // The caller takes every task that no one else has begun, so a busy pool cannot stall it.
  void share(int64_t tasks, const std::function<void(int64_t)>& work) const {
    struct Progress {
      std::atomic<int64_t> taken{0}, done{0};
      std::atomic<bool> failed{false};
    };
    auto progress = std::make_shared<Progress>();
    auto drain = [progress, tasks, work = &work] {
      for (int64_t task; (task = progress->taken++) < tasks; ++progress->done) {
        try {
          (*work)(task);
        } catch (const std::bad_alloc&) {
          progress->failed = true;
        }
      }
    };
    for (int64_t i = 0; i < std::min<int64_t>(spare, tasks - 1); ++i) schedule(drain);
    drain();
    while (progress->done < tasks) std::this_thread::yield();
    if (progress->failed) throw std::bad_alloc();
  }
};

// Uninitialised memory, valid until this thread asks again. Keeping it avoids page faults.
inline Vec* scratch(int64_t count) {
  constexpr size_t kHugePage = size_t(2) << 20;
  thread_local std::unique_ptr<void, decltype(&std::free)> memory(nullptr, &std::free);
  thread_local size_t capacity = 0;
  size_t bytes = std::max<int64_t>(count, 1) * sizeof(Vec);
#if defined(__SANITIZE_ADDRESS__)
  capacity = 0;  // An exact fit each time, so that an overrun is seen.
#else
  bytes = ceil_div(bytes, kHugePage) * kHugePage;
#endif
  if (bytes > capacity) {
    memory.reset();
    capacity = 0;
    void* fresh = nullptr;
    if (posix_memalign(&fresh, kHugePage, bytes)) throw std::bad_alloc();
#if defined(MADV_HUGEPAGE)
    madvise(fresh, bytes, MADV_HUGEPAGE);
#endif
    memory.reset(fresh);
    capacity = bytes;
  }
  return static_cast<Vec*>(memory.get());
}

}  // namespace smgjax
