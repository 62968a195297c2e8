// The tests' kernel that makes partitioned calls. It has one thread. A GPU repeats its step until that
// returns true, and so does the stand-in, which cannot spin.
#pragma once
#include <mpi-ext.h>

struct PartitionKernel {
  MPIX_Prequest send, receive;
  int sends, receives;  // how many partitions it marks, and waits for
  const int *in;        // once it has them all, it copies `count` ints of this to `seen`
  int *seen;
  int count;
  bool lockstep;  // it marks each partition only when the one before has arrived
  int stride;     // from one partition that it marks to the next
  int marked, arrived;
};

#ifdef HALYARD_DEVICE
HALYARD_DEVICE bool partition_step(PartitionKernel *k) {
  for (int flag = 1; flag && (k->marked < k->sends || k->arrived < k->receives);) {
    while (k->marked < k->sends && (!k->lockstep || k->marked <= k->arrived))
      MPIX_Pready(k->stride * k->marked++, k->send);
    if (k->arrived == k->receives) continue;
    MPIX_Parrived(k->receive, k->arrived, &flag);
    k->arrived += flag;
  }
  if (k->arrived < k->receives) return false;
  for (int i = 0; i < k->count; i++) *HALYARD_REACH(&k->seen[i]) = *HALYARD_REACH(&k->in[i]);
  return true;
}
#endif
