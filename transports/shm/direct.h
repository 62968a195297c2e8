/* transports/shm/direct.h: the path that copies a long contiguous message once, from process to process. */
#pragma once

void hy_shm_direct_start(void);
