! mpif.h in fixed form: MPI-1's attributes, and a profiling routine.
      program include_test
      use checks
      implicit none
      include 'mpif.h'
      integer ierror, key, comm, value, barriers
      logical found
      double precision start
      common /profile/ barriers
      external halve

      barriers = 0
      call MPI_INIT(ierror)
      start = MPI_WTIME()
      call MPI_KEYVAL_CREATE(halve, MPI_NULL_DELETE_FN, key, 2, ierror)
      call MPI_ATTR_PUT(MPI_COMM_WORLD, key, -14, ierror)
      call MPI_COMM_DUP(MPI_COMM_WORLD, comm, ierror)
      call MPI_ATTR_GET(comm, key, value, found, ierror)
      call check(found .and. value .eq. -7, 'an INTEGER attribute')
      call check(c_read_attribute(comm, key, 4) .eq. -7, 'seen from C')
      call MPI_ALLREDUCE(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM,
     &                   comm, ierror)
      call check(value .eq. -21, 'MPI_IN_PLACE')
      call MPI_BARRIER(comm, ierror)
      call check(barriers .eq. 1, 'a tool replaces a routine')
      call MPI_COMM_FREE(comm, ierror)
      call check(comm .eq. MPI_COMM_NULL, 'a freed handle')
      call check(MPI_WTIME() .ge. start .and. start .gt. 0, 'the clock')
      call removed_names
      call MPI_FINALIZE(ierror)
      end

      subroutine removed_names
      use checks
      implicit none
      include 'mpif.h'
      integer ierror, first, places(3), types(3), record, extent, pairs
      integer rows(4, 2), got(4)
      data rows /1, 2, 3, 4, 5, 6, 7, 8/
      call MPI_ADDRESS(rows(1, 1), first, ierror)
      call MPI_ADDRESS(rows(2, 1), places(1), ierror)
      call MPI_ADDRESS(rows(3, 1), places(2), ierror)
      call MPI_ADDRESS(rows(1, 2), places(3), ierror)
      places = places - first
      types = (/MPI_INTEGER, MPI_INTEGER, MPI_UB/)
      call MPI_TYPE_STRUCT(3, (/1, 1, 1/), places, types, record,
     &                     ierror)
      call MPI_TYPE_EXTENT(record, extent, ierror)
      call check(extent .eq. 12, 'MPI_UB')
      call MPI_TYPE_HVECTOR(2, 1, 16, record, pairs, ierror)
      call MPI_TYPE_COMMIT(pairs, ierror)
      call MPI_SENDRECV(rows, 1, pairs, 0, 0, got, 4, MPI_INTEGER, 0, 0,
     &                  MPI_COMM_SELF, MPI_STATUS_IGNORE, ierror)
      call check(all(got .eq. (/2, 3, 6, 7/)), 'MPI_TYPE_STRUCT')
      call MPI_TYPE_FREE(pairs, ierror)
      call MPI_TYPE_FREE(record, ierror)
      end

      subroutine halve(comm, key, divisor, old, new, keep, ierror)
      implicit none
      include 'mpif.h'
      integer comm, key, divisor, old, new, ierror
      logical keep
      new = old / divisor
      keep = comm .eq. MPI_COMM_WORLD .and. key .ne. MPI_KEYVAL_INVALID
      ierror = MPI_SUCCESS
      end

      subroutine MPI_BARRIER(comm, ierror)
      implicit none
      integer comm, ierror, barriers
      common /profile/ barriers
      barriers = barriers + 1
      call PMPI_BARRIER(comm, ierror)
      end
