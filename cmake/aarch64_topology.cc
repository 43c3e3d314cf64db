// Replaces cores/groups/topology.cc in the AArch64 cross build, which has no hwloc to link.
#include "cores/groups/topology.h"

namespace catamount {

int64_t GetL2CacheBytes() { return 0; }  // Unknown: the CPU back end uses its default.

}  // namespace catamount
