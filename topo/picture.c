#include "topo/picture.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"

/* Sizes in pixels. */
enum { GAP = 12, LINE = 20, CELL = 30, GPU_WIDTH = 78, GPU_HEIGHT = 58, GPU_PITCH = GPU_WIDTH + 8, BAR = 20 };
enum { TOP = 2 * LINE + 2 * GAP, LEAST_COLUMNS = 8, LEAST_WIDTH = 560, TEXT = 256 };

static const char STYLE[] =
    "text{font:12px sans-serif;fill:#1f2933}.m{text-anchor:middle}.s{font-size:10px}.h{font:bold 16px "
    "sans-serif}"
    ".f{fill:#7b8794}rect{stroke:#9aa5b1}path{fill:none;stroke:#7b8794}.n{stroke:#3f8f29;stroke-width:2}";
static const char *const RANK_COLOURS[] = {"#a6cee3", "#fdbf6f", "#cab2d6", "#fb9a99",
                                           "#8dd3c7", "#ffed6f", "#f4b6dc", "#d9c3a3"};

typedef struct picture {
  FILE *out;
  const hy_machine *machine;
  const hy_drawn_rank *ranks;
  int rank_count;
  int gpu_x[HY_MAX_GPUS]; /* centres */
  int gpu_y;              /* the top of the row of GPUs */
  int width, height;
} picture;

static void box(const picture *p, int x, int y, int width, int height, const char *fill) {
  fprintf(p->out, "<rect x='%d' y='%d' width='%d' height='%d' rx='4' fill='%s'/>\n", x, y, width, height,
          fill);
}

static void drop_line(const picture *p, int x, int from, int to, const char *style) {
  fprintf(p->out, "<path class='%s' d='M%d %dV%d'/>\n", style, x, from, to);
}

/* Host and device names are the user's text: anything but plain ASCII is written as a character reference. */
HY_PRINTF(5) static void label(const picture *p, int x, int y, const char *style, const char *format, ...) {
  char text[TEXT];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(p->out, "<text class='%s' x='%d' y='%d'>", style, x, y);
  for (const unsigned char *c = (const unsigned char *)text; *c != '\0'; c++) {
    if (*c < ' ' || *c > '~' || strchr("<>&", *c) != NULL)
      fprintf(p->out, "&#%d;", *c < ' ' || *c > '~' ? '?' : *c);
    else
      fputc(*c, p->out);
  }
  fputs("</text>\n", p->out);
}

/* The first rank on the CPUs, or else on the GPU, and how many there are. */
static int count_tenants(const picture *p, hwloc_const_cpuset_t cpus, int gpu, int *first) {
  int count = 0;
  for (const hy_drawn_rank *rank = p->ranks; rank < p->ranks + p->rank_count; rank++) {
    bool here =
        cpus == NULL ? rank->gpu == gpu : rank->cpus != NULL && hwloc_bitmap_intersects(rank->cpus, cpus);
    if (here && count++ == 0) *first = rank->world_rank;
  }
  return count;
}

static const char *colour_of(int tenants, int rank) {
  return tenants == 0 ? "#fff" : RANK_COLOURS[rank % HY_LENGTH(RANK_COLOURS)];
}

static void draw_core(const picture *p, hwloc_obj_t core, int x, int y) {
  int rank = 0, tenants = count_tenants(p, core->cpuset, -1, &rank);
  box(p, x, y, CELL - 3, CELL - 3, colour_of(tenants, rank));
  if (tenants > 0)
    label(p, x + CELL / 2 - 1, y + 17, "m s", "r%d%s", rank, tenants > 1 ? "+" : "");
  else
    label(p, x + CELL / 2 - 1, y + 17, "m s f", "%d", hwloc_bitmap_first(core->cpuset));
}

static int core_depth(const picture *p) {
  return hwloc_get_type_or_below_depth(p->machine->hwloc, HWLOC_OBJ_CORE);
}

