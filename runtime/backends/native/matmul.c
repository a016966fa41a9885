/* The int8 matmul: how its weights are packed, and its inner loop on each instruction set. */
#include <string.h>

#include "kernel.h"

enum { GROUP_BYTES = PANEL * GROUP }; /* the weights of one group of inputs in a panel */

bool matrix_allocate(Matrix *matrix, Arena *arena, Size inputs, Size outputs) {
    Size padded = whole_panels(outputs);
    matrix->inputs = inputs;
    matrix->outputs = padded;
    matrix->weights = TAKE(arena, int8_t, padded * inputs);
    matrix->offsets = TAKE(arena, int32_t, padded);
    matrix->scales = TAKE(arena, float, padded);
    matrix->bias = TAKE(arena, float, padded);
    if (arena->failed) return false;
    if (padded > outputs) memset(matrix->weights + (padded - PANEL) * inputs, 0, (size_t)(PANEL * inputs));
    for (Size output = outputs; output < padded; output++) {
        matrix->offsets[output] = 0;
        matrix->scales[output] = 0;
        matrix->bias[output] = BANNED;
    }
    return true;
}

void matrix_set_output(Matrix *matrix, Size output, const int8_t *weights, float scale, float bias) {
    Size inputs = matrix->inputs;
    int8_t *packed = matrix->weights + output / PANEL * PANEL * inputs + output % PANEL * GROUP;
    for (Size input = 0; input < inputs; input += GROUP) memcpy(packed + input * PANEL, weights + input, GROUP);
    int32_t sum = 0;
    for (Size input = 0; input < inputs; input++) sum += weights[input];
    matrix->offsets[output] = -ZERO_POINT * sum;
    matrix->scales[output] = scale;
    matrix->bias[output] = bias;
}

#define TILE_PARAMETERS                                                                                               \
    const int8_t *panel, const int32_t *offsets, Size inputs, const uint8_t *const *rows, Size count, int32_t *sums
#define UNROLLED _Pragma("GCC unroll 8")

/* Defines a tile that calls `loop` with a constant number of rows, so that its sums can stay in registers. */
#define DEFINE_TILE(name, loop)                                                                                       \
    static void name(TILE_PARAMETERS) {                                                                               \
        switch (count) {                                                                                              \
        case 1: loop(panel, offsets, inputs, rows, 1, sums); break;                                                   \
        case 2: loop(panel, offsets, inputs, rows, 2, sums); break;                                                   \
        case 3: loop(panel, offsets, inputs, rows, 3, sums); break;                                                   \
        case 4: loop(panel, offsets, inputs, rows, 4, sums); break;                                                   \
        case 5: loop(panel, offsets, inputs, rows, 5, sums); break;                                                   \
        default: loop(panel, offsets, inputs, rows, TILE_ROWS, sums);                                                 \
        }                                                                                                             \
    }

/* The definition that the others must equal. */
static void plain_tile(TILE_PARAMETERS) {
    for (Size row = 0; row < count; row++) {
        int32_t *restrict sum = sums + row * PANEL;
        memcpy(sum, offsets, PANEL * sizeof *sum);
        for (Size input = 0; input < inputs; input += GROUP) {
            const uint8_t *x = rows[row] + input;
            const int8_t *w = panel + input * PANEL;
            for (Size output = 0; output < PANEL; output++, w += GROUP)
                sum[output] += x[0] * w[0] + x[1] * w[1] + x[2] * w[2] + x[3] * w[3];
        }
    }
}

#if defined(__x86_64__)
#include <immintrin.h>

INLINE int32_t group_at(const uint8_t *activations) {
    int32_t group;
    memcpy(&group, activations, sizeof group);
    return group;
}

