#include "coll/choice.h"

#include <math.h>

#include "runtime/base/settings.h"

/* Round figures for a current cluster, not measurements: 25 GB/s through memory and 100 Gbit/s cards; or
 * 200 GB/s over NVLink, 200 Gbit/s cards, and some microseconds for each operation of a GPU. The network's
 * gap is on the high side, so that the choices suit TCP too. */
const hy_machine_costs hy_host_costs = {{0.3, 0.1, 1 / 25e3}, {1.5, 0.5, 1 / 12.5e3}, 0, 1 / 12.5e3};
const hy_machine_costs hy_device_costs = {{8, 1, 1 / 200e3}, {5, 0.5, 1 / 25e3}, 8, 1 / 500e3};

enum { MOST_LEADER_BYTES = 1 << 20 /* that an alltoall may collect on one rank */ };

/* A collective on a team, or on the part, leaders or rail of one. */
typedef struct problem {
  const hy_machine_costs *machine;
  hy_link_costs link; /* between its members, as one gets it while all send */
  int size;
  const hy_levels *levels;
  double bytes;
  bool near; /* all its members are on one node, or in one NVLink domain */
} problem;

static hy_choice best(hy_coll_kind kind, const problem *p, unsigned allowed);
static double time_of(hy_coll_kind kind, problem p) { return best(kind, &p, HY_ANY_ALGORITHM).time; }

static hy_link_costs shared_card(const hy_machine_costs *machine, int sharers) {
  return (hy_link_costs){machine->network.latency, machine->network.gap * sharers,
                         machine->network.per_byte * sharers};
}

static problem in_part(const problem *p, double bytes) {
  return (problem){p->machine, p->machine->node, p->levels->widest, NULL, bytes, true};
}

static problem on_leaders(const problem *p, double bytes) {
  return (problem){p->machine, p->machine->network, p->levels->leaders.size, NULL, bytes, false};
}

static problem on_rail(const problem *p, double bytes) {
  return (problem){
      p->machine, shared_card(p->machine, p->levels->rail.card_sharers), p->levels->rail.size, NULL, bytes,
      false};
}

static int floor_log(int size) { return 31 - __builtin_clz((unsigned)size); }
static int ceil_log(int size) { return size > 1 ? floor_log(size - 1) + 1 : 0; }
/* Whether the tree of a reduction has leaves that are pairs. */
static bool has_pairs(const problem *p) { return (p->size & (p->size - 1)) != 0; }

static double messages(const problem *p, double count, double bytes) {
  return p->link.latency + count * (p->link.gap + bytes * p->link.per_byte);
}

static double copy(const problem *p, double bytes) { return bytes * p->machine->node.per_byte; }

static double combine(const problem *p, double bytes) {
  return p->machine->combine_start + bytes * p->machine->combine_per_byte;
}

static double reducing_round(const problem *p, double bytes) {
  return messages(p, 1, bytes) + combine(p, bytes);
}

/* Rounds in which each member sends the data to radix - 1 others, or receives it from them, and spends `work`
 * on each message. */
static double in_rounds(const problem *p, int radix, double work) {
  double time = 0;
  for (int64_t span = 1; span < p->size; span *= radix) {
    double count = (double)hy_min(radix - 1, (p->size - 1) / span);
    time += messages(p, count, p->bytes) + count * work;
  }
  return time;
}

/* Each of the functions below gives the time of one algorithm, or INFINITY where it does not apply. */

/* A member meets every other, 64 at a time. Those of its own part take the other link meanwhile. */
static double direct(const problem *p, int delayed) {
  double windows = floor((p->size - 1) / 64.0) * p->link.latency;
  if (p->levels == NULL) return messages(p, p->size - 1, p->bytes) + windows;
  problem part = in_part(p, p->bytes);
  return fmax(messages(p, p->size - part.size + delayed, p->bytes),
              messages(&part, part.size - 1, p->bytes)) +
         windows;
}

/* The members of a part all begin with the same rank of the next, and so delay each other. */
static double all_direct(const problem *p, int unused) {
  (void)unused;
  return direct(p, p->levels != NULL && p->levels->widest <= HY_MODEL_CARDS ? p->levels->widest - 1 : 0);
}

static double spread(const problem *p, int radix) { return in_rounds(p, radix, 0); }