/* Draws a package's NUMA nodes with their cores if `draw`, and returns the y below them. */
static int lay_out_cores(const picture *p, hwloc_const_cpuset_t package, int x, int width, bool draw) {
  hwloc_topology_t topology = p->machine->hwloc;
  int y = TOP + LINE + GAP / 2, columns = (width - GAP) / CELL;
  hy_instance node;
  for (int cursor = 0; hy_resource_next(p->machine, hy_resource_find("numa"), &cursor, &node);) {
    if (!hwloc_bitmap_intersects(node.place.cpus, package)) continue;
    hwloc_const_cpuset_t cpus = hwloc_bitmap_isincluded(package, node.place.cpus) ? package : node.place.cpus;
    int cores = (int)hwloc_get_nbobjs_inside_cpuset_by_depth(topology, cpus, core_depth(p));
    int height = LINE + (cores + columns - 1) / columns * CELL + GAP / 2;
    if (draw) {
      hwloc_obj_t memory = hwloc_get_obj_by_type(topology, HWLOC_OBJ_NUMANODE, cursor - 1);
      box(p, x, y, width, height, "#e4e7eb");
      label(p, x + GAP / 2, y + 14, "s", "NUMA node %u, %.0f GB", memory->os_index,
            (double)memory->attr->numanode.local_memory / (1 << 30));
    }
    for (int i = 0; draw && i < cores; i++)
      draw_core(p, hwloc_get_obj_inside_cpuset_by_depth(topology, cpus, core_depth(p), i),
                x + GAP / 2 + i % columns * CELL, y + LINE + i / columns * CELL);
    y += height + GAP / 2;
  }
  return y;
}

static void draw_gpu(const picture *p, int gpu, int cores_end) {
  int x = p->gpu_x[gpu], y = p->gpu_y, rank = 0, tenants = count_tenants(p, NULL, gpu, &rank);
  char cards[HY_CARDS_TEXT];
  hy_machine_nearest_cards(p->machine, gpu, cards);
  drop_line(p, x, cores_end, y, "");
  box(p, x - GPU_WIDTH / 2, y, GPU_WIDTH, GPU_HEIGHT, colour_of(tenants, rank));
  label(p, x, y + 17, "m", "GPU %d", gpu);
  if (tenants > 0) label(p, x, y + 34, "m", "rank %d%s", rank, tenants > 1 ? "+" : "");
  label(p, x, y + 50, "m s", "%.*s%s", (int)hy_min((int64_t)strcspn(cards, ":"), 12), cards,
        strchr(cards, ',') ? "+" : "");
}

static void draw_bar(const picture *p, hy_gpu_set gpus, int y, const char *fill, const char *text) {
  int left = INT32_MAX, right = 0;
  for (int gpu = 0; gpu < p->machine->gpu_count; gpu++) {
    if ((gpus & hy_gpu_bit(gpu)) == 0) continue;
    left = (int)hy_min(left, p->gpu_x[gpu]);
    right = (int)hy_max(right, p->gpu_x[gpu]);
  }
  box(p, left - GPU_WIDTH / 2, y, right - left + GPU_WIDTH, BAR, fill);
  label(p, (left + right) / 2, y + 14, "m s", "%s", text);
}

static hy_gpu_set gpus_beside(const hy_machine *machine, hwloc_const_cpuset_t package) {
  hy_gpu_set set = 0;
  for (int gpu = 0; gpu < machine->gpu_count; gpu++)
    if (hwloc_bitmap_isset(package, hwloc_bitmap_first(machine->gpus[gpu].cpus))) set |= hy_gpu_bit(gpu);
  return set;
}

static int inner_width(const picture *p, hwloc_obj_t package) {
  int cores = (int)hwloc_get_nbobjs_inside_cpuset_by_depth(p->machine->hwloc, package->cpuset, core_depth(p));
  int columns = cores > LEAST_COLUMNS * LEAST_COLUMNS / 2 ? 2 * LEAST_COLUMNS : LEAST_COLUMNS;
  return (int)hy_max(columns * CELL + GAP,
                     __builtin_popcountll(gpus_beside(p->machine, package->cpuset)) * GPU_PITCH);
}

static void draw_packages(picture *p) {
  hwloc_topology_t topology = p->machine->hwloc;
  hwloc_obj_t first = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
  if (first == NULL) first = hwloc_get_root_obj(topology);
  int bottom = 0, x = GAP;
  for (hwloc_obj_t package = first; package != NULL; package = package->next_cousin)
    bottom =
        (int)hy_max(bottom, lay_out_cores(p, package->cpuset, 0, inner_width(p, package), false) + GAP / 2);
  p->gpu_y = bottom + BAR + 2 * GAP;
  for (hwloc_obj_t package = first; package != NULL; package = package->next_cousin) {
    int width = inner_width(p, package), column = 0;
    box(p, x, TOP, width + 2 * GAP, bottom - TOP, "#f5f7fa");
    label(p, x + GAP, TOP + 17, "", "Package %u", package->logical_index);
    lay_out_cores(p, package->cpuset, x + GAP, width, true);
    for (hy_gpu_set rest = gpus_beside(p->machine, package->cpuset); rest != 0; rest &= rest - 1) {
      p->gpu_x[__builtin_ctzll(rest)] = x + GAP + column++ * GPU_PITCH + GPU_PITCH / 2;
      draw_gpu(p, __builtin_ctzll(rest), bottom);
    }
    x += width + 3 * GAP;
  }
  hy_instance group;
  for (int cursor = 0; hy_resource_next(p->machine, hy_resource_find("pcie"), &cursor, &group);)
    draw_bar(p, group.place.gpus, bottom + GAP, "#e4e7eb", "PCIe switch");
  p->width = (int)hy_max(x, LEAST_WIDTH);
  p->height = p->machine->gpu_count > 0 ? p->gpu_y + GPU_HEIGHT : bottom;
}