/* vpdpbusd adds four products to each of 16 sums. */
AVX512_VNNI INLINE void vnni_loop(TILE_PARAMETERS) {
    __m512i sum[TILE_ROWS][4];
    UNROLLED for (Size row = 0; row < count; row++)
        UNROLLED for (int i = 0; i < 4; i++) sum[row][i] = _mm512_loadu_si512(offsets + 16 * i);
    for (Size input = 0; input < inputs; input += GROUP, panel += GROUP_BYTES) {
        __m512i w[4];
        UNROLLED for (int i = 0; i < 4; i++) w[i] = _mm512_loadu_si512(panel + 64 * i);
        UNROLLED for (Size row = 0; row < count; row++) {
            __m512i x = _mm512_set1_epi32(group_at(rows[row] + input));
            UNROLLED for (int i = 0; i < 4; i++) sum[row][i] = _mm512_dpbusd_epi32(sum[row][i], x, w[i]);
        }
    }
    UNROLLED for (Size row = 0; row < count; row++)
        UNROLLED for (int i = 0; i < 4; i++) _mm512_storeu_si512(sums + row * PANEL + 16 * i, sum[row][i]);
}
AVX512_VNNI DEFINE_TILE(vnni_tile, vnni_loop)

/* vpmaddubsw adds pairs of products in 16 bits, and vpmaddwd pairs of those. The fewer the rows, the more of the panel
 * fits the 16 registers at once. */
AVX2 INLINE void avx2_loop(TILE_PARAMETERS) {
    const Size vectors = count == 1 ? 8 : count == 2 ? 4 : 2;
    const __m256i ones = _mm256_set1_epi16(1);
    for (Size first = 0; first < PANEL; first += 8 * vectors) {
        __m256i sum[TILE_ROWS][8];
        UNROLLED for (Size row = 0; row < count; row++)
            UNROLLED for (Size i = 0; i < vectors; i++)
                sum[row][i] = _mm256_loadu_si256((const __m256i *)(offsets + first) + i);
        for (Size input = 0; input < inputs; input += GROUP) {
            const __m256i *w = (const __m256i *)(panel + input * PANEL + first * GROUP);
            UNROLLED for (Size row = 0; row < count; row++) {
                __m256i x = _mm256_set1_epi32(group_at(rows[row] + input));
                UNROLLED for (Size i = 0; i < vectors; i++) {
                    __m256i pairs = _mm256_maddubs_epi16(x, _mm256_loadu_si256(w + i));
                    sum[row][i] = _mm256_add_epi32(sum[row][i], _mm256_madd_epi16(pairs, ones));
                }
            }
        }
        UNROLLED for (Size row = 0; row < count; row++)
            UNROLLED for (Size i = 0; i < vectors; i++)
                _mm256_storeu_si256((__m256i *)(sums + row * PANEL + first) + i, sum[row][i]);
    }
}
AVX2 DEFINE_TILE(avx2_tile, avx2_loop)

static int find_vector_sets(InstructionSet *found) {
    int count = 0;
    if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl"))
        found[count++] = (InstructionSet){"avx512-vnni", vnni_tile, AVX512_VECTORS};
    if (__builtin_cpu_supports("avx2")) found[count++] = (InstructionSet){"avx2", avx2_tile, AVX2_VECTORS};
    return count;
}

#elif defined(__aarch64__)
#include <arm_neon.h>

#if defined(__ARM_FEATURE_DOTPROD)
#define DOT_PRODUCT
#elif defined(__clang__)
#define DOT_PRODUCT __attribute__((target("dotprod")))
#else
#define DOT_PRODUCT __attribute__((target("arch=armv8.2-a+dotprod")))
#endif

/* Arm multiplies signed by signed, so the zero point is taken off here, and `offsets` is not needed. */
INLINE int8x16_t four_groups_at(const uint8_t *activations) {
    return vreinterpretq_s8_u8(veorq_u8(vld1q_u8(activations), vdupq_n_u8(ZERO_POINT)));
}

