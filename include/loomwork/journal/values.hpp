// Variables, payloads and faults as they lie in facts and snapshots. A large value lies apart, in its instance's annex,
// and is written once however many facts and snapshots name it.
#pragma once

#include <algorithm>
#include <loomwork/data/encoded.hpp>
#include <loomwork/journal/fields.hpp>
#include <loomwork/journal/seal.hpp>
#include <loomwork/machine/state.hpp>
#include <map>
#include <set>

namespace loomwork::detail::journal {

inline constexpr std::size_t large_value = std::size_t{4} << 10U;
inline constexpr std::size_t largest_value = std::size_t{64} << 20U;

enum class ValueForm : std::uint8_t {
  unset,
  in_place,
  apart,
  transient,  // It was in memory when this was written,
  lost,       // or had ended with an earlier process.
  as_before,  // What the frame before this one has under the same name.
};
BOOST_DESCRIBE_ENUM(ValueForm, unset, in_place, apart, transient, lost, as_before)

/// The large values of one instance.
struct LargeValues : Pooled {
  struct Known {
    Value value;  // Keeps its identity from being used again.
    std::uint64_t number;
  };

  void remember(const Value& value, std::uint64_t number) {
    if (known.size() >= prune_at) {
      std::erase_if(known, [](const auto& each) { return !each.second.value.has_copies(); });
      prune_at = (2 * known.size()) + 1;
    }
    if (value.identity() != nullptr) known.insert_or_assign(value.identity(), Known{value, number});
    stored.insert(number);
  }

  std::map<const void*, Known> known;
  std::size_t prune_at = 0;
  std::set<std::uint64_t> stored;
};

/// What one instance keeps apart from its record.
struct Annex {
  LargeValues& large() {
    if (!values) values = std::make_unique<LargeValues>();
    return *values;
  }

  /// Takes back the values that were set apart for a fact that could not be written.
  void forget_from(std::uint64_t number) {
    next_value = number;
    if (!values) return;
    values->stored.erase(values->stored.lower_bound(number), values->stored.end());
    std::erase_if(values->known, [&](const auto& each) { return each.second.number >= number; });
  }

  std::uint64_t next_value = 0;
  std::unique_ptr<LargeValues> values;
  Changes unsent;  // To be committed no later than what names them. Not sealed yet.
};

/// The typed catches of all of an engine's workflows. A child's failure is tried against them while its type is known.
using CatchTypes = std::vector<Catcher>;

enum class FaultForm : std::uint8_t { other, failure, timed_out, write_conflict };
BOOST_DESCRIBE_ENUM(FaultForm, other, failure, timed_out, write_conflict)

class ValuePacker : public Packer {
 public:
  ValuePacker(Writer& out, InstanceId id, Annex& annex, const CatchTypes* catch_types) noexcept
      : Packer{out}, id_(id), annex_(annex), catch_types_(catch_types) {}

  /// `kind` and `name` say what it is, for the UnstorableValue that this may throw.
  void value(const Value& value, const char* kind, const Name& name) {
    const Encoded* const encoded = Encoded::in(value);
    if (value.empty()) {
      (*this)(ValueForm::unset);
    } else if (value.type().is_transient) {
      has_transient = true;
      (*this)(ValueForm::transient);
    } else if (encoded != nullptr && encoded->bytes().empty()) {
      (*this)(ValueForm::lost);
    } else if (annex_.values && annex_.values->known.contains(value.identity())) {
      refer_to(annex_.values->known[value.identity()].number);
    } else {
      const std::size_t start = out.size();
      (*this)(ValueForm::in_place);
      encoded != nullptr ? out.raw(encoded->bytes()) : encode_native(value, kind, name);
      const bool is_crowded = limits_size && start > largest_value;
      if (out.size() - start > (is_crowded ? sizeof(Value) : large_value)) set_apart(value, start);
    }
  }

  /// Values that `before` has too are not written again.
  void frame(const Frame& frame, const Frame* before = nullptr) {
    each_of(*this, frame.entries(), [&](const Entry& entry) {
      (*this)(entry.name, entry.version, entry.writer);
      const Entry* const same = before != nullptr ? before->find(entry.name) : nullptr;
      const bool repeats = same != nullptr && same->value.is_identical(entry.value);
      repeats ? (*this)(ValueForm::as_before) : value(entry.value, "variable", entry.name);
    });
  }

  void fault(const FaultRef& fault) const {
    (*this)(fault != nullptr);
    if (!fault) return;
    const Error& error = fault->error;
    (*this)(form_of(error.exception), error.step, error.message, error.code, fault->retryable, fault->outcome_unknown,
            fault->needs_operator, fault->restarts, index_of(fault->catcher), index_of(fault->handler));
    std::vector<std::string> caught_as = fault->caught_as.value_or(std::vector<std::string>{});
    for (std::size_t i = 0; !fault->caught_as && catch_types_ != nullptr && i < catch_types_->size(); ++i) {
      if ((*catch_types_)[i].matches(error.exception)) caught_as.emplace_back((*catch_types_)[i].type);
    }
    each_of(*this, caught_as, [&](const std::string& type) { (*this)(type); });
  }

  /// For a snapshot: once it is as long as a value may be, even small values go apart, so that a store can take it.
  bool limits_size = false;
  bool has_transient = false;
  std::vector<std::uint64_t> large_values;  // Those that it has named.

