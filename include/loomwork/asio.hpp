// Coroutine activities, `.executor`, and an async_ form of each call that waits.
#pragma once

#include <loomwork/engine/completion_tokens.hpp>
#include <loomwork/loomwork.hpp>
#include <loomwork/runtime/coroutine.hpp>
