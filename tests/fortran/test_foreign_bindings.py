"""The libraries that replace MPICH's and Open MPI's Fortran and C++ libraries.

Programs are compiled with an mpif.h and a module mpi that have those MPIs' values and symbol names.
"""

import re
import tempfile
import unittest
from pathlib import Path
from typing import ClassVar

from tests.support.launching import BUILD, MPIEXEC, SOURCE, Result, run_command
from tools.bindings.constants import Constant
from tools.bindings.foreign.values import read_abi
from tools.bindings.fortran.declarations import convert_constants, write_classic_constants

PROGRAMS = SOURCE / "tests/fortran"
LIBRARY_DIRECTORY = BUILD / "lib/mini_mpi"
PREDEFINED_KEYVAL = re.compile(r"MPI_(TAG_UB|HOST|IO|WIN_(BASE|SIZE|CREATE_FLAVOR))")

DECLARATIONS = """
      INTEGER MPI_BOTTOM, MPI_IN_PLACE, MPI_ERRCODES_IGNORE(1)
      INTEGER MPI_UNWEIGHTED(1), MPI_STATUS_IGNORE(MPI_STATUS_SIZE)
      INTEGER MPI_STATUSES_IGNORE(MPI_STATUS_SIZE, 1)
      EXTERNAL MPI_NULL_DELETE_FN, MPI_COMM_NULL_DELETE_FN
      EXTERNAL MPI_COMM_DUP_FN
      DOUBLE PRECISION, EXTERNAL :: MPI_WTIME, MPI_WTICK
"""

# Only compiled to .mod files, so programs import the procedures from the library under test.
TYPES_MODULE = """
module {module}
  type MPI_Comm
    integer :: MPI_VAL
  end type
  interface operator(==)
    module procedure {equal}
  end interface
contains
  logical function {equal}(a, b)
    type(MPI_Comm), intent(in) :: a, b
    error stop
  end function
end module
module mpi_sizeofs
  interface MPI_Sizeof
    {sizeof_interface}
  end interface
contains
  subroutine mpi_sizeof_cx16v(x, size, ierror)
    complex(8) :: x(1, *)
    integer :: size, ierror
    error stop
  end subroutine
end module
module mpi
  use {module}
  use mpi_sizeofs
  include 'mpif.h'
end module
"""

TYPES_PROGRAM = """
use mpi
class(*), allocatable :: object
allocate(object, source=MPI_Comm(MPI_COMM_SELF))
if (storage_size(object) /= 32) error stop 'size'
if (.not. transfer(object, MPI_Comm(0)) == MPI_Comm(MPI_COMM_SELF)) error stop 'equal'
if (MPI_Comm(MPI_COMM_WORLD) == MPI_Comm(MPI_COMM_SELF)) error stop 'unequal'
end
"""

CXX_PROGRAM = """
#include "mpi.h"
namespace MPI {
struct Comm { Comm(); virtual ~Comm() {} MPI_Comm handle; };
struct Intracomm : Comm {};
struct Datatype { virtual ~Datatype() {} void Free(); MPI_Datatype handle; };
struct Win { virtual ~Win() {} void Free(); MPI_Win handle; };
}
extern "C" void ompi_op_set_cxx_callback(), ompi_mpi_cxx_op_intercept();
int main(int argc, char **)
{
    MPI_Init(nullptr, nullptr);
    if (argc > 1)
        ompi_op_set_cxx_callback(), ompi_mpi_cxx_op_intercept();
    MPI::Datatype type;
    MPI::Win win;
    MPI_Type_dup(MPI_INT, &type.handle);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win.handle);
    type.Free();
    win.Free();
    MPI_Finalize();
    return MPI::Intracomm().handle != MPI_COMM_NULL || type.handle != MPI_DATATYPE_NULL ||
           win.handle != MPI_WIN_NULL;
}
"""