static double barrier_leaders(const problem *p, int unused) {
  (void)unused;
  return 2 * time_of(HY_COLL_BCAST, in_part(p, 0)) + time_of(HY_COLL_BARRIER, on_leaders(p, 0));
}

static double bcast_pipeline(const problem *p, int pieces) {
  return (pieces - 1 + ceil_log(p->size)) * messages(p, 1, p->bytes / pieces);
}

static double bcast_leaders(const problem *p, int unused) {
  (void)unused;
  return time_of(HY_COLL_BCAST, on_leaders(p, p->bytes)) + time_of(HY_COLL_BCAST, in_part(p, p->bytes));
}

/* The stages inside the parts overlap those between them. */
static double in_chunks(int chunks, double before, double across, double after, double inside) {
  return before + across + after + (chunks - 1) * fmax(across, inside);
}

static double bcast_rails(const problem *p, int chunks) {
  double chunk = p->bytes / chunks, slice = chunk / p->levels->narrowest;
  double before = time_of(HY_COLL_BCAST, in_part(p, chunk)),
         after = time_of(HY_COLL_ALLGATHER, in_part(p, slice));
  return in_chunks(chunks, before, time_of(HY_COLL_BCAST, on_rail(p, slice)), after, fmax(before, after));
}

/* A gather has one root, who shares its card with nobody. */
static problem at_root(const problem *p) {
  problem root = *p;
  if (p->levels != NULL) root.link = p->machine->network;
  return root;
}

static double gather_direct(const problem *p, int unused) {
  (void)unused;
  problem root = at_root(p);
  return direct(&root, 0);
}

/* The lower branches lie inside the parts, if those are runs of ranks. */
static double gather_tree(const problem *p, int radix) {
  problem root = at_root(p), part = p->levels != NULL && p->levels->in_order ? in_part(p, 0) : root;
  double time = 0;
  for (int64_t width = 1; width < p->size; width *= radix) {
    double count = (double)hy_min(radix - 1, (p->size - 1) / width),
           blocks = (double)(hy_min(width * radix, p->size) - width);
    time += messages(width * radix <= part.size ? &part : &root, count, blocks / count * p->bytes);
  }
  return time;
}

static double gather_leaders(const problem *p, int unused) {
  (void)unused;
  return time_of(HY_COLL_GATHER, in_part(p, p->bytes)) +
         time_of(HY_COLL_GATHER, on_leaders(p, p->bytes * p->levels->widest)) + copy(p, p->bytes * p->size);
}

/* Each batch pays the network's latency only if its senders have waited for the batch before. */
static double relay_on_rails(const problem *p, int most_batches, bool in_step) {
  problem part = in_part(p, 0), rail = on_rail(p, 0);
  double relayed = (double)(p->size - part.size) / p->levels->narrowest,
         batches = fmin(relayed, most_batches);
  double across = messages(&rail, relayed / batches, p->bytes);
  double inside = messages(&part, relayed / batches * (part.size - 1), p->bytes);
  return fmax(across, messages(&part, part.size - 1, p->bytes)) +
         (batches - 1) * fmax(in_step ? across : across - rail.link.latency, inside) + inside;
}

static double gather_rails(const problem *p, int batches) { return relay_on_rails(p, batches, false); }
static double allgather_rails(const problem *p, int batches) { return relay_on_rails(p, batches, true); }

/* Ranks that share cards come from the network at different times. The long messages of the early ones then
 * hold up the short ones of the late, which costs a quarter or more in halyard-model. */
static double allgather_doubling(const problem *p, int radix) {
  double hindrance = p->near && p->size > HY_MODEL_CARDS ? 1.25 : 1;
  double time = copy(p, p->bytes) + hindrance * (p->size - 1) * p->bytes * p->link.per_byte;
  /* After the first round, a run may wrap round and take a second message. */
  for (int64_t held = 1; held < p->size; held *= radix)
    time += messages(p, (double)(hy_min(radix - 1, (p->size - 1) / held) + (held > 1)), 0);
  return time;
}

/* Varying blocks are packed first. */
static double allgatherv_doubling(const problem *p, int radix) {
  return allgather_doubling(p, radix) + copy(p, p->bytes * p->size);
}

