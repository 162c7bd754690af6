// What the runtime asks of the operating system and the processor. Off Linux, each has a cautious answer.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdio>
#include <loomwork/support/config.hpp>
#include <loomwork/support/lock_soon.hpp>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <thread>

#ifdef __linux__
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace loomwork::detail {

inline std::uint64_t random_word() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>{}(device);
}

using ThreadId = int;

/// Those that this thread may run on.
inline std::size_t usable_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return static_cast<std::size_t>(CPU_COUNT(&cores));
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

/// Never 0.
inline ThreadId this_thread_id() {
#ifdef __linux__
  static thread_local const ThreadId id = gettid();
  return id;
#else
  return -1;
#endif
}

inline void name_this_thread([[maybe_unused]] const char* name) {
#ifdef __linux__
  pthread_setname_np(pthread_self(), name);
#endif
}

/// Whether the thread is running or waiting for a core. Processor time cannot tell the second from being blocked.
/// False if it cannot be known: a spare thread costs less than a starved step.
inline bool is_runnable(ThreadId thread) {
  const auto close = [](std::FILE* file) { static_cast<void>(std::fclose(file)); };
  const std::string path = "/proc/self/task/" + std::to_string(thread) + "/stat";
  const std::unique_ptr<std::FILE, decltype(close)> file{std::fopen(path.c_str(), "re")};
  std::string line(64, ' ');  // "id (name) state ...", with a name of at most 15 bytes.
  if (!file || std::fread(line.data(), 1, line.size(), file.get()) == 0) return false;
  const std::size_t name_end = line.rfind(") ");
  return name_end != std::string::npos && line[name_end + 2] == 'R';
}

/// Brings memory that another core wrote last into this one's cache, all at once and ready to be written.
inline void prefetch_for_writing(const void* memory, std::size_t bytes) noexcept {
  for (std::size_t at = 0; at < bytes; at += cache_line) {
#ifdef __x86_64__
    __asm__ volatile("prefetchw (%0)" : : "r"(static_cast<const char*>(memory) + at));  // The builtin needs a -m flag.
#else
    __builtin_prefetch(static_cast<const char*>(memory) + at, 1);
#endif
  }
}

/// For memory that need not be aligned, and may be null.
template <std::size_t Bytes>
LOOMWORK_HOT void prefetch_object(const void* memory) noexcept {
  const auto first = std::bit_cast<std::uintptr_t>(memory);
#pragma GCC unroll 16
  for (std::size_t at = 0; at < Bytes + cache_line - 1; at += cache_line)
    prefetch_for_writing(std::bit_cast<const void*>(first + std::min(at, Bytes - 1)), 1);
}

/// For a thread that works in short bursts which others wait for. From Linux 6.12 it then gets a core as soon as it
/// wakes, and not when a busy thread's slice ends; its share of the time stays the same. Elsewhere it changes nothing.
inline void ask_for_short_slices() noexcept {
#if defined(__linux__) && defined(SYS_sched_setattr)
  struct {  // The kernel's sched_attr, which glibc does not declare.
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 || attributes.policy != SCHED_OTHER) return;
  attributes.runtime = 300'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
#endif
}

}  // namespace loomwork::detail
