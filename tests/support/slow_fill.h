/* The argument of the tests' kernel, whose PTX is in gpu.c. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct slow_fill_parameters {
  int *words;
  size_t count;
  int64_t delay_ns;
  int value;
} slow_fill_parameters;
