// Reads the arguments of any slot: `<Type>(constructor args...)`, `("name", callable)`, or a fragment.
#pragma once

#include <concepts>
#include <loomwork/activity/registry.hpp>
#include <loomwork/builder/part.hpp>
#include <string_view>
#include <type_traits>
#include <utility>

namespace loomwork::detail {

/// The default for a slot's type parameter: the arguments say what goes in.
struct FromArguments;

template <class T>
concept HasPart = requires(const T& fragment) {
  { fragment.as_part() } -> std::same_as<Part>;
};

/// Notes what a step says that it writes, so that an engine with a store can refuse the type before anything runs.
template <class T>
std::shared_ptr<Modifiers> modifiers_of(const T& step) {
  std::shared_ptr<Modifiers> modifiers;
  if constexpr (requires { Declared{step.declared()}; }) own(modifiers).declared.push_back(step.declared());
  return modifiers;
}

template <class T>
Part part_from(const T& fragment) {
  if constexpr (HasPart<T>) {
    return fragment.as_part();
  } else if constexpr (std::same_as<T, RegisteredStep>) {
    return {.kind = PartKind::activity, .name = fragment.name, .activity = fragment.activity};
  } else if constexpr (requires { T::default_name; }) {
    return {.kind = PartKind::activity,
            .name = Name{T::default_name},
            .activity = make_activity<T>(fragment),
            .modifiers = modifiers_of(fragment)};
  } else {
    static_assert(never<T>, "a step is <Type>(args...), (\"name\", callable), or a fragment such as steps().then<A>()");
    return {};
  }
}

template <class T>
Part part_from(std::string_view name, T&& step) {
  using Step = std::decay_t<T>;
  Part part;
  if constexpr (HasPart<Step> || std::same_as<Step, RegisteredStep>) {
    part = part_from(step);
    if (part.kind == PartKind::activity && !part.activity) return part;  // The error gives the name that is missing.
  } else {
    part.kind = PartKind::activity;
    part.modifiers = modifiers_of(step);
    part.activity = make_activity<Step>(std::forward<T>(step));
  }
  part.name = Name{name};
  part.name_is_given = true;
  return part;
}

template <class A, class... Args>
Part make_part(Args&&... args) {
  if constexpr (!std::same_as<A, FromArguments>) {
    return {
        .kind = PartKind::activity, .name = step_name_of<A>, .activity = make_activity<A>(std::forward<Args>(args)...)};
  } else if constexpr (requires { part_from(std::forward<Args>(args)...); }) {
    return part_from(std::forward<Args>(args)...);
  } else {
    static_assert(never<Args...>,
                  "a step is <Type>(args...), (\"name\", callable), or a fragment such as steps().then<A>()");
    return {};
  }
}

/// For a slot that may be left empty.
template <class A, class... Args>
Part make_optional_part(Args&&... args) {
  if constexpr (std::same_as<A, FromArguments> && sizeof...(Args) == 0) {
    return {};
  } else {
    return make_part<A>(std::forward<Args>(args)...);
  }
}

}  // namespace loomwork::detail
