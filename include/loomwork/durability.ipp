// The bodies of all that stores a workflow's instances: compiled once, or inline in the header-only core.
#pragma once

#include <loomwork/durable/resumption.ipp>
#include <loomwork/durable/service.ipp>
#include <loomwork/durable/stored_ledger.ipp>
