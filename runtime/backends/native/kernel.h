/* The native int8 kernel. It computes what a bundle's int8 ONNX graphs do, from the same weights.
 *
 * forward.c is the model, matmul.c has the instruction sets, and module.c checks what Python passes. The first two
 * trust their arguments. Every layer's width is a multiple of PANEL, which weights.py ensures by padding with zeros.
 */
#ifndef EDGENMT_KERNEL_H
#define EDGENMT_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A helper that is inlined is compiled for the instruction set of its caller. */
#define INLINE static inline __attribute__((always_inline))
#define AVX2 __attribute__((target("avx2")))
#define AVX512_VNNI __attribute__((target("avx512f,avx512bw,avx512vl,avx512vnni")))

typedef ptrdiff_t Size;
_Static_assert(sizeof(Size) == 8, "the limits in module.c prevent overflow only in 64 bits");

enum {
    PANEL = 64,         /* outputs whose weights are stored together */
    GROUP = 4,          /* inputs that one instruction multiplies and sums */
    TILE_ROWS = 6,      /* input rows that share one pass over a panel */
    ZERO_POINT = 128,   /* of a quantised activation */
    WEIGHT_LEVELS = 63, /* the largest weight, so that sums of products fit 16 bits */
    KERNEL_WIDTH = 5,   /* of the character CNN */
    PAD = 0,            /* the padding token and character */
};
#define BANNED (-1e30f)

INLINE Size smaller(Size a, Size b) { return a < b ? a : b; }
INLINE Size larger(Size a, Size b) { return a > b ? a : b; }
INLINE Size whole_panels(Size count) { return (count + PANEL - 1) / PANEL * PANEL; }

/* Memory that is freed all at once. A failed allocation gives NULL and sets `failed`, so one test covers several. */
typedef struct {
    void *blocks;
    char *next;
    Size room;
    bool failed;
} Arena;

void *arena_take(Arena *arena, Size bytes);
void arena_free(Arena *arena);
#define TAKE(arena, type, count) ((type *)arena_take(arena, (Size)sizeof(type) * (count)))

/* Lists of different lengths. List `i` is `values[starts[i]]` up to `values[starts[i + 1]]`. */
typedef struct {
    Size count, longest;
    Size *starts;
    int32_t *values;
} Lists;

INLINE Size list_length(const Lists *lists, Size index) { return lists->starts[index + 1] - lists->starts[index]; }
INLINE const int32_t *list_values(const Lists *lists, Size index) { return lists->values + lists->starts[index]; }

/* An int8 linear layer. Its padding outputs are always BANNED. */
typedef struct {
    Size inputs, outputs;
    int8_t *weights;  /* (outputs / PANEL, inputs / GROUP, PANEL, GROUP) */
    int32_t *offsets; /* -ZERO_POINT times the sum of each output's weights */
    float *scales, *bias;
} Matrix;

bool matrix_allocate(Matrix *matrix, Arena *arena, Size inputs, Size outputs);
void matrix_set_output(Matrix *matrix, Size output, const int8_t *weights, float scale, float bias);

/* Multiplies up to TILE_ROWS rows by one panel. `sums` is (count, PANEL), and exact on every instruction set. */
typedef void Tile(const int8_t *panel, const int32_t *offsets, Size inputs, const uint8_t *const *rows, Size count,
                  int32_t *sums);

typedef struct {
    const char *name;
    Tile *tile;
    enum { BASE_VECTORS, AVX2_VECTORS, AVX512_VECTORS } vectors; /* what the floating-point loops are compiled for */
} InstructionSet;

enum { MOST_INSTRUCTION_SETS = 3 };
/* Lists the instruction sets that this processor has, fastest first, and returns their number. */
int find_instruction_sets(InstructionSet found[MOST_INSTRUCTION_SETS]);

/* Embeds one language's tokens: from a table, or from their characters by a CNN and a highway layer. */
typedef struct {
    Size tokens;
    const uint8_t *table; /* (tokens, embedding) */
    float scale;
    Size alphabet, channels;        /* 0 without a CNN */
    const float *characters;        /* (alphabet, channels) */
    const float *convolution;       /* (KERNEL_WIDTH * channels, embedding) */
    const float *gate, *projection; /* (embedding, embedding) */
    const float *convolution_bias, *gate_bias, *projection_bias;
} Embedding;

/* A model's weights, which never change once it is loaded. LSTM gates are in the order input, forget, cell, output. */
typedef struct {
    Arena arena;
    InstructionSet instructions;
    Size embedding_size, encoder_size, hidden_size;
    Embedding source, target;

    Matrix encoder_input[2], encoder_recurrent[2]; /* forwards, then backwards */
    Matrix keys_and_values, first_h;
    const float *first_c; /* (2 * encoder, hidden) */
    float first_h_scale;  /* no tanh bounds the first h, so it has a wider scale than the later ones */

    Matrix token_gates, state_gates, combine;
    const uint8_t *output_table; /* (target tokens, hidden) */
    float output_scale;

    const float *character_gates; /* (target alphabet, 4 * hidden) */
    Matrix character_recurrent, character_logits;

    /* The tokens that every sentence scores. Without a shortlist they are the whole vocabulary. */
    bool has_shortlist;
    Size common_count;
    int32_t *common;

    /* What `prepare_model` derives from the above. */
    int8_t *output_weights; /* (target tokens, hidden), each row with a scale of its own */
    float *output_scales;
    Matrix common_logits;
    int32_t *common_column; /* by token, or -1 */
    Size known_gates_count;
    float *known_gates; /* what the first common tokens add to the decoder's gates, by column */
} Model;

/* An LSTM's state, with one row for each hypothesis or spelled word. */
typedef struct {
    Arena arena;
    Size count;
    uint8_t *inputs; /* quantised for the next step: [o; h] of the decoder, or h of the character decoder */
    float *c, *o;
} State;

/* One batch of sentences while it is decoded. */
typedef struct {
    Arena arena;
    const Model *model;
    Lists sources;
    Lists own;              /* each sentence's shortlist, without the common tokens */
    Matrix *own_logits;     /* by sentence */
    float *keys_and_values; /* (source tokens, 2 * hidden) */
    Size rows, beam;        /* of the last step */
    int32_t *sentences;     /* by row of the last step */
    bool has_started;
    State decoder, speller;
} Batch;

typedef struct {
    float score;
    int32_t token, slot;
} Candidate;

/* The inputs and outputs of one decoder step. */
typedef struct {
    Size rows, beam, count;
    const int32_t *kept;             /* (rows): the rows of the last step that go on */
    const int32_t *tokens, *parents; /* (rows of the last step, beam); a token past the vocabulary is a spelled word */
    const float *scores;             /* the same */
    Lists spellings;
    Lists banned;          /* one list for each row, or for each hypothesis */
    const int32_t *forced; /* NULL, or by row: the token that its first hypothesis must take, or -1 */

    Candidate *best;   /* (rows, count), best first */
    int32_t *attended; /* (rows, beam) */
    float *attention;  /* NULL, or (rows, beam, longest source) */
} Step;

/* These return false if memory runs out. `scratch` can be freed afterwards. */
bool prepare_model(Model *model, Arena *scratch);
bool encode(Batch *batch, const Lists *spellings, Arena *scratch);
bool decode_step(Batch *batch, const Step *step, Arena *scratch);
bool spell_step(Batch *batch, Size words, int32_t *characters, const int32_t *parents, bool first, Arena *scratch);

#endif
