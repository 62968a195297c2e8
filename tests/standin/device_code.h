// tests/standin/device_code.h: lets the device functions of mpi-ext.h run as the stand-in's work. Include it
// first. They may be called only from a function that was given to standin_launch.
#pragma once
#include <dlfcn.h>

#include "tests/standin/standin.h"

// Tests for a real GPU link with this header too, so the stand-in's functions are looked up.
#define STANDIN_FUNCTION(name) reinterpret_cast<decltype(name) *>(dlsym(RTLD_DEFAULT, #name))

template <typename T>
T *reach_on_standin(T *address) {
  static auto *reach = STANDIN_FUNCTION(standin_reach);
  size_t bytes = sizeof(T);
  return static_cast<T *>(reach(address, &bytes));
}

#define HALYARD_DEVICE static inline
#define HALYARD_REACH(address) reach_on_standin(address)
#define HALYARD_LOAD(address) __atomic_load_n(reach_on_standin(address), __ATOMIC_ACQUIRE)
#define HALYARD_STORE(address, value) __atomic_store_n(reach_on_standin(address), value, __ATOMIC_RELEASE)

// The loads and stores above carry the ordering, and the stand-in runs one thread at a time.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
inline void __threadfence_system() {}

template <typename T>
T atomicExch(T *word, T value) {
  T before = *word;
  *word = value;
  return before;
}

template <typename T>
T atomicAdd(T *word, T value) {
  return atomicExch(word, *word + value);
}

template <typename T>
T atomicMax(T *word, T value) {
  return atomicExch(word, *word > value ? *word : value);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
