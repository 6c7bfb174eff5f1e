/* Multiplicative (Fibonacci) hashing. Use the high bits of a result: they are mixed best. */
#pragma once

#include <stdint.h>

static inline uint64_t hash_word(uint64_t word)
{
    return word * 0x9e3779b97f4a7c15; /* 2^64 divided by the golden ratio */
}

/* Given the `hash` of a sequence, returns the hash of that sequence followed by `word`. */
static inline uint64_t hash_append(uint64_t hash, uint64_t word)
{
    return hash_word(hash) + word;
}

/* Hashes in two rounds, so that regularly spaced words do not give regularly spaced results. */
static inline uint64_t hash_word_twice(uint64_t word)
{
    uint64_t hash = hash_word(word);
    return (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
}
