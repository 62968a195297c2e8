/* bench/program/app/patterns.h: the application patterns. docs/benchmarks.md says what each stands for. */
#pragma once
#include "app.h"

/* neighbours.c */
extern const app_pattern app_shift, app_swap, app_migrate, app_halo_26, app_multigrid, app_many_requests,
    app_reshape, app_krylov, app_graph, app_wavefront;
/* discovery.c */
extern const app_pattern app_sparse_consensus, app_sparse_counted, app_objects, app_task_farm;
/* polling.c */
extern const app_pattern app_idle_probe, app_idle_test, app_queries;
/* reductions.c */
extern const app_pattern app_norms, app_pipelined, app_field_sum, app_user_op, app_pivot, app_panel_sum,
    app_subgroup;
/* redistribution.c */
extern const app_pattern app_panel, app_announce, app_redistribute, app_fft_packed, app_collect,
    app_replicate;
/* layouts.c */
extern const app_pattern app_indexed_once, app_struct_once, app_panel_typed, app_panel_packed, app_fft_typed,
    app_columns;
/* windows.c */
extern const app_pattern app_counter, app_fenced_puts, app_window_once;
