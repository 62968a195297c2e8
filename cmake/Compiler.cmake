# Language level, warnings and optimisation, for every target.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions("$<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>")

set(flags -Wall -Wextra -Wshadow -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(HALYARD_WERROR)
  list(APPEND flags -Werror)
endif()
if(HALYARD_SANITIZE)
  list(APPEND flags -fsanitize=${HALYARD_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HALYARD_SANITIZE})
endif()
# GCC warns that this sanitizer does not model fences. Ours order memory between processes, which it cannot see.
if(HALYARD_SANITIZE MATCHES thread AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  list(APPEND flags -Wno-tsan)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${flags}>")

# For a target of generated bindings. With a sanitizer's checks, optimising makes them ten times slower to build.
function(halyard_spare_optimiser target)
  if(HALYARD_SANITIZE)
    target_compile_options(${target} PRIVATE -O0)
  endif()
endfunction()

# A short send crosses the entry point, the protocol and the transport; link-time optimisation makes them one.
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION LANGUAGES C)
endif()
# GCC merges the equal copies of a header's inline function into aliases, which it then no longer inlines.
if(CMAKE_INTERPROCEDURAL_OPTIMIZATION AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:-fno-ipa-icf>")
endif()
# For x86 it also copies and clears short blocks with string instructions, which are slow to start.
if(CMAKE_INTERPROCEDURAL_OPTIMIZATION AND CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:-mstringop-strategy=libcall>")
endif()