static double allgather_leaders(const problem *p, int unused) {
  (void)unused;
  double total = p->bytes * p->size;
  return time_of(HY_COLL_GATHER, in_part(p, p->bytes)) +
         time_of(HY_COLL_ALLGATHER, on_leaders(p, p->bytes * p->levels->widest)) +
         time_of(HY_COLL_BCAST, in_part(p, total)) + (p->levels->in_order ? 0 : copy(p, total));
}

static double bundled(const problem *p, hy_coll_kind kind) {
  if (p->levels->narrowest != p->levels->widest) return INFINITY;
  return time_of(kind, on_rail(p, p->bytes)) + time_of(kind, in_part(p, p->bytes * p->levels->rail.size)) +
         (p->levels->in_order ? 0 : copy(p, p->bytes * p->size));
}

static double gather_bundled(const problem *p, int unused) {
  (void)unused;
  return bundled(p, HY_COLL_GATHER);
}

static double allgather_bundled(const problem *p, int unused) {
  (void)unused;
  return bundled(p, HY_COLL_ALLGATHER);
}

/* Each round packs, sends and unpacks all blocks but a share of 1 / radix. */
static double alltoall_doubling(const problem *p, int radix) {
  double total = p->bytes * p->size, time = 3 * copy(p, total);
  for (int64_t span = 1; span < p->size; span *= radix) {
    double count = (double)hy_min(radix - 1, (p->size - 1) / span);
    double moved = span * radix > p->size ? (double)(p->size - span) * p->bytes : total * count / radix;
    time += messages(p, count, moved / count) + 2 * copy(p, moved);
  }
  return time;
}

static double alltoall_leaders(const problem *p, int unused) {
  (void)unused;
  double row = p->bytes * p->size, rows = row * p->levels->widest;
  if (rows > MOST_LEADER_BYTES) return INFINITY;
  return 2 * time_of(HY_COLL_GATHER, in_part(p, row)) + 2 * copy(p, rows) +
         time_of(HY_COLL_ALLTOALL, on_leaders(p, rows / p->levels->leaders.size));
}

static double alltoall_rails(const problem *p, int unused) {
  (void)unused;
  if (p->levels->narrowest != p->levels->widest) return INFINITY;
  return time_of(HY_COLL_ALLTOALL, in_part(p, p->bytes * p->levels->rail.size)) +
         time_of(HY_COLL_ALLTOALL, on_rail(p, p->bytes * p->levels->widest)) +
         (p->levels->in_order ? 2 : 4) * copy(p, p->bytes * p->size);
}

/* The first round has up to twice the operands, since it takes in the pairs. In later rounds of an allreduce,
 * a single rank may have to serve both of a pair. */
static double reduction_rounds(const problem *p, int radix, bool to_all) {
  int leaves = 1 << floor_log(p->size), pairs = p->size - leaves;
  double time = 0;
  for (int64_t span = 1; span < leaves; span *= radix) {
    int64_t group = hy_min(radix, leaves / span), paired = hy_min((pairs + span - 1) / span, group);
    int64_t operands = group - 1 + (span == 1 ? paired : 0);
    int64_t served = span == 1 || !to_all ? 0 : pairs < span * group ? paired : pairs / span % group;
    time += messages(p, (double)(operands + hy_min(served, group - 1)), p->bytes) +
            (double)operands * combine(p, p->bytes);
  }
  return time;
}

static double reduce_tree(const problem *p, int radix) { return reduction_rounds(p, radix, false); }
static double allreduce_doubling(const problem *p, int radix) { return reduction_rounds(p, radix, true); }

/* Recursive halving, or its reverse. In stretches, pairs work on a half each. Otherwise the first round
 * has more operands, and the reverse ends with one rank of a pair telling the other. */
static double halving(const problem *p, int parameter, bool reverse) {
  int leaves = 1 << floor_log(p->size), halves = parameter == HY_IN_STRETCHES && has_pairs(p) ? 2 : 1;
  int radix = (int)hy_max(parameter, 2);
  double time = 0, bytes = p->bytes / halves;
  if (has_pairs(p) && (halves == 2 || reverse))
    time = reverse ? messages(p, 1, bytes) : reducing_round(p, bytes);
  for (int64_t span = 1; span < leaves; span *= radix) {
    int64_t group = hy_min(radix, leaves / span);
    int64_t extra = span == 1 && halves == 1 && !reverse ? hy_min(p->size - leaves, group) : 0;
    double count = (double)(halves * (group - 1) + extra);
    bytes /= (double)group;
    time += messages(p, count, bytes) + (reverse ? 0 : count * combine(p, bytes));
  }
  return time;
}

