# cmake -S . -B build -DMPI_HOME=/path/to/mini_mpi && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 4.4)
project(testing_examples C CXX)
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
enable_testing()

find_package(MPI REQUIRED)
find_package(GTest REQUIRED)

# The tests start their own ranks, so CTest runs them like any other program.
add_executable(sum_cmocka sum_cmocka.c)
target_link_libraries(sum_cmocka MPI::MPI_C cmocka)
add_test(NAME sum_cmocka COMMAND sum_cmocka)

add_executable(sum_gtest sum_gtest.cpp)
target_link_libraries(sum_gtest MPI::MPI_CXX GTest::gtest_main)
add_test(NAME sum_gtest COMMAND sum_gtest)
