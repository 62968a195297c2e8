/* bench/program/survey/survey.h: --survey, which checks the nodes, the links and the set-up of an allocation.
 * Ownership: rank 0 holds the results. All functions are collective over the job, unless they say otherwise.
 */
#pragma once
#include "../bench.h"

/* Starts and ends MPI. Returns the exit status: 0, or one of these. */
enum { SURVEY_WRONG_DATA = 1, SURVEY_SLOW = 3 };
int survey_run(void);

enum { SURVEY_MOST_LANES = 16 };

typedef struct survey_rank {
  char host[64];
  bench_gpu gpu; /* zeroed if it has none */
  int node;
} survey_rank;

/* A node's *lanes* are the ranks that measure for it: one on each GPU, or else a few that lie far apart. */
typedef struct survey_node {
  int lane_count, lanes[SURVEY_MOST_LANES];
} survey_node;

/* What may be wrong with a rank's set-up. setup.c has the words. */
typedef enum survey_flaw {
  SURVEY_NO_GPU,
  SURVEY_SHARED_GPU,
  SURVEY_FAR_FROM_GPU,
  SURVEY_NO_GDRCOPY,
  SURVEY_NO_IPC,
  SURVEY_UCX_LACKS_CUDA,
  SURVEY_NO_PEER_MEMORY,
  SURVEY_NO_RDMA,
  SURVEY_PORTS_DOWN,
  SURVEY_RDMA_UNUSED,
  SURVEY_LOCK_LIMIT,
  SURVEY_SHARED_CORE,
  SURVEY_FLAWS
} survey_flaw;

typedef struct survey {
  int rank, size, node_count;
  survey_rank *ranks; /* every rank has these two */
  survey_node *nodes;
  bool gpus;      /* all ranks have one */
  unsigned flaws; /* this rank's, a bit for each */
} survey;

/* The links of one kind. */
typedef struct survey_set {
  bool between_nodes, device;
  struct survey_link *links;
  int count;
  bool complete; /* there was time for all pairs */
} survey_set;

typedef struct survey_link {
  int ends[2], lanes[2]; /* ranks, and their positions in their nodes */
  bool wrong;
  double latency, bandwidth;             /* in seconds and bytes a second; 0 if it was not measured */
  double usual_latency, usual_bandwidth; /* what it is compared with */
} survey_link;

/* layout.c */
void survey_lay_out(survey *s, const bench_gpu *gpu);
/* Local. Prints the hosts of those ranks, or with `as_ranks` each rank with its host and GPU. */
void survey_print_ranks(const survey *s, const int *ranks, int count, bool as_ranks);

/* link.c. Opening and closing are local. */
void survey_open_buffers(const survey *s, bool device);
void survey_close_buffers(void);
/* For the link's two ends. The first gets the figures, and decides whether there is time before `deadline`.
 */
void survey_measure(survey *s, survey_link *link, double deadline);

/* judge.c, for rank 0 alone. */
double survey_median(double *values, int count); /* sorts them; the upper of two */
void survey_compare(const survey *s, survey_set *set);
/* 1 for a link that is as good as usual. Below SURVEY_SLOW_SHARE it is slow. */
double survey_share(const survey_link *link);
#define SURVEY_SLOW_SHARE 0.7
/* Prints the slow nodes and links and those that moved wrong data, and returns the status. It sorts them. */
int survey_name_links(const survey *s, survey_set *set);

/* map.c, for rank 0 alone. */
void survey_draw(const survey *s, const survey_set *set);

/* cores.c. Names the ranks that compute slowly, and returns the status on rank 0. */
int survey_check_cores(const survey *s);

/* setup.c. It comes last, since the measurements find some flaws. */
void survey_check_setup(survey *s);
