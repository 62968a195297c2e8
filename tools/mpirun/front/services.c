#include "tools/mpirun/front/services.h"

#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/store.h"
#include "tools/mpirun/front/guest.h"

static hy_store names;

/* `text` is the fields that follow success, or the cause of failure. */
static void reply(hy_caller caller, const char *command, bool failed, const char *text) {
  hy_bytes line = {0};
  hy_bytes_format(&line, "cmd=%s %s%s", command, failed ? "rc=1 cause=" : "rc=0 ", failed ? "" : text);
  if (failed) hy_wire_encode(&line, text, strlen(text));
  if (caller.run != NULL)
    hy_channel_send_text(&caller.run->channel, HY_FRAME_REPLY, caller.rank, 0, hy_bytes_front(&line));
  else
    hy_guest_reply(hy_bytes_front(&line));
  hy_bytes_free(&line);
}

static void take_words(hy_bytes *request, hy_words *words, bool *damaged) {
  for (const char *word = NULL; (word = hy_bytes_take_text(request, damaged)) != NULL;)
    hy_words_add(&hy_front.arena, words, hy_arena_copy(&hy_front.arena, word, strlen(word)));
}

/* The arguments bypass the parser, to which a colon among them would mean another program. */
static int read_programs(const char *text, hy_options *out) {
  hy_arena *arena = &hy_front.arena;
  hy_bytes request = {0};
  hy_words line = {0}, *commands = NULL;
  bool damaged = !hy_wire_decode(&request, text);
  int count = 0;
  for (; hy_bytes_size(&request) > 0 && !damaged; count++) {
    if (count > 0) hy_words_add(arena, &line, ":");
    take_words(&request, &line, &damaged);
    hy_words_add(arena, &line, "program");
    commands = hy_arena_grow(arena, commands, count, sizeof *commands);
    take_words(&request, &commands[count], &damaged);
    damaged |= commands[count].count == 0;
  }
  hy_bytes_free(&request);
  int err = hy_options_parse(arena, &line, hy_text_read_lines, out);
  if (err != MPI_SUCCESS) return err;
  if (damaged || count == 0 || out->section_count != count)
    return hy_fail(MPI_ERR_ARG, "the request is damaged");
  for (int i = 0; i < count; i++) out->sections[i].arguments = commands[i];
  return MPI_SUCCESS;
}

/* A new job takes the next slots of the user's hosts. It is left unbound, since running ranks hold the cores.
 */
static void inherit(hy_options *options) {
  const hy_options *user = &hy_front.options;
  if (options->hosts.count == 0)
    options->hosts =
        user->hosts.count > 0 || user->section_count == 0 ? user->hosts : user->sections[0].hosts;
  if (options->bind_to == NULL && options->map_by == NULL) options->bind_to = "none";
  options->environment = user->environment;
  options->per_host = user->per_host;
  options->universe_size = user->universe_size;
  options->remote_shell = user->remote_shell;
  options->remote_arguments = user->remote_arguments;
  options->launcher = user->launcher;
  options->interface = user->interface;
  options->prefix = user->prefix;
  options->passing = user->passing;
  hy_front.site.first_slot = 0;
  for (const hy_run *run = hy_front.runs; run != NULL; run = run->next)
    hy_front.site.first_slot += run->plan.size - run->exited;
}

static void spawn(hy_caller caller, const char *programs) {
  hy_options options;
  hy_run *run = NULL;
  int err = read_programs(programs, &options);
  if (err == MPI_SUCCESS) {
    inherit(&options);
    err = hy_front_start(&options, &run);
  }
  if (err != MPI_SUCCESS) {
    reply(caller, "spawn_result", true, hy_text_cause(&hy_front.arena, err));
    return;
  }
  run->spawner = caller;
  run->spawner_waits = true;
}

bool hy_services_answer_spawn(hy_run *run, const char *failure) {
  if (!run->spawner_waits) return false;
  run->spawner_waits = false;
  hy_bytes counts = {0};
  for (int i = 0, first = 0; i < run->plan.program_count; first = run->plan.programs[i++].end_rank)
    hy_bytes_format(&counts, "%s%d", i == 0 ? "ranks=" : ",", run->plan.programs[i].end_rank - first);
  reply(run->spawner, "spawn_result", failure != NULL, failure != NULL ? failure : hy_bytes_front(&counts));
  hy_bytes_free(&counts);
  return true;
}

bool hy_services_serve(hy_caller caller, const hy_wire_message *request) {
  static const char unknown[] = "no job of this mpirun has published this name";
  const char *service = hy_wire_field(request, "service"), *port = hy_wire_field(request, "port");
  const char *known = hy_store_get(&names, service);
  if (hy_wire_is(request, "spawn")) {
    spawn(caller, hy_wire_field(request, "programs"));
  } else if (hy_wire_is(request, "publish_name")) {
    reply(caller, "publish_result", known != NULL, known != NULL ? "this name is already published" : "");
    if (known == NULL) hy_store_set(&names, service, port);
  } else if (hy_wire_is(request, "unpublish_name")) {
    bool matches = known != NULL && strcmp(known, port) == 0;
    reply(caller, "unpublish_result", !matches,
          matches         ? ""
          : known != NULL ? "this name stands for another port"
                          : unknown);
    if (matches) hy_store_set(&names, service, NULL);
  } else if (hy_wire_is(request, "lookup_name")) {
    hy_bytes found = {0};
    if (known != NULL) hy_bytes_format(&found, "port=%s", known);
    reply(caller, "lookup_result", known == NULL, known != NULL ? hy_bytes_front(&found) : unknown);
    hy_bytes_free(&found);
  } else {
    return false;
  }
  return true;
}