static double halving_and_back(const problem *p, int radix) {
  return halving(p, radix, false) + halving(p, radix, true);
}

/* The first rounds stay inside the parts, if those are runs of ranks. Last, the results go to their ranks. */
static double reduce_scatter_halving(const problem *p, int radix) {
  double last = p->size > 2 ? messages(p, 1 + has_pairs(p), p->bytes / p->size / (1 + has_pairs(p))) : 0;
  if (p->levels == NULL || !p->levels->in_order) return halving(p, radix, false) + last;
  int leaves = 1 << floor_log(p->size);
  int64_t near = 1; /* the leaves that the rounds inside a part join */
  while (near * hy_max(radix, 2) * (has_pairs(p) ? 2 : 1) <= p->levels->widest) near *= hy_max(radix, 2);
  if (near == 1) return halving(p, radix, false) + last;
  problem all = *p, part = in_part(p, p->bytes);
  /* Those rounds alone, on each kind of link. */
  all.size = part.size = (int)(near + hy_min(p->size - leaves, near - 1));
  return halving(p, radix, false) - halving(&all, radix, false) + halving(&part, radix, false) + last;
}

/* An allreduce, of which each rank keeps its block. */
static double reduce_scatter_whole(const problem *p, int unused) {
  (void)unused;
  return time_of(HY_COLL_ALLREDUCE, *p);
}

/* The widest branch has the longest first rounds. The members of the narrowest have the most to send, and
 * their last message may find others ahead of it. */
static double reduce_scatter_direct(const problem *p, int rounds) {
  double block = p->bytes / p->size;
  if (rounds == 1)
    return p->size > HY_MOST_OPERANDS ? INFINITY
                                      : messages(p, p->size - 1, block) + (p->size - 1) * combine(p, block);
  int count = hy_top_branches(p->size, rounds), leaves = 1 << floor_log(p->size), width = leaves / count;
  if (count > HY_MOST_OPERANDS || rounds > floor_log(p->size)) return INFINITY;
  problem widest = *p;
  widest.size = width + (int)hy_min(p->size - leaves, width);
  double sent = ceil((double)p->size / (width + (double)hy_max(p->size - 2 * leaves + width, 0)));
  return reduce_scatter_direct(&widest, rounds - 1) + messages(p, sent, block) +
         count * 2 / 3.0 * block * p->link.per_byte + (count - 1) * combine(p, block);
}

static double reduce_scatter_leaders(const problem *p, int unused) {
  (void)unused;
  if (!p->levels->in_order) return INFINITY;
  return time_of(HY_COLL_REDUCE, in_part(p, p->bytes)) +
         time_of(HY_COLL_REDUCE_SCATTER, on_leaders(p, p->bytes)) +
         time_of(HY_COLL_GATHER, in_part(p, p->bytes / p->size));
}

static double reduce_scatter_rails(const problem *p, int unused) {
  (void)unused;
  if (p->levels->narrowest != p->levels->widest) return INFINITY;
  return copy(p, p->bytes) + time_of(HY_COLL_REDUCE_SCATTER, in_part(p, p->bytes)) +
         time_of(HY_COLL_REDUCE_SCATTER, on_rail(p, p->bytes / p->levels->widest));
}

static double reduce_leaders(const problem *p, int unused) {
  (void)unused;
  return time_of(HY_COLL_REDUCE, in_part(p, p->bytes)) + time_of(HY_COLL_REDUCE, on_leaders(p, p->bytes));
}

static double reduction_on_rails(const problem *p, int chunks, hy_coll_kind across, hy_coll_kind last) {
  double chunk = p->bytes / chunks, slice = chunk / p->levels->narrowest;
  double before = time_of(HY_COLL_REDUCE_SCATTER, in_part(p, chunk)),
         after = time_of(last, in_part(p, slice));
  return in_chunks(chunks, before, time_of(across, on_rail(p, slice)), after, before + after);
}

static double reduce_rails(const problem *p, int chunks) {
  return reduction_on_rails(p, chunks, HY_COLL_REDUCE, HY_COLL_GATHERV);
}

