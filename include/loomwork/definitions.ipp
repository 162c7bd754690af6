// The bodies of all that defines a workflow: compiled once, or inline in the header-only core.
#pragma once

#include <loomwork/builder/compiler.ipp>
#include <loomwork/builder/compiler_dag.ipp>
#include <loomwork/builder/draft.ipp>
#include <loomwork/graph/assembler.ipp>
#include <loomwork/graph/diagram.ipp>
#include <loomwork/graph/workflow.ipp>
