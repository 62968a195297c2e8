# rattler-build build --recipe packaging/conda --channel conda-forge
context:
  version: "0.1.0"

recipe:
  name: halyard
  version: ${{ version }}

outputs:
  # An environment holds one build of this empty package, and so one MPI.
  - package:
      name: mpi
      version: "1.0"
    build:
      string: halyard
      noarch: generic
      script: "true"

  - package:
      name: halyard
    source:
      path: ../..
    build:
      skip: not linux
      script:
        - >-
          cmake -B build -G Ninja $CMAKE_ARGS -DCMAKE_PREFIX_PATH="$PREFIX" -DHALYARD_GPU=${{ gpu }}
          -DHALYARD_WRAPPED_CC="${CC##*/}" -DHALYARD_WRAPPED_CXX="${CXX##*/}" -DHALYARD_WRAPPED_FC="${FC##*/}"
        - cmake --build build --parallel "$CPU_COUNT"
        - cmake --install build --prefix "$PREFIX"
    requirements:
      build:
        - ${{ compiler('c') }}
        - ${{ compiler('cxx') }}
        - ${{ compiler('fortran') }}
        - ${{ stdlib('c') }}
        - cmake >=3.22
        - ninja
        - pkg-config
        - python >=3.9
        - if: gpu == "ON"
          then:
            - cuda-nvcc-impl
            - cuda-version ${{ cuda_version }}.*
      host:
        - elfutils
        - libhwloc >=2.5
        - libxml2-devel # for hwloc's pkg-config file
        - libpmix-devel >=4
        - ucx >=1.13
        - if: gpu == "ON"
          then:
            - cuda-crt-dev_${{ target_platform }}
            - cuda-cudart-dev
            - cuda-nvml-dev
            - cuda-version ${{ cuda_version }}.*
            - nccl
      run:
        - mpi ==1.0 halyard
      # The driver, NVML and NCCL are loaded only if they are there.
      ignore_run_exports:
        from_package:
          - cuda-cudart-dev
          - cuda-nvml-dev
          - nccl
          - libxml2-devel
          - ${{ compiler('cxx') }}
      run_exports:
        - ${{ pin_subpackage('halyard', upper_bound='x.x') }}
    tests:
      - requirements:
          run:
            - ${{ compiler('c') }}
            - ${{ compiler('fortran') }}
        script:
          - halyard-info --json
          - printf '#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }\n' >test.c
          - printf 'use mpi_f08\ncall MPI_Init()\ncall MPI_Finalize()\nend\n' >test.f90
          - mpicc test.c -o c && mpirun -n 2 ./c
          - mpifort test.f90 -o fortran && mpirun -n 2 ./fortran

about:
  summary: A GPU-aware MPI-5.0 runtime
  license: BSD-3-Clause
