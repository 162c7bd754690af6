// Coroutine activities, `.executor`, and an async_ form of each call that waits.
#pragma once

#include <loomwork/loomwork.hpp>
#include <loomwork/engine/completion_tokens.hpp>
#include <loomwork/runtime/coroutine.hpp>
