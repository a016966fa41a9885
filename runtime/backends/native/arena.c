/* A bump allocator, since a decoder step is so short that a dozen calls to malloc would show. */
#include <stdlib.h>

#include "kernel.h"

enum { CACHE_LINE = 64 };
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_BYTES = 0 }; /* a block for each array, so that an overrun is caught */
#else
enum { BLOCK_BYTES = 1 << 16 };
#endif

void *arena_take(Arena *arena, Size bytes) {
    Size rounded = (bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    if (rounded >= arena->room) {
        Size room = larger(bytes, BLOCK_BYTES);
        void **block = malloc((size_t)(CACHE_LINE + room));
        if (!block) {
            arena->failed = true;
            return NULL;
        }
        *block = arena->blocks;
        arena->blocks = block;
        arena->next = (char *)block + (CACHE_LINE - (uintptr_t)block % CACHE_LINE);
        arena->room = room;
    }
    void *taken = arena->next;
    arena->next += smaller(rounded, arena->room);
    arena->room -= smaller(rounded, arena->room);
    return taken;
}

void arena_free(Arena *arena) {
    while (arena->blocks) {
        void *block = arena->blocks;
        arena->blocks = *(void **)block;
        free(block);
    }
    *arena = (Arena){0};
}
