// A saga: when the hotel is full, the money goes back.
//
//   DebitAccount ─► BookHotel ─► (point of no return) ─► SendConfirmationEmail
//   CreditAccount ◄─ CancelHotel                          if a step fails
#include <atomic>
#include <iostream>
#include <loomwork/loomwork.hpp>
#include <string>

using namespace loomwork;

const Var<int> price{"price"};
const Var<std::string> hotel{"hotel"};

// What an activity needs from the program goes in through its constructor.
struct DebitAccount {
  std::atomic<int>* balance;
  void operator()(Context& ctx) const { *balance -= ctx.get(price); }
};

struct CreditAccount {
  std::atomic<int>* balance;
  void operator()(Context& ctx) const { *balance += ctx.get(price); }
};

struct BookHotel {
  void operator()(Context& ctx) const {
    if (ctx.get(hotel) == "Grand") throw Failure{"full", "the Grand has no rooms"};
  }
};

struct CancelHotel {
  void operator()(Context& ctx) const { std::cout << "cancelled booking " << ctx.compensated_key() << '\n'; }
};

struct SendConfirmationEmail {
  void operator()(Context& ctx) const { std::cout << "email: your room at the " << ctx.get(hotel) << " is booked\n"; }
};

int main() {
  std::atomic<int> balance = 1000;
  // clang-format off
  const Workflow trip = SagaBuilder{"trip"}
      .activity<DebitAccount>(&balance).with_compensation<CreditAccount>(&balance)
      .activity<BookHotel>().with_compensation<CancelHotel>()
      .on_complete<SendConfirmationEmail>()
      .build();
  // clang-format on

  Engine engine;
  for (const char* name : {"Station", "Grand"}) {
    const Result result = engine.start(trip, {hotel = name, price = 300}).wait();
    std::cout << name << ": " << result.status();
    if (result.error()) std::cout << " (" << result.error().message << ")";
    std::cout << ", balance " << balance << '\n';
  }
}
