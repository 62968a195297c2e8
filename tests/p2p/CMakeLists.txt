halyard_unit_test(match_test match_test.cc)

halyard_mpi_program(p2p_test data_test.cc requests_test.cc limits_test.cc)
halyard_mpi_test(p2p_test RANKS 2 FILTER "-Huge.*:Threads.*:Refused.*:First.*:Contexts.*")
halyard_mpi_test(p2p_test RANKS 2 LABEL contexts FILTER "Contexts.*")
halyard_mpi_test(p2p_test RANKS 2 LABEL first FILTER "First.*")
halyard_mpi_test(p2p_test RANKS 1 ON shm FILTER "Data.*")
halyard_mpi_test(p2p_test RANKS 7 ON shm nodes FILTER "Order.*:Data.Exchanges*:Requests.AnAbsent*")
halyard_mpi_test(p2p_test RANKS 2 LABEL threads FILTER "Threads.*" THREADS)
halyard_mpi_test(p2p_test RANKS 2 LABEL throttled FILTER "Data.*:Order.*" ENV HALYARD_UNEXPECTED_LIMIT=0)
halyard_mpi_test(p2p_test RANKS 2 ON shm LABEL refused FILTER "Refused.*")
halyard_mpi_test(p2p_test RANKS 2 LABEL huge FILTER "Huge.*")
# The workers of a program without threads, as when only rank 0 has asked for them.
halyard_mpi_test(p2p_test RANKS 2 LABEL workers FILTER "Contexts.*:Data.Exchanges*" ENV HALYARD_WORKERS=3)

halyard_mpi_program(workers_test workers_test.cc)
halyard_mpi_test(workers_test RANKS 2 THREADS)
