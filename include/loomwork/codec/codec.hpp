// Values to MessagePack and back: `storable<T>`, `encode` and `decode` of form.hpp, with every form they dispatch to.
#pragma once

#include <loomwork/codec/alternatives.hpp>
#include <loomwork/codec/containers.hpp>
#include <loomwork/codec/described.hpp>
#include <loomwork/codec/form.hpp>
#include <loomwork/codec/json_form.hpp>
#include <loomwork/codec/scalars.hpp>
