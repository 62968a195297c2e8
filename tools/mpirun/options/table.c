/* Every option of mpirun. */
#include "tools/mpirun/options/parser.h"

const char hy_options_help[] =
    "usage: mpirun [options] program [arguments] [: [options] program [arguments]]...\n"
    "  -n, -np N               ranks of this program; default: one for each core or slot\n"
    "  -H, --host a,b:8        hosts, with their slots; default: the batch allocation, or here\n"
    "  -f, --hostfile FILE     the same from a file: HOST, HOST:N or HOST slots=N a line\n"
    "  -N, -ppn N              ranks on each host\n"
    "  --map-by WHAT[:PE=n]    deal ranks out by node, socket, numa, core, gpu... or ppr:N:WHAT\n"
    "  --bind-to WHAT          core, socket, numa, none...; default: an equal share of the cores\n"
    "  --report-bindings       print where each rank runs; --dry-run: that, and start nothing\n"
    "  --svg FILE              draw this host's placement\n"
    "  --reorder               let topology constructors with reorder=true move ranks\n"
    "  -x NAME[=value]         set a variable: for all programs, or after a colon for that one\n"
    "  -genv, -env NAME value  set a variable for all programs, or for this one\n"
    "  -wdir DIR, -path DIRS   where this program runs, and where to look for it first\n"
    "  -l, --tag-output        start each line of output with its rank\n"
    "  --output-filename DIR   write output to DIR/rank.N/stdout and stderr\n"
    "  -configfile FILE        read programs and their options from a file, one a line\n"
    "  --timeout SECONDS       then say what the ranks wait for, and end the job with status 124\n"
    "  --check, --profile      find mismatched collectives and leaked handles; time each call\n"
    "  --profile-page FILE     the profile as an HTML page; --trace FILE: a timeline for Perfetto\n"
    "  --debug RANKS           run those ranks, such as 0,4-7 or all, under gdb\n"
    "  --remote-shell COMMAND  how to reach other hosts; default: srun in Slurm, else ssh\n"
    "  -soft, -arch, -file, -usize, -initial-errhandler, -memory-alloc-kinds   as in MPI-5.0 11.5\n"
    "Also --help and --version. Options take one dash or two. The manual is docs/mpirun.md.\n"
    "Those of Open MPI's, MPICH's and Intel's launchers work too; see docs/job-scripts.md.\n";

// clang-format off
#define JOB(field) HY_FOR_JOB, offsetof(hy_options, field), 0
#define SECTION(field) HY_FOR_SECTION, 0, offsetof(hy_section, field)
#define LEADING(field) HY_LEADING, offsetof(hy_options, field), offsetof(hy_section, field)
#define WHOLE_JOB HY_FOR_JOB, 0, 0

