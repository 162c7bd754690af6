#include <loomwork/execution.ipp>
