// The bodies of all that runs a workflow: compiled once, or inline in the header-only core.
#pragma once

#include <loomwork/activity/deferred.ipp>
#include <loomwork/data/frame.ipp>
#include <loomwork/data/writes.ipp>
#include <loomwork/engine/async.ipp>
#include <loomwork/engine/engine.ipp>
#include <loomwork/engine/instance.ipp>
#include <loomwork/machine/state.ipp>
#include <loomwork/runtime/attempt.ipp>
#include <loomwork/runtime/children.ipp>
#include <loomwork/runtime/dispatch.ipp>
#include <loomwork/runtime/intake.ipp>
#include <loomwork/runtime/launch.ipp>
#include <loomwork/runtime/monitor.ipp>
#include <loomwork/runtime/runtime.ipp>
#include <loomwork/runtime/scheduler.ipp>
#include <loomwork/runtime/shutdown.ipp>
#include <loomwork/runtime/thread_pool.ipp>
#include <loomwork/runtime/timer_queue.ipp>
#include <loomwork/runtime/timers.ipp>
#include <loomwork/runtime/turn.ipp>
#include <loomwork/runtime/waiting.ipp>
#include <loomwork/runtime/workers.ipp>
#include <loomwork/support/pool.ipp>
#include <loomwork/support/slab_heap.ipp>
