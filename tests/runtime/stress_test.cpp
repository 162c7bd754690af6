// Many threads on the lock-free parts, and on a whole engine. Most telling under ThreadSanitizer.
#include <atomic>
#include <loomwork/runtime/mailbox.hpp>
#include <loomwork/runtime/steal_deque.hpp>
#include <numeric>
#include <random>
#include <thread>

#include "machine/random_plan.hpp"

namespace test {
namespace {

template <class F>
void on_threads(unsigned count, const F& work) {
  std::vector<std::jthread> threads;
  for (unsigned i = 0; i < count; ++i) threads.emplace_back(work, i);
}

/// Watches one instance from inside its activities, and says what was wrong with it.
class Ledger {
 public:
  void run(Context& ctx) {
    const std::string step = ctx.step();
    const bool is_undo = step.starts_with("undo-");
    const std::size_t luck = std::hash<std::string>{}(ctx.idempotency_key() + std::to_string(ctx.attempt()));
    {
      const std::lock_guard lock{mutex_};
      if (!running_.insert(ctx.idempotency_key()).second) wrong_ += "two attempts overlap; ";
      if (is_undo && running_.contains(ctx.compensated_key())) wrong_ += "undone while running; ";
      if (is_undo && !undone_.insert(ctx.compensated_key()).second) wrong_ += "undone twice; ";
    }
    if (luck % 7 == 0) std::this_thread::yield();
    if (luck % 31 == 0) std::this_thread::sleep_for(300us);
    const bool fails = luck % 13 == 0 && step.starts_with("s");
    const std::lock_guard lock{mutex_};
    running_.erase(ctx.idempotency_key());
    if (fails) throw std::runtime_error{"boom"};
    if (!is_undo) done_.insert(ctx.idempotency_key() + (undoable_.contains(step) ? "" : " for good"));
    ctx.update(x, add_one);
  }

  std::string verdict(Status status) {
    const std::lock_guard lock{mutex_};
    for (const std::string& key : done_) {
      const bool must_be_undone =
          (status == Status::failed || status == Status::cancelled) && !key.ends_with("for good");
      if (must_be_undone && !undone_.contains(key)) wrong_ += "not undone: " + key + "; ";
    }
    return has_ended(status) ? wrong_ : "it did not end";
  }

  void note_undoable(const Plan& plan) {  // NOLINT(misc-no-recursion)
    if (plan.is_undoable) undoable_.insert(plan.name);
    for (const Plan& part : plan.parts) note_undoable(part);
  }

 private:
  std::set<std::string> undoable_;
  std::mutex mutex_;
  std::set<std::string> running_;
  std::set<std::string> done_;
  std::set<std::string> undone_;
  std::string wrong_;
};

}  // namespace

TEST_CASE("a mailbox gives the turn to one thread at a time, and each letter once and in order") {
  struct Letter {
    Letter* next;
    unsigned sender;
    int number;
  };
  constexpr int letters = 50'000;
  detail::Mailbox<Letter> mailbox;
  REQUIRE(mailbox.try_end_turn());
  std::array<int, 4> in_order{};  // Plain memory: the turn alone guards it.
  const auto read = [&](const Letter& letter) {
    in_order.at(letter.sender) += static_cast<int>(in_order.at(letter.sender) == letter.number);
  };
  on_threads(4, [&](unsigned sender) {
    for (int number = 0; number < letters; ++number) {
      if (number % 2 == 0 && mailbox.try_take_turn()) {
        read({nullptr, sender, number});
      } else if (!mailbox.post(new Letter{nullptr, sender, number})) {
        continue;
      }
      while (!mailbox.try_end_turn()) {
        for (Letter* next = mailbox.collect(); next != nullptr;)
          read(*std::unique_ptr<Letter>{std::exchange(next, next->next)});
      }
    }
  });
  CHECK(in_order == std::array{letters, letters, letters, letters});
}

TEST_CASE("a deque gives each item to exactly one taker while it grows") {
  std::vector<int> taken(200'000);  // Plain memory: whoever gets an item owns it.
  detail::StealDeque<int*> deque;
  std::atomic<bool> is_done = false;
  const auto take = [](int* item) { return item != nullptr && ++*item > 0; };
  on_threads(4, [&](unsigned thread) {
    while (thread > 0 && !is_done) {
      if (!take(deque.steal())) std::this_thread::yield();
    }
    if (thread > 0) return;
    std::minstd_rand random{1};  // NOLINT(cert-msc*): seeded, to repeat
    for (std::size_t next = 0; next < taken.size();) {
      for (auto burst = random() % 50 == 0 ? 2000U : random() % 3; burst > 0 && next < taken.size(); --burst)
        deque.push(&(taken[next++] = 0));
      for (auto pops = random() % 60; pops > 0 && take(deque.pop());) --pops;
    }
    while (take(deque.pop())) {
    }
    is_done = true;
  });
  CHECK(std::ranges::count(taken, 1) == std::ssize(taken));
}

TEST_CASE("values made on threads that have ended stay whole until another frees them") {
  std::vector<Inputs> kept(4000);
  for (unsigned round = 0; round < 5; ++round) {
    on_threads(4, [&](unsigned thread) {
      for (std::size_t i = (thread + round) % 4; i < kept.size(); i += 4) kept[i] = Inputs{text = std::to_string(i)};
    });
  }
  for (std::size_t i = 0; i < kept.size(); ++i) REQUIRE(TestContext{std::move(kept[i])}.get(text) == std::to_string(i));
}

TEST_CASE("random graphs on real threads, with timeouts and cancellations, undo exactly what they must") {
  Engine engine{{.threads = 4}};
  std::array<std::string, 4> wrong;
  on_threads(4, [&](unsigned thread) {
    for (unsigned seed = thread; seed < 600; seed += 4) {
      std::mt19937 random{seed};
      const Plan plan = PlanMaker{random}.make(3);
      const auto ledger = std::make_shared<Ledger>();
      ledger->note_undoable(plan);
      const Instance instance =
          engine.start(workflow_of(build(plan, [ledger](Context& ctx) { ledger->run(ctx); }, 200us)), {x = 0});
      if (seed % 3 == 0 && !instance.wait_for(1us * (random() % 300))) instance.cancel();
      const std::string verdict = ledger->verdict(instance.wait().status());
      if (!verdict.empty()) wrong.at(thread) += "seed " + std::to_string(seed) + ": " + verdict;
    }
  });
  CHECK(wrong == std::array<std::string, 4>{});
}

TEST_CASE("many threads submit while the engine stops, and each accepted instance ends once") {
  for (int round = 0; round < 20; ++round) {
    std::atomic<int> accepted = 0;
    std::atomic<int> ended = 0;
    Engine engine{{.max_active = 64}};
    const Workflow workflow = workflow_of(
        steps().parallel().branch("A", nothing).branch("B", nothing).on(Lane::blocking).join().sleep_for(10us));
    on_threads(4, [&](unsigned thread) {
      try {
        while (thread > 0 || accepted < 200) {
          engine.submit(workflow, {}, [&](const Result&) { ++ended; });
          ++accepted;
        }
        engine.stop(1ms * (round % 2));
      } catch (const EngineStopped&) {
        return;
      }
    });
    REQUIRE(ended == accepted);
  }
}

}  // namespace test
