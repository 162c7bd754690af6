// For an engine with a store: the Store interface, and one that lives in memory. See also <loomwork/sqlite.hpp>.
#pragma once

#include <loomwork/loomwork.hpp>
#include <loomwork/store/memory_store.hpp>
#include <loomwork/store/store.hpp>

#ifdef LOOMWORK_HEADER_ONLY
#include <loomwork/durability.ipp>
#endif