/* sdot adds four products to each of 4 sums. */
DOT_PRODUCT INLINE void dot_loop(TILE_PARAMETERS) {
    (void)offsets;
    const Size vectors = count == 1 ? 8 : count <= 5 ? 4 : 2;
    for (Size first = 0; first < PANEL; first += 4 * vectors) {
        int32x4_t sum[TILE_ROWS][8];
        UNROLLED for (Size row = 0; row < count; row++)
            UNROLLED for (Size i = 0; i < vectors; i++) sum[row][i] = vdupq_n_s32(0);
        for (Size input = 0; input < inputs; input += 4 * GROUP) {
            int8x16_t x[TILE_ROWS];
            UNROLLED for (Size row = 0; row < count; row++) x[row] = four_groups_at(rows[row] + input);
            UNROLLED for (Size i = 0; i < vectors; i++) {
                const int8_t *w = panel + input * PANEL + first * GROUP + 16 * i;
                UNROLLED for (Size row = 0; row < count; row++) {
                    sum[row][i] = vdotq_laneq_s32(sum[row][i], vld1q_s8(w), x[row], 0);
                    sum[row][i] = vdotq_laneq_s32(sum[row][i], vld1q_s8(w + GROUP_BYTES), x[row], 1);
                    sum[row][i] = vdotq_laneq_s32(sum[row][i], vld1q_s8(w + 2 * GROUP_BYTES), x[row], 2);
                    sum[row][i] = vdotq_laneq_s32(sum[row][i], vld1q_s8(w + 3 * GROUP_BYTES), x[row], 3);
                }
            }
        }
        UNROLLED for (Size row = 0; row < count; row++)
            UNROLLED for (Size i = 0; i < vectors; i++) vst1q_s32(sums + row * PANEL + first + 4 * i, sum[row][i]);
    }
}
DOT_PRODUCT DEFINE_TILE(dot_tile, dot_loop)

/* smlal adds four products in 16 bits, which 4 * 128 * WEIGHT_LEVELS fits, and sadalp widens them in pairs. */
static void neon_tile(TILE_PARAMETERS) {
    (void)offsets;
    for (Size first = 0; first < PANEL; first += 16) {
        for (Size row = 0; row < count; row++) {
            int32x4_t halves[8]; /* two for each of 16 outputs */
            UNROLLED for (int i = 0; i < 8; i++) halves[i] = vdupq_n_s32(0);
            for (Size input = 0; input < inputs; input += 4 * GROUP) {
                int32x4_t groups = vreinterpretq_s32_s8(four_groups_at(rows[row] + input));
                int32x4_t repeated[4] = {vdupq_laneq_s32(groups, 0), vdupq_laneq_s32(groups, 1),
                                         vdupq_laneq_s32(groups, 2), vdupq_laneq_s32(groups, 3)};
                UNROLLED for (int i = 0; i < 4; i++) {
                    int16x8_t low = vdupq_n_s16(0), high = low;
                    UNROLLED for (int group = 0; group < 4; group++) {
                        int8x16_t x = vreinterpretq_s8_s32(repeated[group]);
                        int8x16_t w = vld1q_s8(panel + input * PANEL + group * GROUP_BYTES + first * GROUP + 16 * i);
                        low = vmlal_s8(low, vget_low_s8(w), vget_low_s8(x));
                        high = vmlal_high_s8(high, w, x);
                    }
                    halves[2 * i] = vpadalq_s16(halves[2 * i], low);
                    halves[2 * i + 1] = vpadalq_s16(halves[2 * i + 1], high);
                }
            }
            UNROLLED for (int i = 0; i < 4; i++)
                vst1q_s32(sums + row * PANEL + first + 4 * i, vpaddq_s32(halves[2 * i], halves[2 * i + 1]));
        }
    }
}

#if defined(__linux__)
#include <sys/auxv.h>
static bool has_dot_product(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#elif defined(__ARM_FEATURE_DOTPROD)
static bool has_dot_product(void) { return true; }
#else
static bool has_dot_product(void) { return false; }
#endif

static int find_vector_sets(InstructionSet *found) {
    int count = 0;
    if (has_dot_product()) found[count++] = (InstructionSet){"neon-dotprod", dot_tile, BASE_VECTORS};
    found[count++] = (InstructionSet){"neon", neon_tile, BASE_VECTORS};
    return count;
}

#else
static int find_vector_sets(InstructionSet *found) {
    (void)found;
    return 0;
}
#endif

int find_instruction_sets(InstructionSet found[MOST_INSTRUCTION_SETS]) {
    int count = find_vector_sets(found);
    found[count] = (InstructionSet){"plain", plain_tile, BASE_VECTORS};
    return count + 1;
}
