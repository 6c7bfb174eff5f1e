#include "shm/topology/cgroup.h"

#include <stdlib.h>
#include <string.h>

#include "shm/base/cpuset.h"
#include "shm/topology/sysfs.h"

static double read_group_quota(const char *root, const char *group, bool is_v2)
{
    char text[SYSFS_TEXT_BYTES], *period;
    long quota;
    if (is_v2) {
        quota =
            strtol(read_sysfs_file(text, "%s/sys/fs/cgroup%s/cpu.max", root, group), &period, 10);
    } else {
        read_sysfs_file(text, "%s/sys/fs/cgroup/cpu%s/cpu.cfs_quota_us", root, group);
        quota = strtol(text, nullptr, 10);
        period = read_sysfs_file(text, "%s/sys/fs/cgroup/cpu%s/cpu.cfs_period_us", root, group);
    }
    return quota > 0 ? (double)quota / max(strtol(period, nullptr, 10), 1) : MAX_CPUS;
}

double cgroup_read_cpu_quota(const char *root)
{
    double min_quota = MAX_CPUS;
    char text[SYSFS_TEXT_BYTES];
    char *lines = read_sysfs_file(text, "%s/proc/self/cgroup", root);
    /* Each line is "number:controllers:group". The quota of every ancestor of `group` applies. */
    for (char *group; (group = strsep(&lines, "\n"));) {
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group)
            continue;
        bool is_v2 = !*controllers, limits_cpu = is_v2;
        while (controllers)
            limits_cpu |= strcmp(strsep(&controllers, ","), "cpu") == 0;
        for (char *end = strchr(group, '\0'); limits_cpu && end; end = strrchr(group, '/')) {
            *end = '\0';
            double quota = read_group_quota(root, group, is_v2);
            min_quota = quota < min_quota ? quota : min_quota;
        }
    }
    return min_quota;
}