static double allreduce_leaders(const problem *p, int unused) {
  (void)unused;
  return time_of(HY_COLL_REDUCE, in_part(p, p->bytes)) + time_of(HY_COLL_ALLREDUCE, on_leaders(p, p->bytes)) +
         time_of(HY_COLL_BCAST, in_part(p, p->bytes));
}

static double allreduce_rails(const problem *p, int chunks) {
  return reduction_on_rails(p, chunks, HY_COLL_ALLREDUCE, HY_COLL_ALLGATHER);
}

static double scan_doubling(const problem *p, int radix) { return in_rounds(p, radix, combine(p, p->bytes)); }

static double scan_leaders(const problem *p, int unused) {
  (void)unused;
  if (!p->levels->in_order) return INFINITY;
  problem part = in_part(p, p->bytes), leaders = on_leaders(p, p->bytes);
  leaders.size--;
  return time_of(HY_COLL_SCAN, part) + messages(&leaders, 1, p->bytes) + time_of(HY_COLL_SCAN, leaders) +
         time_of(HY_COLL_BCAST, part) + combine(p, p->bytes);
}

static double scan_rails(const problem *p, int unused) {
  (void)unused;
  if (!p->levels->in_order) return INFINITY;
  problem slices = in_part(p, p->bytes / p->levels->narrowest), rail = on_rail(p, slices.bytes);
  rail.size--;
  return time_of(HY_COLL_SCAN, in_part(p, p->bytes)) + time_of(HY_COLL_GATHERV, slices) +
         messages(&rail, 1, rail.bytes) + time_of(HY_COLL_SCAN, rail) + time_of(HY_COLL_ALLGATHER, slices) +
         combine(p, p->bytes);
}

static double scan_pipeline(const problem *p, int pieces) {
  double piece = p->bytes / pieces;
  if (p->levels == NULL || !p->levels->in_order) return (p->size - 2 + pieces) * reducing_round(p, piece);
  problem part = in_part(p, 0), leaders = on_leaders(p, 0);
  return (p->size - leaders.size) * reducing_round(&part, piece) +
         (leaders.size - 2 + pieces) * reducing_round(&leaders, piece);
}

/* Which teams an algorithm is for. One that ignores the parts of a divided team could send the same data over
 * a slow link many times, or change the order of a reduction. */
enum { FLAT = 1, DIVIDED = 2, BOTH = 3 };

/* The parameter doubles, or else grows by a quarter. */
enum { POWERS_OF_TWO, ANY };

