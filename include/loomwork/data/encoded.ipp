#pragma once

#include <loomwork/codec/msgpack.hpp>
#include <loomwork/data/encoded.hpp>
#include <loomwork/support/text.hpp>

namespace loomwork::detail {

LOOMWORK_INLINE Encoded::~Encoded() {
  for (const Decoding* each = newest_.load(); each != nullptr;) delete std::exchange(each, each->older);
}

LOOMWORK_INLINE Value Encoded::make(std::string bytes) {
  return Value::make<Encoded>(type_of<Encoded>, std::move(bytes));
}

LOOMWORK_INLINE const Encoded* Encoded::in(const Value& value) noexcept {
  const bool may_be = value.identity() != nullptr && !value.type().suits_a_store();
  return may_be && value.holds<Encoded>(type_of<Encoded>) ? &value.as<Encoded>() : nullptr;
}

LOOMWORK_INLINE const Value& Encoded::as(const Type& type) const {
  for (const Decoding* each = newest_.load(); each != nullptr; each = each->older) {
    if (each->value.type() == type) return each->value;
  }
  if (bytes_.empty()) throw CodecError{"it is transient, and ended with its process; see restart_as_unit()"};
  if (type.decode == nullptr) throw CodecError{"that type has no codec where its Var is declared"};
  Reader in{bytes_};
  auto* const added = new Decoding{type.decode(in, type), newest_.load()};
  while (!newest_.compare_exchange_weak(added->older, added)) {
  }
  return added->value;
}

LOOMWORK_INLINE const Value* decoded(const Value* found, const Type& wanted) noexcept {
  const Encoded* const encoded = found != nullptr ? Encoded::in(*found) : nullptr;
  try {
    return encoded != nullptr ? &encoded->as(wanted) : nullptr;
  } catch (...) {
    return nullptr;  // throw_unusable finds the reason again, and knows who asked.
  }
}

LOOMWORK_INLINE void throw_unusable(std::string_view attempted, const Name& name, const Value* found,
                                    const Type& wanted) {
  const std::string start = concat({attempted, " variable ", in_quotes(name.view())});
  if (found == nullptr || found->empty()) throw VariableError{start + ", which is not set"};
  const Encoded* const encoded = Encoded::in(*found);
  if (encoded == nullptr)
    throw VariableError{concat({start, " as ", wanted.name, ", but it holds ", found->type().name})};
  std::string reason = "its Codec threw";
  try {
    static_cast<void>(encoded->as(wanted));
  } catch (const std::exception& error) {
    reason = error.what();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the reason stays as it is
  }
  throw UnreadableValue{concat({start, " as ", wanted.name, ", but its stored value cannot be read so: ", reason})};
}

LOOMWORK_INLINE std::string why_unstorable(std::string_view subject, const Type& type) {
  return concat({subject, " cannot be stored, as its type ", type.name,
                 " has no codec: describe the type or give it a loomwork::Codec before the Var or Signal is declared, "
                 "or declare the Var transient"});
}

}  // namespace loomwork::detail
