#include <loomwork/definitions.ipp>