static const struct row {
  hy_coll_kind kind;
  hy_algorithm algorithm;
  int teams;
  double (*time)(const problem *p, int parameter);
  int least, most; /* of the parameter */
  int values;
} table[] = {
    {HY_COLL_BARRIER, HY_DOUBLING, BOTH, spread, 2, 16, ANY},
    {HY_COLL_BARRIER, HY_LEADERS, DIVIDED, barrier_leaders, 1, 1, POWERS_OF_TWO},
    {HY_COLL_BCAST, HY_TREE, FLAT, spread, 2, 16, ANY},
    {HY_COLL_BCAST, HY_PIPELINE, FLAT, bcast_pipeline, 2, 128, POWERS_OF_TWO},
    {HY_COLL_BCAST, HY_LEADERS, DIVIDED, bcast_leaders, 1, 1, POWERS_OF_TWO},
    {HY_COLL_BCAST, HY_RAILS, DIVIDED, bcast_rails, 1, 16, POWERS_OF_TWO},
    {HY_COLL_GATHER, HY_DIRECT, BOTH, gather_direct, 1, 1, POWERS_OF_TWO},
    {HY_COLL_GATHER, HY_TREE, BOTH, gather_tree, 2, 16, POWERS_OF_TWO},
    {HY_COLL_GATHER, HY_LEADERS, DIVIDED, gather_leaders, 1, 1, POWERS_OF_TWO},
    {HY_COLL_GATHER, HY_RAILS, DIVIDED, gather_rails, 1, 8, POWERS_OF_TWO},
    {HY_COLL_GATHER, HY_BUNDLED, DIVIDED, gather_bundled, 1, 1, POWERS_OF_TWO},
    {HY_COLL_GATHERV, HY_DIRECT, BOTH, gather_direct, 1, 1, POWERS_OF_TWO},
    {HY_COLL_ALLGATHER, HY_DIRECT, FLAT, all_direct, 1, 1, POWERS_OF_TWO},
    {HY_COLL_ALLGATHER, HY_DOUBLING, BOTH, allgather_doubling, 2, 16, ANY},
    {HY_COLL_ALLGATHER, HY_LEADERS, DIVIDED, allgather_leaders, 1, 1, POWERS_OF_TWO},
    {HY_COLL_ALLGATHER, HY_RAILS, DIVIDED, allgather_rails, 1, 8, POWERS_OF_TWO},
    {HY_COLL_ALLGATHER, HY_BUNDLED, DIVIDED, allgather_bundled, 1, 1, POWERS_OF_TWO},
    {HY_COLL_ALLGATHERV, HY_DIRECT, FLAT, all_direct, 1, 1, POWERS_OF_TWO},
    {HY_COLL_ALLGATHERV, HY_DOUBLING, BOTH, allgatherv_doubling, 2, 16, ANY},
    {HY_COLL_ALLGATHERV, HY_LEADERS, DIVIDED, allgather_leaders, 1, 1, POWERS_OF_TWO},
    {HY_COLL_ALLGATHERV, HY_RAILS, DIVIDED, allgather_rails, 1, 8, POWERS_OF_TWO},
    {HY_COLL_ALLTOALL, HY_DIRECT, BOTH, all_direct, 1, 1, POWERS_OF_TWO},
    {HY_COLL_ALLTOALL, HY_DOUBLING, BOTH, alltoall_doubling, 2, 512, ANY},
    {HY_COLL_ALLTOALL, HY_LEADERS, DIVIDED, alltoall_leaders, 1, 1, POWERS_OF_TWO},
    {HY_COLL_ALLTOALL, HY_RAILS, DIVIDED, alltoall_rails, 1, 1, POWERS_OF_TWO},
    {HY_COLL_REDUCE, HY_TREE, FLAT, reduce_tree, 2, HY_MOST_REDUCTION_RADIX, POWERS_OF_TWO},
    {HY_COLL_REDUCE, HY_HALVING, FLAT, halving_and_back, HY_IN_STRETCHES, HY_MOST_REDUCTION_RADIX,
     POWERS_OF_TWO},
    {HY_COLL_REDUCE, HY_LEADERS, DIVIDED, reduce_leaders, 1, 1, POWERS_OF_TWO},
    {HY_COLL_REDUCE, HY_RAILS, DIVIDED, reduce_rails, 1, 16, POWERS_OF_TWO},
    {HY_COLL_ALLREDUCE, HY_DOUBLING, FLAT, allreduce_doubling, 2, HY_MOST_REDUCTION_RADIX, POWERS_OF_TWO},
    {HY_COLL_ALLREDUCE, HY_HALVING, FLAT, halving_and_back, HY_IN_STRETCHES, HY_MOST_REDUCTION_RADIX,
     POWERS_OF_TWO},
    {HY_COLL_ALLREDUCE, HY_LEADERS, DIVIDED, allreduce_leaders, 1, 1, POWERS_OF_TWO},
    {HY_COLL_ALLREDUCE, HY_RAILS, DIVIDED, allreduce_rails, 1, 16, POWERS_OF_TWO},
    {HY_COLL_REDUCE_SCATTER, HY_HALVING, BOTH, reduce_scatter_halving, HY_IN_STRETCHES,
     HY_MOST_REDUCTION_RADIX, POWERS_OF_TWO},
    {HY_COLL_REDUCE_SCATTER, HY_DOUBLING, BOTH, reduce_scatter_whole, 1, 1, POWERS_OF_TWO},
    {HY_COLL_REDUCE_SCATTER, HY_DIRECT, FLAT, reduce_scatter_direct, 1, 16, ANY},
    {HY_COLL_REDUCE_SCATTER, HY_LEADERS, DIVIDED, reduce_scatter_leaders, 1, 1, POWERS_OF_TWO},
    {HY_COLL_REDUCE_SCATTER, HY_RAILS, DIVIDED, reduce_scatter_rails, 1, 1, POWERS_OF_TWO},
    {HY_COLL_SCAN, HY_LEADERS, DIVIDED, scan_leaders, 1, 1, POWERS_OF_TWO},
    {HY_COLL_SCAN, HY_RAILS, DIVIDED, scan_rails, 1, 1, POWERS_OF_TWO},
    {HY_COLL_SCAN, HY_DOUBLING, BOTH, scan_doubling, 2, 16, ANY},
    {HY_COLL_SCAN, HY_PIPELINE, BOTH, scan_pipeline, 1, 1024, POWERS_OF_TWO},
};

