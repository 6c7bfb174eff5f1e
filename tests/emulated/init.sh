#!/bin/busybox sh
# The NUMA guest's only program. CPUs 0-3, 4-7 and 8-11 are three nodes of two cores with two
# threads each, and the last node has no memory. numa.py checks the output.
/bin/busybox --install -s /bin
mount -t proc none /proc
mount -t sysfs none /sys
mount -t devtmpfs none /dev
mount -t cgroup2 none /sys/fs/cgroup
echo +cpuset +cpu >/sys/fs/cgroup/cgroup.subtree_control
export PATH=/bin:/build/bin:/build/tests/emulated:/build/tests/programs MINI_MPI_TIMEOUT=60

run_scenario() {
    name=$1
    shift
    { "$@" || echo "status $?"; } 2>&1 | sed "s/^/scenario $name /"
}

# Usage: run_in_cgroup NAME FILE=VALUE... -- COMMAND...
run_in_cgroup() {
    group=/sys/fs/cgroup/$1
    mkdir "$group"
    while shift && [ "$1" != -- ]; do
        echo "${1#*=}" >"$group/${1%%=*}"
    done
    shift
    sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$group" "$@"
}

run_two_jobs() {
    $two_nodes mpiexec -n 2 numa_probe spin &
    $two_nodes mpiexec -n 2 numa_probe spin && wait $!
}

two_nodes="taskset ff"
run_scenario cores $two_nodes mpiexec -n 4 numa_probe memory
run_scenario siblings $two_nodes mpiexec -n 6 numa_probe memory
run_scenario shared_heap $two_nodes mpiexec -n 2 --shared-heap numa_probe memory
run_scenario mbind_denied $two_nodes deny_syscalls 1 mbind mpiexec -n 2 --shared-heap numa_probe memory
run_scenario no_memory taskset f0f mpiexec -n 2 --shared-heap numa_probe memory
run_scenario cpuset run_in_cgroup a cpuset.cpus=2-5 -- mpiexec -n 2 --shared-heap numa_probe memory
run_scenario one_memory run_in_cgroup b cpuset.cpus=0-7 cpuset.mems=1 -- mpiexec -n 2 --shared-heap numa_probe memory
run_scenario policy $two_nodes numa_probe bound mpiexec -n 2 --shared-heap numa_probe memory
run_scenario quota run_in_cgroup c "cpu.max=100000 100000" -- mpiexec -n 8 numa_probe memory
run_scenario barriers run_in_cgroup d "cpu.max=100000 100000" -- mpiexec -n 8 launch_scenarios barriers 10000
run_scenario threads $two_nodes mpiexec -n 2 numa_probe threads
run_scenario two_jobs run_two_jobs
echo always >/sys/kernel/mm/transparent_hugepage/enabled
run_scenario huge_pages $two_nodes mpiexec -n 2 --shared-heap numa_probe huge
poweroff -f
