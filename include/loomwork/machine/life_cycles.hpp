// The life cycles of an instance, a scope and a token, each as one table. Nothing changes state but through them.
#pragma once

#include <array>
#include <boost/describe/enum.hpp>
#include <boost/describe/enum_to_string.hpp>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <loomwork/machine/status.hpp>
#include <loomwork/support/config.hpp>
#include <loomwork/support/text.hpp>
#include <stdexcept>

namespace loomwork::detail {

/// A move that is in no table: a fault in the engine, or facts that belong to another history.
class IllegalMove : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

template <class State, class Event>
class LifeCycle {
 public:
  struct Row {
    std::initializer_list<State> from;
    Event event;
    State to;
  };

  constexpr LifeCycle(const char* subject, std::initializer_list<Row> rows) : subject_(subject) {
    for (auto& row : next_) row.fill(forbidden);
    for (const Row& row : rows) {
      for (const State from : row.from) next_[index(row.event)][index(from)] = row.to;
    }
  }

  [[nodiscard]] constexpr bool allows(State state, Event event) const {
    return next_[index(event)][index(state)] != forbidden;
  }

  LOOMWORK_HOT void move(State& state, Event event) const {
    if (!allows(state, event)) [[unlikely]]
      refuse(state, event);
    state = next_[index(event)][index(state)];
  }

 private:
  static constexpr auto forbidden = static_cast<State>(0xFF);
  static constexpr std::size_t index(auto value) { return static_cast<std::size_t>(value); }

  [[noreturn]] LOOMWORK_COLD void refuse(State state, Event event) const {
    throw IllegalMove{concat({subject_, " in state ", in_quotes(boost::describe::enum_to_string(state, "?")),
                              " cannot take event ", in_quotes(boost::describe::enum_to_string(event, "?"))})};
  }

  const char* subject_;
  std::array<std::array<State, 16>, 24> next_{};
};

BOOST_DEFINE_FIXED_ENUM_CLASS(InstanceEvent, std::uint8_t, run, rest, stall, complete, fail, cancel, terminate)

inline constexpr auto instance_life = [] {
  using enum Status;
  using enum InstanceEvent;
  return LifeCycle<Status, InstanceEvent>{"an instance",
                                          {
                                              {{waiting, incident}, run, running},
                                              {{running, incident}, rest, waiting},
                                              {{running, waiting}, stall, incident},
                                              {{running, waiting, incident}, complete, completed},
                                              {{running, waiting, incident}, fail, failed},
                                              {{running, waiting, incident}, cancel, cancelled},
                                              {{running, waiting, incident}, terminate, terminated},
                                          }};
}();

enum class ScopeState : std::uint8_t {
  active,
  finishing,    // Stops its other tokens, then completes.
  failing,      // These three stop their tokens, await them and compensate; then the scope's own token fails,
  diverting,    // takes a watcher's edge,
  cancelling,   // or ends.
  terminating,  // Stops its tokens and awaits them.
  closed,
};
BOOST_DESCRIBE_ENUM(ScopeState, active, finishing, failing, diverting, cancelling, terminating, closed)
BOOST_DEFINE_FIXED_ENUM_CLASS(ScopeEvent, std::uint8_t, finish, fail, interrupt, cancel, terminate, close)

constexpr bool is_unwinding(ScopeState state) {
  return state == ScopeState::failing || state == ScopeState::diverting || state == ScopeState::cancelling;
}

inline constexpr auto scope_life = [] {
  using enum ScopeState;
  using enum ScopeEvent;
  return LifeCycle<ScopeState, ScopeEvent>{
      "a scope",
      {
          {{active}, finish, finishing},
          {{active, finishing}, fail, failing},
          {{active}, interrupt, diverting},
          {{active, finishing, failing, diverting, cancelling}, cancel, cancelling},
          {{active, finishing, failing, diverting, cancelling, terminating}, terminate, terminating},
          {{active, finishing, failing, diverting, cancelling, terminating}, close, closed},
      }};
}();

enum class TokenState : std::uint8_t {
  // A transition. Such a token is on the agenda.
  arriving,
  leaving,
  retrying,   // Its backoff is not chosen yet.
  withdrawn,  // About to end.
  // An activity or a call.
  running,    // An attempt is ready or under way.
  stopping,   // And it has been asked to stop.
  overdue,    // The attempt timed out, and the retry waits for it to return.
  abandoned,  // The flow has gone on without the attempt, which has not returned.
  // At rest.
  backing_off,
  waiting,  // For a timer or a signal.
  nested,   // For the scope that it opened.
  joining,  // At an inclusive join.
  held,     // Its scope cannot be undone until its abandoned attempts return.
  incident,
};
BOOST_DESCRIBE_ENUM(TokenState, arriving, leaving, retrying, withdrawn, running, stopping, overdue, abandoned,
                    backing_off, waiting, nested, joining, held, incident)
BOOST_DEFINE_FIXED_ENUM_CLASS(TokenEvent, std::uint8_t, arrive, start, succeed, retry, back_off, stop, outwait, abandon,
                              wait, open, join, hold, stall, withdraw)

inline constexpr auto token_life = [] {
  using enum TokenState;
  using enum TokenEvent;
  return LifeCycle<TokenState, TokenEvent>{
      "a token",
      {
          {{arriving, leaving, running, backing_off, waiting, nested, incident}, arrive, arriving},
          {{arriving, leaving, running, backing_off, waiting, nested, incident}, start, running},
          {{nested, joining}, succeed, leaving},
          {{running, overdue, nested}, retry, retrying},
          {{retrying}, back_off, backing_off},
          {{running, stopping}, stop, stopping},
          {{running, incident}, outwait, overdue},
          {{running, stopping, overdue, incident}, abandon, abandoned},
          {{arriving}, wait, waiting},
          {{arriving}, open, nested},
          {{arriving}, join, joining},
          {{arriving}, hold, held},
          {{arriving, running, overdue, nested, held}, stall, incident},
          {{arriving, leaving, retrying, withdrawn, running, stopping, backing_off, waiting, nested, joining, held,
            incident},
           withdraw,
           withdrawn},
      }};
}();

}  // namespace loomwork::detail
