
! The library needs 4-byte INTEGERs. With 8-byte ones this would extend
! a common block backwards, and the compiler's error names the block.
      INTEGER MINI_MPI_FIRST, MINI_MPI_PAIR(2)
      COMMON /FDEFAULT_INTEGER_8_UNSUPPORTED/ MINI_MPI_FIRST
      EQUIVALENCE (MINI_MPI_FIRST, MINI_MPI_PAIR(KIND(0) / 4))
