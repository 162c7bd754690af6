#include <loomwork/durability.ipp>