 private:
  void encode_native(const Value& value, const char* kind, const Name& name) {
    const auto subject = [&] { return concat({kind, " ", in_quotes(name.view())}); };
    if (value.type().encode == nullptr) throw UnstorableValue{why_unstorable(subject(), value.type())};
    out.limit_to(out.size() + largest_value);
    const std::exception_ptr error = outcome_of([&] { value.type().encode(out, value); });
    out.limit_to(std::numeric_limits<std::size_t>::max());
    if (!error) return;
    throw UnstorableValue{concat({subject(), " of type ", value.type().name, " cannot be stored: ",
                                  diagnose({}, error).error.message, " (a value may take up to 64 MiB)"})};
  }

  void set_apart(const Value& value, std::size_t start) {
    const std::uint64_t number = annex_.next_value++;
    annex_.unsent.push_back({key::large_value(id_, number), std::string{out.view().substr(start + 1)}});
    annex_.large().remember(value, number);
    if (out.size() > 2 * start) {  // So that an instance does not keep a buffer of that size.
      Writer small;
      small.raw(out.view().substr(0, start));
      out = std::move(small);
    }
    out.truncate(start);
    refer_to(number);
  }

  void refer_to(std::uint64_t number) {
    (*this)(ValueForm::apart, number);
    large_values.push_back(number);
  }

  static FaultForm form_of(const std::exception_ptr& exception) {
    try {
      std::rethrow_exception(exception);
    } catch (const Failure&) {
      return FaultForm::failure;
    } catch (const TimedOut&) {
      return FaultForm::timed_out;
    } catch (const WriteConflict&) {
      return FaultForm::write_conflict;
    } catch (...) {
      return FaultForm::other;
    }
  }

  InstanceId id_;
  Annex& annex_;
  const CatchTypes* catch_types_;
};

/// Throws UnstorableValue. It takes an encoding to be sure.
inline void require_storable(const Value& value, const Name& variable) {
  constexpr std::size_t usual_size = 512;
  Writer out;
  out.expect(usual_size);
  Annex annex;
  ValuePacker{out, {}, annex, nullptr}.value(value, "variable", variable);
}

/// What becomes of a transient value that is read back.
enum class Transients : std::uint8_t {
  are_lost,
  stand,  // For a state that is only written again, and so must still say that it had them.
};

class ValueUnpacker : public Unpacker {
 public:
  struct Setting {
    Source& source;
    InstanceId id;
    Annex& annex;
    const Graph& graph;
    Transients transients;
    bool has_lost_transient = false;
    std::map<std::uint64_t, Value> large_values{};  // Those that it has read.
  };

  ValueUnpacker(Reader& in, Setting& setting) noexcept : Unpacker{in}, setting_(setting) {}

  [[nodiscard]] Value value(const Value* before = nullptr) const {
    switch (next<ValueForm>()) {
      case ValueForm::unset: return {};
      case ValueForm::in_place: return Encoded::make(std::string{in.skip()});
      case ValueForm::apart: return large(in.natural());
      case ValueForm::as_before: require(before != nullptr); return *before;
      case ValueForm::transient:
        setting_.has_lost_transient = true;
        if (setting_.transients == Transients::stand) return Value::make<Transient>(transient_type_of<Transient>);
        [[fallthrough]];
      default: return Encoded::make({});
    }
  }

  [[nodiscard]] FrameRef frame(const Frame* before = nullptr) const {
    std::size_t left = in.array();
    FrameRef frame = FrameRef::with_room(left);
    for (; left > 0; --left) {
      Entry& entry = frame.edit(next<Name>());
      (*this)(entry.version, entry.writer);
      if (entry.writer >= setting_.graph.nodes.size()) entry.writer = 0;  // A child's come from its parent's graph.
      const Entry* const same = before != nullptr ? before->find(entry.name) : nullptr;
      entry.value = value(same != nullptr ? &same->value : nullptr);
    }
    return frame;
  }

  [[nodiscard]] FaultRef fault() const {
    if (!in.boolean()) return nullptr;
    Fault fault;
    Error& error = fault.error;
    const auto form = next<FaultForm>();
    (*this)(error.step, error.message, error.code, fault.retryable, fault.outcome_unknown, fault.needs_operator,
            fault.restarts, Index{fault.catcher}, Index{fault.handler});
    each_of(*this, fault.caught_as.emplace(), [&](std::string& type) { (*this)(type); });
    error.exception = exception_for(form, error);
    return std::make_shared<const Fault>(std::move(fault));
  }

 private:
  [[nodiscard]] Value large(std::uint64_t number) const {
    Value& value = setting_.large_values[number];
    if (!value.empty()) return value;
    value = Encoded::make(setting_.source.read(key::large_value(setting_.id, number), "a large value"));
    setting_.annex.large().remember(value, number);
    setting_.annex.next_value = std::max(setting_.annex.next_value, number + 1);
    return value;
  }

  static std::exception_ptr exception_for(FaultForm form, const Error& error) {
    switch (form) {
      case FaultForm::failure:
        return std::make_exception_ptr(Failure{error.code, error.message == error.code ? "" : error.message});
      case FaultForm::timed_out: return std::make_exception_ptr(TimedOut{error.message});
      case FaultForm::write_conflict: return std::make_exception_ptr(WriteConflict{error.message});
      default: return std::make_exception_ptr(std::runtime_error{error.message});
    }
  }

  Setting& setting_;
};

}  // namespace loomwork::detail::journal
