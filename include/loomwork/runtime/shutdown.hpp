// Brings an engine to a stop: finish what can be finished, cancel the rest, then terminate what will not be cancelled.
#pragma once

#include <loomwork/runtime/runtime.hpp>

namespace loomwork::detail {

/// Returns when every instance has ended and the threads are joined, so not before running activities have returned.
void shut_down(Runtime& runtime, Duration grace) noexcept;

}  // namespace loomwork::detail
