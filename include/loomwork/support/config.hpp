// Chooses between the compiled core and the header-only one, which share every line of source.
#pragma once

#ifdef LOOMWORK_HEADER_ONLY
#define LOOMWORK_INLINE inline
#else
#define LOOMWORK_INLINE
#endif

// The path of one step is a dozen small functions; these keep it in one piece and the rare cases out of it.
#define LOOMWORK_HOT [[gnu::always_inline]] inline
#define LOOMWORK_COLD [[gnu::cold, gnu::noinline]]

namespace loomwork::detail {

inline constexpr unsigned cache_line = 64;

/// Makes a static_assert wait until its template is used.
template <class...>
inline constexpr bool never = false;

/// Base of types whose address matters.
class Pinned {
 public:
  Pinned(const Pinned&) = delete;
  Pinned(Pinned&&) = delete;
  Pinned& operator=(const Pinned&) = delete;
  Pinned& operator=(Pinned&&) = delete;

 protected:
  Pinned() = default;
  ~Pinned() = default;
};

}  // namespace loomwork::detail
