// One instance's dealings with the journal. The machine runs ahead in memory; attempts, statuses and notices each wait
// here for the log entry that they depend on.
#pragma once

#include <boost/container/small_vector.hpp>
#include <loomwork/durable/vault.hpp>
#include <loomwork/machine/migration.hpp>
#include <loomwork/runtime/visit.hpp>

namespace loomwork::detail::durable {

/// An instance with a timer that is due sooner would only have to be read back.
inline constexpr std::chrono::seconds worth_leaving_for{1};

class StoredLedger final : public Ledger, public Author {
 public:
  [[nodiscard]] static StoredLedger& of(const Actor& actor) noexcept {
    return static_cast<StoredLedger&>(actor.ledger());
  }
  [[nodiscard]] static Actor& actor_of(Author& author) noexcept { return static_cast<StoredLedger&>(author).actor_; }

  // Each of these three gives an actor its ledger.
  /// For a new instance; `summary` has its key and its ancestors. Throws UnstorableValue.
  static void open(Vault& vault, Actor& actor, const Definitions::Enrolled& enrolled, Summary summary);
  /// Fills the actor from a record. Throws what reading a damaged one does.
  static StoredLedger& restore(Vault& vault, Actor& actor, InstanceId id, Definition& definition,
                               std::string_view record);
  /// For one that cannot run here. `refusal` is what a command then throws.
  static void stand_in(Vault& vault, Actor& actor, const Hit& listed, const std::string& workflow,
                       std::exception_ptr refusal);

  /// It is only to be looked at: it has no first turn, and is on no roster.
  void make_inert();
  /// Before its first turn, for each of `account().children` that the store has.
  void add_child(Serial call, Actor& child) { rare().restored_children[call] = &child; }
  /// Before its first turn, from the youngest of a family up: a block restarts for what a child inside it has lost.
  void inherit_losses() {
    if (!rare_) return;
    for (const auto& [call, child] : rare_->restored_children)
      has_transient_ = has_transient_ || (of(*child).has_transient_ && !has_ended(child->status));
  }

  // stored_ledger.ipp
  void begin(Turn turn) override;
  void record(const Token* token, facts::Any fact) override;
  void notice(Turn turn, const Notice& notice) override;
  void send() override;
  [[nodiscard]] Status settle(Turn turn) override;
  [[nodiscard]] Result shown_incident() const override { return rare_->incident; }
  void hold(Token& token) override { attempts_.push_back({unstamped, &token}); }
  void complete(Turn turn, Token& token, Writes& writes) override;
  void fail(Turn turn, Token& token, std::exception_ptr error) override;
  void open_child(Token& call, Actor& child) override;
  void close_child() override { is_result_taken_ = has_changed_ = true; }
  bool dismiss(Turn turn) override;
  [[nodiscard]] bool is_dismissed() const noexcept override { return life_ == Life::dismissed; }
  void require_live() const override;
  void require_awaitable() const override;
  void retain() noexcept override { actor_.retain(); }
  [[nodiscard]] Enlisted enlist() noexcept override;
  static void prefetch(const Enlisted& enlisted) noexcept;

  /// Adds those that a retry may have been passed on to since this was last called.
  void take_retried_children(std::vector<ActorRef>& children);
  /// Takes a snapshot if it has facts that no record covers.
  void catch_up();
  /// Throws CannotMove.
  void migrate(const StepMap& steps, const Definitions::Enrolled& from, const Definitions::Enrolled& to,
               bool is_dry_run);
  /// Whether the store has all of it, and it has nothing to do before `soon`.
  [[nodiscard]] bool may_leave(TimePoint soon) const;
  [[nodiscard]] const Account& account() const noexcept { return account_; }
  /// The entry that must be durable for all that it has done to be.
  [[nodiscard]] Position awaited() const noexcept { return awaited_; }

  // resumption.ipp
  static void obey(Turn turn, Quarantine::Order order);

  // Any thread may read these.
  std::atomic<ShapeId> shape{0};
  std::atomic<bool> is_durable{false};  // Its start is.
  Moment started;
  InstanceId root;
  std::optional<Moment> purged_at;  // Only its key and signal ids are left.
  /// Null unless it stands in for one that cannot run here.
  [[nodiscard]] const std::exception_ptr& refusal() const noexcept { return refusal_; }
  [[nodiscard]] const std::string& key() const noexcept { return account_.summary.key; }

