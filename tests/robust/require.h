/* tests/robust/require.h: how these programs fail. The driver tells their lines from the library's by the
 * prefix. */
#pragma once
#include <stdio.h>
#include <unistd.h>

#define REQUIRE(condition, format, ...) \
  ((condition) ? (void)0 : (fprintf(stderr, "test failed: " format "\n", ##__VA_ARGS__), _exit(99)))
