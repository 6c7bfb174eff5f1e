/* The vector instructions that this processor has, for choosing kernels at run time. */
#pragma once

/* Each level includes the lower ones. */
enum instruction_set { ISA_BASELINE, ISA_AVX2, ISA_AVX512, ISA_AVX512_VBMI };

/* Set when the library is loaded. Tests lower it to exercise the other kernels. */
extern enum instruction_set instruction_set;

#define TARGET_AVX2 __attribute__((target("avx2,f16c")))
#define TARGET_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,bmi2,f16c")))
#define TARGET_AVX512_VBMI __attribute__((target("avx512f,avx512bw,avx512vbmi")))