static void draw_direct_links(picture *p) {
  const hy_machine *machine = p->machine;
  int y = p->gpu_y + GPU_HEIGHT;
  for (int a = 0; a < machine->gpu_count; a++) {
    for (int b = a + 1; b < machine->gpu_count; b++) {
      if (!hy_gpu_links_to(&machine->gpus[a], machine->gpus[b].address)) continue;
      int depth = GAP + abs(p->gpu_x[b] - p->gpu_x[a]) / 6;
      fprintf(p->out, "<path class='n' d='M%d %dc0 %d %d %d %d 0'/>\n", p->gpu_x[a], y, depth,
              p->gpu_x[b] - p->gpu_x[a], depth, p->gpu_x[b] - p->gpu_x[a]);
      p->height = (int)hy_max(p->height, y + depth * 3 / 4);
    }
  }
}

static void draw_switched_domains(picture *p) {
  hy_instance domain;
  for (int cursor = 0; hy_resource_next(p->machine, hy_resource_find("nvlink"), &cursor, &domain);) {
    if (!p->machine->gpus[cursor - 1].switched) continue;
    int y = p->height + 2 * GAP;
    for (hy_gpu_set rest = domain.place.gpus; rest != 0; rest &= rest - 1)
      drop_line(p, p->gpu_x[__builtin_ctzll(rest)], p->gpu_y + GPU_HEIGHT, y, "n");
    draw_bar(p, domain.place.gpus, y, "#d3efc8", domain.spans_hosts ? "NVLink fabric" : "NVSwitch");
    p->height = y + BAR;
  }
}

static void draw(picture *p, const char *title) {
  const hy_machine *machine = p->machine;
  int cores = (int)hwloc_get_nbobjs_by_depth(machine->hwloc, core_depth(p)), unbound = 0;
  label(p, GAP, GAP + 14, "h", "%.60s", title);
  if (machine->gpu_count > 0)
    label(p, GAP, GAP + 14 + LINE, "", "%d cores, %d x %.60s", cores, machine->gpu_count,
          machine->gpus[0].model);
  else
    label(p, GAP, GAP + 14 + LINE, "", "%d cores, no GPU", cores);
  draw_packages(p);
  draw_direct_links(p);
  draw_switched_domains(p);
  p->height += LINE + GAP / 2;
  label(p, GAP, p->height, "s", "A square is a core, with %s.%s",
        p->rank_count > 0 ? "its rank (r0; + means several) or its first CPU" : "its first CPU",
        hy_resource_count(machine, hy_resource_find("nvlink")) > 0 ? " Green lines are NVLinks." : "");
  for (int i = 0; i < p->rank_count; i++) unbound += p->ranks[i].cpus == NULL;
  if (unbound > 0)
    label(p, GAP, p->height += LINE, "s", "Unbound ranks, which may run on any core: %d.", unbound);
  p->height += GAP;
}

int hy_picture_write(const hy_machine *machine, const char *title, const hy_drawn_rank *ranks, int rank_count,
                     const char *path) {
  /* The size comes first in the file and is known last. */
  char *body = NULL;
  size_t bytes = 0;
  picture p = {
      .out = open_memstream(&body, &bytes), .machine = machine, .ranks = ranks, .rank_count = rank_count};
  if (p.out == NULL) return hy_fail_memory("the picture");
  draw(&p, title);
  FILE *file = fclose(p.out) == 0 ? fopen(path, "w") : NULL;
  bool written = file != NULL;
  if (written) {
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d "
            "%d'>\n<style>%s</style>\n"
            "<rect width='100%%' height='100%%' fill='#fff' style='stroke:none'/>\n%s</svg>\n",
            p.width, p.height, p.width, p.height, STYLE, body);
    written = !ferror(file);
    written &= fclose(file) == 0;
  }
  int err = written ? MPI_SUCCESS : hy_fail(MPI_ERR_OTHER, "cannot write %s: %s", path, strerror(errno));
  free(body);
  return err;
}
