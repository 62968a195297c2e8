/* transports/shm/direct.h: the path that copies a long contiguous message once, from process to process. */
#pragma once
#include "runtime/p2p/path.h"

extern const hy_path hy_shm_direct_path;
