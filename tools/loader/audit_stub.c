/* The audit module for 32-bit programs. Version 0 makes ld.so unload it without a message. */
__attribute__((visibility("default"))) unsigned la_version(unsigned);

unsigned la_version(unsigned)
{
    return 0;
}