static hy_choice best(hy_coll_kind kind, const problem *p, unsigned allowed) {
  if (p->size == 1) return (hy_choice){HY_DIRECT, 1, 0};
  hy_choice choice = {HY_DIRECT, 1, INFINITY};
  for (const struct row *row = table; row < table + HY_LENGTH(table); row++) {
    if (row->kind != kind || (allowed & HY_ONLY(row->algorithm)) == 0) continue;
    if ((row->teams & (p->levels != NULL ? DIVIDED : FLAT)) == 0) continue;
    /* The parameter stops growing once it has clearly passed its best. */
    double least = INFINITY;
    for (int parameter = row->least; parameter <= row->most;
         parameter += row->values == ANY ? (parameter + 3) / 4 : parameter) {
      double time = row->time(p, parameter);
      if (time < choice.time) choice = (hy_choice){row->algorithm, parameter, time};
      if (time > 1.2 * least) break;
      least = fmin(least, time);
    }
  }
  return choice;
}

/* Ranks that share cores do not send side by side, and each hop wakes a process. So the fewest messages and
 * hops win, until the data is long (halyard-bench, 8 ranks on two AMD EPYC cores). */
static hy_choice choose_oversubscribed(hy_coll_kind kind, int size, int64_t bytes) {
  enum { LONG_REDUCTION_BYTES = 32 * 1024, LONG_ALLGATHER_BYTES = 256 * 1024, SHORT_BLOCK_BYTES = 256 };
  switch (kind) {
    case HY_COLL_BARRIER:
    case HY_COLL_BCAST:
      return (hy_choice){HY_TREE, size, 0};
    case HY_COLL_REDUCE:
      return (hy_choice){HY_TREE, 2, 0};
    case HY_COLL_ALLREDUCE:
    case HY_COLL_REDUCE_SCATTER:
      return bytes < LONG_REDUCTION_BYTES ? (hy_choice){HY_TREE, 2, 0}
                                          : (hy_choice){HY_HALVING, HY_IN_STRETCHES, 0};
    case HY_COLL_ALLGATHER:
    case HY_COLL_ALLGATHERV:
      return (hy_choice){size > 4 && bytes * size <= LONG_ALLGATHER_BYTES ? HY_LEADERS : HY_DIRECT, 1, 0};
    case HY_COLL_ALLTOALL:
      return (hy_choice){size >= 8 && bytes <= SHORT_BLOCK_BYTES ? HY_DOUBLING : HY_DIRECT, 2, 0};
    case HY_COLL_SCAN:
      return (hy_choice){HY_PIPELINE, (int)hy_min(bytes / (256 * 1024) + 1, 1024), 0};
    default:
      return (hy_choice){HY_DIRECT, 1, 0};
  }
}

hy_choice hy_algorithm_for(hy_coll_kind kind, const hy_team *team, bool on_gpus, int64_t bytes,
                           unsigned allowed) {
  const hy_machine_costs *machine = on_gpus ? &hy_device_costs : &hy_host_costs;
  bool near = team->on_node || (team->by_domain && team->levels == NULL);
  /* A reduction that must keep the order of the ranks sees no parts. */
  bool divided = kind == HY_COLL_SCAN || (allowed & (HY_ONLY(HY_LEADERS) | HY_ONLY(HY_RAILS))) != 0;
  problem p = {machine,       near ? machine->node : shared_card(machine, (int)hy_max(team->card_sharers, 1)),
               team->size,    divided ? team->levels : NULL,
               (double)bytes, near};
  if (HY_UNLIKELY(hy_settings.collective_algorithm != 0)) {
    hy_choice preferred = best(kind, &p, allowed & HY_ONLY(hy_settings.collective_algorithm - 1));
    if (preferred.time < INFINITY) return preferred;
  }
  if (team->oversubscribed && team->size > 2 && team->levels == NULL) {
    hy_choice choice = choose_oversubscribed(kind, team->size, bytes);
    if ((allowed & HY_ONLY(choice.algorithm)) != 0) return choice;
  }
  return best(kind, &p, allowed);
}
