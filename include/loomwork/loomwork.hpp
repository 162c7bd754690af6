// The core of loomwork. See also <loomwork/asio.hpp>, <loomwork/spdlog.hpp> and <loomwork/testing.hpp>.
#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <loomwork/activity/call.hpp>
#include <loomwork/activity/context.hpp>
#include <loomwork/activity/registry.hpp>
#include <loomwork/builder/chain.hpp>
#include <loomwork/builder/dag.hpp>
#include <loomwork/builder/saga.hpp>
#include <loomwork/engine/engine.hpp>

#ifdef LOOMWORK_HEADER_ONLY
#include <loomwork/definitions.ipp>
#include <loomwork/execution.ipp>
#endif
