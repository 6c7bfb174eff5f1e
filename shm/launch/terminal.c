#include "shm/launch/terminal.h"

#include <fcntl.h>
#include <pty.h>

void terminal_copy_size(int from_fd, int to_fd)
{
    struct winsize size;
    if (ioctl(from_fd, TIOCGWINSZ, &size) == 0)
        ioctl(to_fd, TIOCSWINSZ, &size);
}

bool terminal_open(int terminal_fd, int ends[2])
{
    struct termios modes;
    if (tcgetattr(terminal_fd, &modes) != 0)
        return false;
    /* `terminal_fd` translates the newlines; doing it here too would double the CRs. */
    modes.c_oflag &= ~OPOST;
    if (openpty(&ends[0], &ends[1], nullptr, &modes, nullptr) != 0)
        return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    terminal_copy_size(terminal_fd, ends[0]);
    return true;
}
