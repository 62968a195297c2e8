/* transports/ip/choice.h: chooses the IP interface for this process's traffic.
 * UCX would use every interface and take every address for reachable, so a docker0 or an unplugged network
 * would stop the job. The choice is made once, before UCX starts, unless UCX_NET_DEVICES has made it.
 * Threads: the caller holds the process lock until the choice is final. After that, any. */
#pragma once
#include "transports/ip/interface.h"

#define HY_CHOICE_VARIABLE "UCX_NET_DEVICES"
/* For hy_job_asked: the contact of the process that spawned this job. */
#define HY_PARENT_CONTACT_KEY "parent_contact"

/* Collective over a job on several hosts. It chooses the best network that joins them all, if there is one.
 */
int hy_choice_agree(int host_count);
/* Chooses the interface with this address, through which another job has been reached. It does nothing if the
 * address is not this host's, or if the choice has been made. */
void hy_choice_suggest(hy_ip own_address);
/* Makes the choice final. If nothing has been chosen, that is the best interface. */
void hy_choice_settle(void);

/* The chosen interfaces, or before the choice all that could be. */
void hy_choice_interfaces(hy_interfaces *out);
/* Whether connections to other ports than UCX's may be expected to get through. */
bool hy_choice_may_probe(void);
