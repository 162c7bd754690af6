// Taking a mutex that is held often and briefly.
#pragma once

#include <mutex>

namespace loomwork::detail {

/// One turn of a spin loop.
inline void relax() noexcept {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

/// Tries for a few microseconds before it sleeps, which would cost both threads a system call.
[[nodiscard]] inline std::unique_lock<std::mutex> lock_soon(std::mutex& mutex) {
  for (int tries = 0; tries < 64; ++tries) {
    if (mutex.try_lock()) return {mutex, std::adopt_lock};
    relax();
    relax();
  }
  return std::unique_lock{mutex};
}

}  // namespace loomwork::detail