class ForeignBindings(unittest.TestCase):
    abi: ClassVar[str]
    sonames: ClassVar[list[str]]  # those of the C and the Fortran library come first
    keyval_offset: ClassVar[int]
    common_blocks: ClassVar[dict[str, str]]
    module_names: ClassVar[dict[str, str]]

    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.scratch = Path(directory.name)
        self.includes = [f"-I{BUILD}/generated/abi/{self.abi}", f"-I{SOURCE}", "-I."]
        self.libraries = [LIBRARY_DIRECTORY / name for name in self.sonames[:2]]

    def run_checked(self, *command: object) -> str:
        result = run_command(*command, cwd=self.scratch)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def write_header_and_module(self) -> None:
        constants = convert_constants([
            Constant(name, value.number + self.keyval_offset * bool(PREDEFINED_KEYVAL.match(name)),
                     value.c_type, "")
            for name, value in read_abi(self.abi).values.items() if name.startswith("MPI_")])
        (self.scratch / "mpif.h").write_text("\n".join([
            *write_classic_constants(constants, is_module=False), DECLARATIONS,
            *(f"      COMMON /{block}/ {names}" for block, names in self.common_blocks.items()),
            ""]))
        (self.scratch / "mpi.f90").write_text(TYPES_MODULE.format(**self.module_names))
        self.run_checked("gfortran", "-fsyntax-only", "mpi.f90")

    def check_program(self, *arguments: object) -> None:
        self.write_header_and_module()
        self.run_checked("gfortran", "-fallow-argument-mismatch", *self.includes, *arguments,
                         *self.libraries)
        result = run_command(MPIEXEC, "-n", 3, "./a.out", cwd=self.scratch)
        self.assertEqual((result.returncode, result.stdout + result.stderr), (0, ""))

    def link_against_stubs(self, source: str, definitions: str, *flags: str) -> None:
        """Links a C program as if against the other MPI, whose libraries have `definitions`."""
        (self.scratch / "stub.c").write_text(definitions)
        (self.scratch / "main.c").write_text(source)
        self.run_checked("gcc", "-c", "-fPIC", "stub.c")
        for name in self.sonames:
            self.run_checked("gcc", "-shared", "stub.o", f"-Wl,-soname,{name}", "-o", name)
        self.run_checked("gcc", "main.c", "-Wl,--no-as-needed,-rpath,$ORIGIN", *self.sonames,
                         *flags)

    def run_program(self, *arguments: str) -> Result:
        return run_command(MPIEXEC, "-n", 1, "./a.out", *arguments, cwd=self.scratch)

    def test_mpif_h_binding(self) -> None:
        self.check_program(PROGRAMS / "classic.f")

    def test_mpi_module_binding(self) -> None:
        self.run_checked("gcc", "-c", *self.includes, PROGRAMS / "module.c")
        self.check_program(PROGRAMS / "module.f90", "module.o")

    def test_abi_specific_values(self) -> None:
        self.check_program(PROGRAMS / "foreign.f90")

    def test_module_types(self) -> None:
        (self.scratch / "types.f90").write_text(TYPES_PROGRAM)
        self.check_program("types.f90")

    def test_library_defines_every_routine(self) -> None:
        def list_routines(*nm_arguments: object) -> set[str]:
            symbols = self.run_checked("nm", "--defined-only", *nm_arguments)
            return {name for name in re.findall(r" W (p?mpi_\w+)", symbols, re.IGNORECASE)
                    if not re.search(r"_(f08|f08ts|fts)_*$", name, re.IGNORECASE)}

        expected = list_routines(BUILD / "lib/libmini_mpi_fortran.a")
        self.assertIn("PMPI_SEND", expected)
        self.assertEqual(expected - list_routines("-D", self.libraries[1]), set())

    def test_every_soname_is_replaced(self) -> None:
        self.link_against_stubs("int main(void) {}", "#include <stdlib.h>\n"
                                "__attribute__((constructor)) void fail(void) { exit(1); }")
        self.assertEqual(run_command("./a.out", cwd=self.scratch).returncode, 1)
        self.run_checked(MPIEXEC, "-n", 2, "./a.out")

    def test_missing_import_is_explained(self) -> None:
        cases = [("void {}(void)", "{}()", "mpi_init_f08_", "mpi_f08 module"),
                 ("void {}(void)", "{}()", "_ZN3MPI4InitEv", "C++ bindings"),
                 ("int {}", "return {}", "_ZN3MPI10COMM_WORLDE", "C++ bindings")]
        for declaration, statement, symbol, cause in cases:
            for binding in ("lazy", "now"):
                with self.subTest(symbol=symbol, binding=binding):
                    declared = declaration.format(symbol)
                    self.link_against_stubs(
                        f"extern {declared}; int main(void) {{ {statement.format(symbol)}; }}",
                        declared + (" {}" if "(" in declared else " = 0;"), f"-Wl,-z,{binding}")
                    result = self.run_program()
                    self.assertNotEqual(result.returncode, 0)
                    self.assertRegex(result.stderr, f"imports {symbol}, but .*{re.escape(cause)}")


class Mpich(ForeignBindings):
    abi = "mpich"
    sonames = ["libmpi.so.12", "libmpifort.so.12", "libmpichfort.so.12", "libmpicxx.so.12",
               "libmpichcxx.so.12"]
    keyval_offset = 1
    common_blocks = {"MPIPRIV1": "MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE",
                     "MPIPRIV2": "MPI_STATUSES_IGNORE, MPI_ERRCODES_IGNORE",
                     "MPIFCMB5": "MPI_UNWEIGHTED"}
    module_names = {"module": "mpi_constants", "equal": "commeq",
                    "sizeof_interface": "module procedure mpi_sizeof_cx16v"}


class OpenMpi(ForeignBindings):
    abi = "openmpi"
    sonames = ["libmpi.so.40", "libmpi_mpifh.so.40", "libmpi_usempi_ignore_tkr.so.40",
               "libmpi_usempif08.so.40", "libmpi_cxx.so.40"]
    keyval_offset = 0
    common_blocks = {f"MPI_FORTRAN_{name}": f"MPI_{name}" for name in (
        "BOTTOM", "IN_PLACE", "STATUS_IGNORE", "STATUSES_IGNORE", "UNWEIGHTED")}
    module_names = {"module": "mpi_types", "equal": "ompi_comm_op_eq",
                    "sizeof_interface": "subroutine mpi_sizeof_complex64_r2(x, size, ierror)\n"
                                        "complex(8) x(1, *)\ninteger size, ierror\nend subroutine"}

    def test_symbols_of_inline_cxx_classes(self) -> None:
        (self.scratch / "main.cpp").write_text(CXX_PROGRAM)
        self.run_checked("g++", *self.includes, "main.cpp", "-Wl,-z,now", self.libraries[0],
                         LIBRARY_DIRECTORY / "libmpi_cxx.so.40")
        result = self.run_program()
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertIn("MPI::Op::Init calls ompi_op_set_cxx_callback",
                      self.run_program("create_operation").stderr)


del ForeignBindings