 private:
  enum class Life : std::uint8_t { opened, restored, live, dismissed, inert };
  static constexpr std::uint8_t most_wary_decisions = 64;
  static constexpr Position unstamped = ~Position{0};

  template <class T>
  struct Held {
    Position until;
    T what;
  };
  /// What few instances need.
  struct Rare : Pooled {
    std::vector<Held<Callback<void(Turn)>>> news;
    Result incident;
    std::shared_ptr<const CatchTypes> catch_types;
    std::map<Serial, Actor*> restored_children;
    std::set<Serial> in_question;         // The attempts and decisions that a dead process was at,
    std::set<Serial> blocks_in_question;  // and the blocks that were restarted for them.
    std::set<Serial> ended_calls;  // Whose children were read back ended. Only the log says that it must be woken.
    bool is_in_quarantine = false;
    bool has_retried = false;
  };

  StoredLedger(Vault& vault, Actor& actor, InstanceId id, const std::string& workflow)
      : Ledger(id, workflow), root(id), vault_(vault), actor_(actor) {
    account_.id = id;
  }
  static StoredLedger& attach(Vault& vault, Actor& actor, InstanceId id, const std::string& workflow);

  Rare& rare() {
    if (!rare_) rare_ = std::make_unique<Rare>();
    return *rare_;
  }
  [[nodiscard]] const CatchTypes* catch_types() const noexcept { return rare_ ? rare_->catch_types.get() : nullptr; }
  [[nodiscard]] std::size_t worker_index() const noexcept { return Visit::find(vault_.runtime)->index; }
  [[nodiscard]] FactPacker packer();
  void when_durable(Callback<void(Turn)> action) { rare().news.push_back({unstamped, std::move(action)}); }

  void advance(Turn turn);
  void hand_over(Turn turn);
  [[nodiscard]] bool has_begun_long_wait() const;
  void send_facts(Haste haste);
  void take_snapshot(Occasion occasion, Haste haste, bool must_write = false);
  void hold_status(Turn turn);
  void release(Turn turn);
  void release_attempts(Turn turn, Position durable);
  [[nodiscard]] Status settle_dismissed(Turn turn);
  [[nodiscard]] bool is_interrupted(Token& token, bool may_have_been_cut_short);

  // resumption.ipp
  void resume(Turn turn);
  void link_children(Turn turn, const std::vector<Token*>& tokens);
  void fire_overdue_timer(Turn turn);
  [[nodiscard]] bool advance_warily(Turn turn);
  void recover_attempts(Turn turn, const std::vector<Token*>& attempts, bool was_cut_short);
  void convict(Turn turn, const std::vector<Token*>& attempts);
  void put_under_suspicion(Turn turn, Suspicion suspicion, bool is_accused);
  void lift_suspicion_if_cleared();
  void set_suspicion(Suspicion suspicion);

  Vault& vault_;
  Actor& actor_;
  Account account_;
  Writer unsent_;
  std::optional<Moment> now_;  // Of the command that is being carried out.
  Position awaited_ = 0;
  std::uint32_t facts_since_snapshot_ = 0;
  std::size_t bytes_since_snapshot_ = 0;
  boost::container::small_vector<Held<Token*>, 2> attempts_;
  boost::container::small_vector<Held<Status>, 1> statuses_;
  std::unique_ptr<Rare> rare_;
  std::exception_ptr refusal_;
  std::uint8_t wary_decisions_ = 0;  // See advance_warily.
  Life life_ = Life::opened;
  Status newest_status_ = Status::running;  // Of those that are held or shown.
  bool has_urgent_facts_ = false;
  bool has_changed_ = false;    // Since the last settling.
  bool is_paused_ = false;      // It makes no decision and starts no attempt.
  bool must_stay_ = false;      // In memory, since its record lacks its code or its facts.
  bool has_transient_ = false;  // In its last snapshot; or, before its first turn, in the one that it came from.
  bool is_result_taken_ = false;
  bool has_last_record_ = false;
  bool is_resident_ = true;
  bool has_more_decisions_ = false;
};

}  // namespace loomwork::detail::durable
