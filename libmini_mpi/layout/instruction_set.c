#include "libmini_mpi/layout/instruction_set.h"

enum instruction_set instruction_set = ISA_BASELINE;

#ifdef __x86_64__
/* Use glibc's cached CPUID results: in a virtual machine each CPUID instruction traps. */
#if __has_include(<sys/platform/x86.h>)
#include <sys/platform/x86.h>
#define HAS(glibc_name, name) CPU_FEATURE_ACTIVE(glibc_name)
#else
#define HAS(glibc_name, name) (__builtin_cpu_init(), __builtin_cpu_supports(name))
#endif

__attribute__((constructor)) static void detect_instruction_set(void)
{
    if (!HAS(F16C, "f16c"))
        return;
    if (HAS(AVX2, "avx2"))
        instruction_set = ISA_AVX2;
    if (HAS(AVX512BW, "avx512bw") && HAS(AVX512DQ, "avx512dq") && HAS(AVX512VL, "avx512vl") &&
        HAS(BMI2, "bmi2"))
        instruction_set = HAS(AVX512_VBMI, "avx512vbmi") ? ISA_AVX512_VBMI : ISA_AVX512;
}
#endif
