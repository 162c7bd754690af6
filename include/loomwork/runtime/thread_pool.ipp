#pragma once

#include <algorithm>
#include <boost/asio/post.hpp>
#include <loomwork/runtime/os.hpp>
#include <loomwork/runtime/thread_pool.hpp>
#include <system_error>

namespace loomwork::detail {

LOOMWORK_INLINE std::size_t ThreadPool::size() {
  const std::lock_guard lock{mutex_};
  return threads_.size();
}

LOOMWORK_INLINE bool ThreadPool::has_demand() {
  const std::lock_guard lock{mutex_};
  return demand_ > 0;
}

LOOMWORK_INLINE void ThreadPool::start() {
  const std::lock_guard lock{mutex_};
  grow();
}

LOOMWORK_INLINE void ThreadPool::reserve_thread() {
  const std::lock_guard lock{mutex_};
  reserved_ = 1;
  grow();
}

LOOMWORK_INLINE void ThreadPool::add_demand() {
  const std::lock_guard lock{mutex_};
  ++demand_;
  try {
    grow();
  } catch (...) {
    --demand_;
    throw;
  }
}

LOOMWORK_INLINE void ThreadPool::drop_demand() {
  const std::lock_guard lock{mutex_};
  --demand_;
}

LOOMWORK_INLINE void ThreadPool::post(Callback<void()> work) { boost::asio::post(context_, std::move(work)); }

LOOMWORK_INLINE void ThreadPool::run(Callback<void()> work) {
  add_demand();
  boost::asio::post(context_, [this, work = std::move(work)]() mutable {
    work();
    drop_demand();
  });
}

LOOMWORK_INLINE void ThreadPool::lend(int threads) {
  const std::lock_guard lock{mutex_};
  most_ += static_cast<std::size_t>(threads);
  grow();
}

LOOMWORK_INLINE void ThreadPool::grow() {
  while (!stopped_ && threads_.size() < std::clamp(demand_ + reserved_, least_, most_)) {
    const bool permanent = threads_.size() < least_;
    const auto slot = threads_.emplace(threads_.end());
    try {
      *slot = std::thread{[this, slot, permanent] { serve(slot, permanent); }};
    } catch (const std::system_error&) {
      threads_.erase(slot);
      if (threads_.empty()) throw;
      return;  // The work queues, as it does at the limit.
    }
  }
}

LOOMWORK_INLINE void ThreadPool::serve(Threads::iterator self, bool permanent) {
  constexpr std::chrono::seconds patience{10};
  name_this_thread(name_);
  while (!context_.stopped()) {
    try {
      if (permanent) {
        context_.run();
      } else if (context_.run_one_for(patience) == 0 && retire(self)) {
        return;
      }
    } catch (...) {
      on_error_(std::current_exception());
    }
  }
}

LOOMWORK_INLINE bool ThreadPool::retire(Threads::iterator self) {
  std::unique_lock lock{mutex_};
  if (stopped_ || threads_.size() <= std::min(demand_ + reserved_, most_)) return false;
  std::thread earlier = std::exchange(retired_, std::move(*self));
  threads_.erase(self);
  lock.unlock();
  if (earlier.joinable()) earlier.join();
  return true;
}

LOOMWORK_INLINE void ThreadPool::finish() {
  keep_running_.reset();
  join();
}

LOOMWORK_INLINE void ThreadPool::stop() {
  context_.stop();
  join();
  context_.shutdown();
}

LOOMWORK_INLINE void ThreadPool::join() {
  std::unique_lock lock{mutex_};
  stopped_ = true;
  Threads threads = std::exchange(threads_, {});
  threads.push_back(std::move(retired_));
  lock.unlock();
  for (std::thread& thread : threads) {
    if (thread.joinable()) thread.join();
  }
}

}  // namespace loomwork::detail
