#include "tools/loader/freestanding.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

long invoke_syscall(long number, const long arguments[static 6])
{
#if defined __x86_64__
    register long r10 __asm__("r10") = arguments[3], r8 __asm__("r8") = arguments[4],
                      r9 __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8),
                       "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined __aarch64__
    register long x0 __asm__("x0") = arguments[0], x1 __asm__("x1") = arguments[1],
                     x2 __asm__("x2") = arguments[2], x3 __asm__("x3") = arguments[3],
                     x4 __asm__("x4") = arguments[4], x5 __asm__("x5") = arguments[5],
                     x8 __asm__("x8") = number;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
                     : "memory");
    return x0;
#else
#error "invoke_syscall is written for x86-64 and AArch64 only"
#endif
}

int open(const char *path, int flags, ...)
{
    return (int)SYSCALL(SYS_openat, AT_FDCWD, (long)path, flags);
}

int close(int fd)
{
    return (int)SYSCALL(SYS_close, fd);
}

off_t lseek(int fd, off_t offset, int whence)
{
    return SYSCALL(SYS_lseek, fd, offset, whence);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    long result = SYSCALL(SYS_mmap, (long)address, (long)size, protection, flags, fd, offset);
    return result < 0 ? MAP_FAILED : (void *)result;
}

int munmap(void *address, size_t size)
{
    return (int)SYSCALL(SYS_munmap, (long)address, (long)size);
}

/* The compiler may call memcpy and memset for assignments and initializers. */
void *memcpy(void *restrict destination, const void *restrict source, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)destination)[i] = ((const char *)source)[i];
    return destination;
}

void *memset(void *destination, int value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)destination)[i] = (char)value;
    return destination;
}

size_t strlen(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

char *stpcpy(char *restrict destination, const char *restrict source)
{
    size_t length = strlen(source);
    return (char *)memcpy(destination, source, length + 1) + length;
}

int strncmp(const char *left, const char *right, size_t size)
{
    for (; size && *left && *left == *right; size--)
        left++, right++;
    return size ? (unsigned char)*left - (unsigned char)*right : 0;
}

int strcmp(const char *left, const char *right)
{
    return strncmp(left, right, -1UL);
}

/* The parentheses suppress C23's type-generic macro. */
char *(strstr)(const char *text, const char *pattern)
{
    for (size_t length = strlen(pattern); *text; text++)
        if (strncmp(text, pattern, length) == 0)
            return (char *)text;
    return nullptr;
}
