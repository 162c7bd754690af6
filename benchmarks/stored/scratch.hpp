// What the stored benchmarks share: a folder on the disk, and the 200-byte input.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <string>

namespace bench {

inline constexpr int stored_instances = 500'000;

/// Under TMPDIR, which must be on a real disk for a sync to cost anything.
class Scratch {
 public:
  Scratch() {
    static std::atomic<int> made{0};
    folder_ = std::filesystem::temp_directory_path() /
              ("loomwork-bench-" + std::to_string(getpid()) + "-" + std::to_string(++made));
    std::filesystem::create_directories(folder_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] std::filesystem::path file() const { return folder_ / "store.db"; }

 private:
  std::filesystem::path folder_;
};

/// Random letters from a to p, which differ for each `seed` and compress to half.
inline std::string random_text(std::uint64_t seed, std::size_t size) {
  std::string text(size, '\0');
  std::uint64_t state = seed * 0xD1342543DE82EF95;
  for (std::size_t at = 0; at < size; at += sizeof state) {
    std::uint64_t bits = state += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EB;
    const std::uint64_t letters = ((bits ^ (bits >> 31U)) & 0x0F0F0F0F0F0F0F0F) + 0x6161616161616161;
    std::memcpy(&text[at], &letters, std::min(sizeof letters, size - at));
  }
  return text;
}
inline std::string input_of(int instance) { return random_text(static_cast<std::uint64_t>(instance), 200); }

}  // namespace bench