const hy_option_row hy_option_rows[] = {
    /* Programs */
    {" n np c ", 1, hy_option_count_of, SECTION(count), NULL},
    {" wdir wd ", 1, hy_option_text, SECTION(directory), NULL},
    {" gwdir ", 1, hy_option_text, JOB(directory), NULL},
    {" path ", 1, hy_option_text, SECTION(path), NULL},
    {" gpath ", 1, hy_option_text, JOB(path), NULL},
    {" configfile app ", 1, hy_option_config_file, WHOLE_JOB, NULL},
    {" soft ", 1, hy_option_text, SECTION(soft), NULL},
    {" arch ", 1, hy_option_text, SECTION(arch), NULL},
    {" file ", 1, hy_option_text, SECTION(file), NULL},
    {" thread-level ", 1, hy_option_text, SECTION(thread_level), NULL},
    {" usize ", 1, hy_option_universe, JOB(universe_size), NULL},
    {" initial-errhandler ", 1, hy_option_errhandler, SECTION(errhandler), NULL},
    {" memory-alloc-kinds ", 1, hy_option_text, SECTION(memory_kinds), NULL},

    /* Hosts, and how to reach them */
    {" H host ", 1, hy_option_hosts, SECTION(hosts), NULL},
    {" hosts ", 1, hy_option_ordered_hosts, JOB(hosts), NULL},
    {" hostfile machinefile ", 1, hy_option_hostfile, LEADING(hosts), NULL},
    {" default-hostfile ", 1, hy_option_hostfile, JOB(hosts), NULL},
    {" f machine ", 1, hy_option_ordered_hostfile, JOB(hosts), NULL},
    {" rmk ", 1, hy_option_resource_manager, JOB(ignores_allocation), NULL},
    {" remote-shell launcher-exec bootstrap-exec ", 1, hy_option_text, JOB(remote_shell), NULL},
    {" bootstrap-exec-args ", 1, hy_option_text, JOB(remote_arguments), NULL},
    {" launcher bootstrap ", 1, hy_option_text, JOB(launcher), NULL},
    {" iface ", 1, hy_option_text, JOB(interface), NULL},

    /* Placement */
    {" N ppn npernode perhost grr ", 1, hy_option_per_host, JOB(per_host), NULL},
    {" pernode ", 0, hy_option_count_of, JOB(per_host), "1"},
    {" npersocket ", 1, hy_option_per_socket, JOB(map_by), "ppr:%:socket"},
    {" map-by ", 1, hy_option_text, JOB(map_by), NULL},
    {" ppr ", 1, hy_option_text, JOB(map_by), "ppr:%"},
    {" bynode rr ", 0, hy_option_text, JOB(map_by), "node"},
    {" byslot ", 0, hy_option_text, JOB(map_by), "slot"},
    {" bycore ", 0, hy_option_text, JOB(map_by), "core"},
    {" bysocket ", 0, hy_option_text, JOB(map_by), "socket"},
    {" rankfile rf ", 1, hy_option_rank_file, JOB(rank_file), NULL},
    {" rank-by ", 1, hy_option_text, JOB(rank_by), NULL},
    {" bind-to ", 1, hy_option_text, JOB(bind_to), NULL},
    {" bind-to-core ", 0, hy_option_text, JOB(bind_to), "core"},
    {" bind-to-socket ", 0, hy_option_text, JOB(bind_to), "socket"},
    {" bind-to-none ", 0, hy_option_text, JOB(bind_to), "none"},
    {" binding ", 1, hy_option_binding, JOB(bind_to), NULL},
    {" cpu-bind ", 1, hy_option_cpu_bind, JOB(bind_to), NULL},
    {" cpus-per-proc cpus-per-rank ", 1, hy_option_modifier, WHOLE_JOB, "PE=%"},
    {" depth ", 1, hy_option_modifier, WHOLE_JOB, "HWTCPUS:PE=%"},
    {" cpu-set cpu-list ", 1, hy_option_modifier, WHOLE_JOB, "PE-LIST=%"},
    {" use-hwthread-cpus ", 0, hy_option_modifier, WHOLE_JOB, "HWTCPUS"},
    {" nooversubscribe ", 0, hy_option_modifier, WHOLE_JOB, "NOOVERSUBSCRIBE"},
    {" nolocal skip-launch-node ", 0, hy_option_modifier, WHOLE_JOB, "NOLOCAL"},
    {" gpus-per-proc ", 1, hy_option_gpus, JOB(environment), NULL},
    {" membind mem-bind ", 1, hy_option_memory_binding, WHOLE_JOB, NULL},
    {" order-nodes ", 1, hy_option_ignored, WHOLE_JOB, NULL},
    {" reorder ", 0, hy_option_variable, JOB(environment), "HALYARD_REORDER=on"},

    /* Variables */
    {" x ", 1, hy_option_variable, LEADING(environment), NULL},
    {" genv ", 2, hy_option_pair, JOB(environment), NULL},
    {" env ", 2, hy_option_pair, SECTION(environment), NULL},
    {" genvall ", 0, hy_option_pass, JOB(passing), "all"},
    {" genvnone ", 0, hy_option_pass, JOB(passing), "none"},
    {" genvlist ", 1, hy_option_pass_list, JOB(environment), NULL},
    {" envall ", 0, hy_option_pass, SECTION(passing), "all"},
    {" envnone ", 0, hy_option_pass, SECTION(passing), "none"},
    {" envlist ", 1, hy_option_pass_list, SECTION(environment), NULL},
    {" prefix ", 1, hy_option_text, JOB(prefix), NULL},
    {" mca gmca omca ", 2, hy_option_mca, JOB(environment), "OMPI_MCA_%"},
    {" prtemca gprtemca ", 2, hy_option_mca, JOB(environment), "PRTE_MCA_%"},
    {" tune am ", 1, hy_option_tune_file, WHOLE_JOB, NULL},

    /* Input and output */
    {" stdin s ", 1, hy_option_ranks, JOB(readers), NULL},
    {" l tag-output prepend-rank label ", 0, hy_option_flag, JOB(output.tagged), NULL},
    {" timestamp-output ", 0, hy_option_flag, JOB(output.timed), NULL},
    {" prepend-pattern ", 1, hy_option_text, JOB(output.prefix), NULL},
    {" merge-stderr-to-stdout ", 0, hy_option_flag, JOB(output.merged), NULL},
    {" output-filename output-directory ", 1, hy_option_output_folder, JOB(output), NULL},
    {" outfile-pattern ", 1, hy_option_text, JOB(output.files[0]), NULL},
    {" errfile-pattern ", 1, hy_option_text, JOB(output.files[1]), NULL},
    {" output ", 1, hy_option_output, JOB(output), NULL},

    /* Reports and tools */
    {" report-bindings ", 0, hy_option_count_of, JOB(bindings_stream), "2"},
    {" display-map display-devel-map print-rank-map ", 0, hy_option_count_of, JOB(bindings_stream), "1"},
    {" display-allocation display-devel-allocation ", 0, hy_option_flag, JOB(shows_allocation), NULL},
    {" display ", 1, hy_option_display, WHOLE_JOB, NULL},
    {" dry-run do-not-launch ", 0, hy_option_flag, JOB(dry_run), NULL},
    {" svg ", 1, hy_option_text, JOB(svg), NULL},
    {" print-all-exitcodes ", 0, hy_option_flag, JOB(shows_exit_codes), NULL},
    {" check check_mpi check-mpi ", 0, hy_option_variable, JOB(environment), "HALYARD_CHECK=on"},
    {" profile ", 0, hy_option_variable, JOB(environment), "HALYARD_PROFILE=on"},
    {" profile-page ", 1, hy_option_result_file, JOB(environment), "HALYARD_PROFILE_PAGE=%"},
    {" trace ", 1, hy_option_result_file, JOB(environment), "HALYARD_TRACE=%"},
    {" keep-mpi ", 0, hy_option_variable, JOB(environment), "HALYARD_KEEP_MPI=on"},
    {" debug ", 1, hy_option_debug, JOB(tools), NULL},
    {" gdb ", 0, hy_option_debug, JOB(tools), "all"},
    {" gtool ", 1, hy_option_gtool, JOB(tools), NULL},
    {" xterm ", 1, hy_option_xterm, JOB(tools), NULL},
    {" q quiet ", 0, hy_option_flag, JOB(quiet), NULL},
    {" h help ", 0, hy_option_flag, JOB(help), NULL},
    {" V version info ", 0, hy_option_flag, JOB(version), NULL},

    /* How the job ends */
    {" timeout ", 1, hy_option_count_of, JOB(timeout_s), NULL},
    {" enable-recovery disable-auto-cleanup ", 0, hy_option_flag, JOB(survives_failures), NULL},
    {" with-ft ", 1, hy_option_fault_tolerance, WHOLE_JOB, NULL},
    {" runtime-options ", 1, hy_option_runtime, WHOLE_JOB, NULL},

    /* What we do anyway, or what concerns only the insides of another launcher */
    {" allow-run-as-root oversubscribe noprefix v verbose ordered-output line-buffer report-state-on-timeout"
     " get-stack-traces disable-recovery abort-on-failure enable-auto-cleanup disable-x"
     " disable-hostname-propagation enable-hostname-propagation pmi-port novm do-not-resolve use-regexp"
     " leave-session-attached debug-daemons show-progress no-transfer ", 0, NULL, WHOLE_JOB, NULL},
    {" demux topolib localhost branch-count personality ", 1, NULL, WHOLE_JOB, NULL},
    {" pmixmca gpmixmca ", 2, NULL, WHOLE_JOB, NULL},

    /* What to use instead */
    {" gdba tv ", 0, hy_option_refused, WHOLE_JOB, "start or attach the debugger on mpirun, or use --debug"},
    {" xml xml-file ", 0, hy_option_refused, WHOLE_JOB, "use --tag-output or --output-filename DIR"},
    {" preload-binary preload-files hybrid-hosts ", 0, hy_option_refused, WHOLE_JOB,
     "put the files at the same path on every host"},
    {" rankmap cartofile ", 0, hy_option_refused, WHOLE_JOB, "use --rankfile FILE or --map-by seq"},
    {" enable-x ", 0, hy_option_refused, WHOLE_JOB, "use --remote-shell 'ssh -X'"},
    {" nameserver ompi-server dvm hnp ", 0, hy_option_refused, WHOLE_JOB,
     "to connect the jobs of two mpiruns, pass the port's name in a file"},
    {" continuous max-restarts ", 0, hy_option_refused, WHOLE_JOB, "restart the job from its script"},
    {" aps mps trace-collectives trace-pt2pt ", 0, hy_option_refused, WHOLE_JOB, "use --profile or --trace FILE"},
    {" display-topo ", 0, hy_option_refused, WHOLE_JOB, "use halyard-info --topology"},
};
// clang-format on

const int hy_option_count = HY_LENGTH(hy_option_rows);
