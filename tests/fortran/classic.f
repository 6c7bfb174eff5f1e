! mpif.h in fixed form, as old programs use it. Runs on 3 ranks.
      PROGRAM CLASSIC
      IMPLICIT NONE
      INCLUDE 'mpif.h'
      INTEGER RANK, IERR, TOTAL, POS, PACKED(8), I, VALS(4), RECV(2)
      INTEGER STATUS(MPI_STATUS_SIZE), KEY, COPY, T, A1, A2, EXT
      INTEGER BUFFER(1000)
      DOUBLE PRECISION X
      LOGICAL FLAG
      EXTERNAL ADDONE

      CALL MPI_INIT(IERR)
      CALL MPI_COMM_RANK(MPI_COMM_WORLD, RANK, IERR)
      TOTAL = RANK + 1
      CALL MPI_ALLREDUCE(MPI_IN_PLACE, TOTAL, 1, MPI_INTEGER, MPI_SUM,
     &                   MPI_COMM_WORLD, IERR)
      CALL CHECK(TOTAL .EQ. 6, 'in place')
      CALL CHECK(MPI_WTICK() .GT. 0 .AND. MPI_WTIME() .GT. 0, 'time')

! One routine, buffers of two types.
      POS = 0
      CALL MPI_PACK(7, 1, MPI_INTEGER, PACKED, 32, POS,
     &              MPI_COMM_WORLD, IERR)
      CALL MPI_PACK(2.5D0, 1, MPI_DOUBLE_PRECISION, PACKED, 32, POS,
     &              MPI_COMM_WORLD, IERR)
      CALL CHECK(POS .EQ. 12, 'position')
      POS = 4
      CALL MPI_UNPACK(PACKED, 12, POS, X, 1, MPI_DOUBLE_PRECISION,
     &                MPI_COMM_WORLD, IERR)
      CALL CHECK(POS .EQ. 12 .AND. NINT(2 * X) .EQ. 5, 'unpack')

! MPI-1: an integer followed by a gap, marked with MPI_UB.
      DO 10 I = 1, 4
         VALS(I) = 10 * I
   10 CONTINUE
      CALL MPI_ADDRESS(VALS(1), A1, IERR)
      CALL MPI_ADDRESS(VALS(3), A2, IERR)
      CALL MPI_TYPE_STRUCT(2, (/1, 1/), (/0, A2 - A1/),
     &                     (/MPI_INTEGER, MPI_UB/), T, IERR)
      CALL MPI_TYPE_COMMIT(T, IERR)
      CALL MPI_TYPE_EXTENT(T, EXT, IERR)
      CALL MPI_SENDRECV(VALS, 2, T, 0, 5, RECV, 2, MPI_INTEGER, 0, 5,
     &                  MPI_COMM_SELF, STATUS, IERR)
      CALL CHECK(EXT .EQ. 8 .AND. RECV(2) .EQ. 30, 'upper bound')
      CALL CHECK(STATUS(MPI_TAG) .EQ. 5, 'status')
      CALL MPI_TYPE_FREE(T, IERR)
      CALL CHECK(T .EQ. MPI_DATATYPE_NULL, 'freed handle')
      CALL MPI_TYPE_HINDEXED(1, (/2/), (/-12/), MPI_REAL, T, IERR)
      CALL MPI_TYPE_LB(T, A1, IERR)
      CALL MPI_TYPE_UB(T, A2, IERR)
      CALL CHECK(A1 .EQ. -12 .AND. A2 .EQ. -4, 'bounds')
      CALL MPI_TYPE_FREE(T, IERR)

      CALL MPI_KEYVAL_CREATE(ADDONE, MPI_NULL_DELETE_FN, KEY, 1, IERR)
      CALL MPI_ATTR_PUT(MPI_COMM_WORLD, KEY, -5, IERR)
      CALL MPI_COMM_DUP(MPI_COMM_WORLD, COPY, IERR)
      CALL MPI_ATTR_GET(COPY, KEY, I, FLAG, IERR)
      CALL CHECK(FLAG .AND. I .EQ. -4, 'copied attribute')
      CALL MPI_ATTR_GET(MPI_COMM_WORLD, MPI_HOST, I, FLAG, IERR)
      CALL CHECK(FLAG .AND. I .EQ. MPI_PROC_NULL, 'predefined key')

! The first argument of MPI_BUFFER_DETACH is not modified.
      CALL MPI_BUFFER_ATTACH(BUFFER, 4000, IERR)
      CALL MPI_BUFFER_DETACH(RECV, I, IERR)
      CALL CHECK(I .EQ. 4000 .AND. RECV(1) .EQ. 10, 'detach')
      CALL MPI_COMM_FREE(COPY, IERR)
      CALL MPI_FINALIZE(IERR)
      END

      SUBROUTINE ADDONE(COMM, KEY, EXTRA, VALIN, VALOUT, FLAG, IERR)
      INTEGER COMM, KEY, EXTRA, VALIN, VALOUT, IERR
      LOGICAL FLAG
      VALOUT = VALIN + EXTRA
      FLAG = .TRUE.
      IERR = 0
      END

      SUBROUTINE CHECK(COND, MSG)
      LOGICAL COND
      CHARACTER*(*) MSG
      IF (COND) RETURN
      PRINT *, 'failed: ', MSG
      STOP 1
      END
