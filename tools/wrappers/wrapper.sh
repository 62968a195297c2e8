#!/bin/sh
# @name@: runs the @language@ compiler with the flags for Halyard. @variable@ names another compiler, and so do
# the variables of other MPI libraries' wrappers.
set -f
prefix=$(dirname "$(dirname "$(readlink -f "$0")")")
# A variable that names this wrapper, as after CC=mpicc and MPICH_CC=$CC, is passed over.
compiler=
for variable in @variable@ @borrowed@; do
  if [ -n "$compiler" ]; then break; fi
  compiler=$(printenv "$variable")
  if [ "$(readlink -f -- "$(command -v -- "$compiler")")" = "$(readlink -f "$0")" ]; then compiler=; fi
done
compiler=${compiler:-@compiler@}
libraries='@libraries@'
own_flags='@own_flags@' # for that compiler only

# Quotes a word for the shell and for CMake, which wants a flag's letter outside the quotes.
quote() {
  case $1 in
    '') printf '""' ;;
    -[IL]?*) printf '%s%s' "${1%"${1#-?}"}" "$(quote "${1#-?}")" ;;
    *[!A-Za-z0-9_/.,:=+@%-]*) printf '"%s"' "$(printf %s "$1" | sed 's/["$`\\]/\\&/g')" ;;
    *) printf %s "$1" ;;
  esac
}

show() {
  separator=
  for word; do
    printf '%s%s' "$separator" "$(quote "$word")"
    separator=' '
  done
  echo
  exit
}

action=exec compile=yes link=yes operand='' modules='' promoted=''
for argument; do
  shift
  query=${argument#-}
  case $argument in -*) query=${query#-} ;; *) query='' operand=yes ;; esac
  case $query in
    show | showme | link-info | link_info) action=show ;;
    compile-info | compile_info) action=show link= ;;
    showme:compile | show-compile-info) action=flags link= ;;
    showme:link | show-link-info) action=flags compile= ;;
    showme:incdirs) show ${modules:+"$modules"} "$prefix/include" ;;
    showme:libdirs) show ${modules:+"$modules"} "$prefix/lib" ;;
    showme:libs) echo "$libraries" | sed 's/-l\([^ ]*\)/\1/g' && exit ;;
    showme:command) echo "$compiler" && exit ;;
    showme:version) echo "@name@: Halyard @PROJECT_VERSION@ (Language: @language@)" && exit ;;
    showme:*)
      echo "@name@: $argument is unknown; -showme: takes compile, link, incdirs, libdirs, libs, command or version" >&2
      exit 2
      ;;
    cc=* | cxx=* | fc=* | f77=* | f90=*) compiler=${argument#*=} ;;
    modules=*) modules=${argument#*=} libraries="-lmpi_modules $libraries" ;; # from halyard-fortran-modules
    *)
      case $argument in
        -c | -E | -S | -M | -MM | -fsyntax-only | --compile | -dc | -ptx | -cubin | -fatbin) link= ;;
        - | -l*) operand=yes ;;
        -freal-*-real-*) promoted=$prefix/share/halyard/fortran ;; # its mpif.h follows these flags
      esac
      set -- "$@" "$argument"
      ;;
  esac
done

# With nothing to compile, as in `@name@ -v`, link flags would make the compiler start the linker.
if [ $action = exec ] && [ -z "$operand" ]; then link=; fi
if [ $action = flags ]; then set --; fi
# shellcheck disable=SC2086 # the compiler may come with its own arguments, as in "ccache gcc"
{
  case $compiler in '@compiler@' | *gfortran*) ;; *) own_flags= ;; esac
  if [ -n "$compile" ]; then set -- $own_flags ${modules:+"-I$modules"} ${promoted:+"-I$promoted"} "$@" "-I$prefix/include"; fi
  if [ -n "$link" ]; then
    case "$compiler $prefix" in
      *nvcc\ * | *,*) set -- "$@" -Xlinker -rpath -Xlinker "$prefix/lib" ;;
      *) set -- "$@" "-Wl,-rpath,$prefix/lib" ;;
    esac
    # A compiler that brings its own system libraries, as conda's do, cannot see those that Halyard needs.
    if [ -n "$modules" ]; then set -- "$@" -Wl,--allow-shlib-undefined "-L$modules"; fi
    set -- "$@" "-L$prefix/lib" $libraries
  fi
  if [ $action = flags ]; then show "$@"; fi
  set -- $compiler "$@"
}
if [ $action = show ]; then show "$@"; fi
if ! command -v "$1" >/dev/null; then
  echo "@name@: the @language@ compiler \"$1\" was not found; install it, or name one in @variable@" >&2
  exit 127
fi
exec "$@"
