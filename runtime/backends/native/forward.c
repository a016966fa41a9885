/* The forward pass: the encoder, one decoder step with its top-k, and one step of the character decoder. */
#include <stdlib.h>

#include "layers.h"

enum {
    /* A batch is computed in chunks of whole sentences, whose activations stay in the cache beside the weights. */
    CHUNK_TOKENS = 96,
    CHUNK_HYPOTHESES = 30,
    MOST_KNOWN_GATES = 1024,
};

/* Returns the quantised embeddings of spelled words, as (words, embedding), or NULL if memory runs out. */
INLINE uint8_t *embed_words(const Embedding *cnn, Size size, const Lists *spellings, Arena *scratch) {
    Size channels = cnn->channels, margin = KERNEL_WIDTH / 2;
    uint8_t *embeddings = TAKE(scratch, uint8_t, spellings->count * size);
    float *characters = TAKE(scratch, float, (spellings->longest + 2 * margin) * channels);
    float *convolved = TAKE(scratch, float, size);
    float *pooled = TAKE(scratch, float, size);
    float *gate = TAKE(scratch, float, size);
    float *projected = TAKE(scratch, float, size);
    if (scratch->failed) return NULL;

    for (Size word = 0; word < spellings->count; word++) {
        const int32_t *ids = list_values(spellings, word);
        Size length = list_length(spellings, word);
        while (length && ids[length - 1] == PAD) length--;
        memset(characters, 0, (size_t)((length + 2 * margin) * channels) * sizeof(float));
        for (Size i = 0; i < length; i++)
            memcpy(characters + (margin + i) * channels, cnn->characters + ids[i] * channels,
                   (size_t)channels * sizeof(float));

        /* Convolve and take the maximum over positions. Starting it at zero is the ReLU. */
        memset(pooled, 0, (size_t)size * sizeof(float));
        for (Size position = 0; position < length; position++) {
            memcpy(convolved, cnn->convolution_bias, (size_t)size * sizeof(float));
            add_product(characters + position * channels, KERNEL_WIDTH * channels, cnn->convolution, size, size,
                        convolved);
            for (Size i = 0; i < size; i++) pooled[i] = maximum(pooled[i], convolved[i]);
        }

        /* The highway layer's gate mixes that with a projection of it. */
        memcpy(gate, cnn->gate_bias, (size_t)size * sizeof(float));
        add_product(pooled, size, cnn->gate, size, size, gate);
        memcpy(projected, cnn->projection_bias, (size_t)size * sizeof(float));
        add_product(pooled, size, cnn->projection, size, size, projected);
        for (Size i = 0; i < size; i++) pooled[i] += sigmoid(gate[i]) * (maximum(projected[i], 0) - pooled[i]);
        quantize(pooled, size, cnn->scale, embeddings + word * size);
    }
    return embeddings;
}

/* Packs the output layer for a list of target tokens. */
static bool pack_tokens(const Model *model, const int32_t *tokens, Size count, Matrix *matrix, Arena *arena) {
    Size hidden = model->hidden_size;
    if (!matrix_allocate(matrix, arena, hidden, count)) return false;
    for (Size i = 0; i < count; i++)
        matrix_set_output(matrix, i, model->output_weights + tokens[i] * hidden, model->output_scales[tokens[i]], 0);
    return true;
}

/* Keeps the first of each token in each list. `is_seen` is all false, before and after. */
static void drop_repeats(Lists *lists, bool *is_seen) {
    Size kept = 0, from = 0;
    lists->longest = 0;
    for (Size list = 0; list < lists->count; list++) {
        for (; from < lists->starts[list + 1]; from++) {
            int32_t token = lists->values[kept] = lists->values[from];
            kept += !is_seen[token];
            is_seen[token] = true;
        }
        lists->starts[list + 1] = kept;
        lists->longest = larger(lists->longest, list_length(lists, list));
        for (Size i = lists->starts[list]; i < kept; i++) is_seen[lists->values[i]] = false;
    }
}

static bool state_allocate(State *state, Size count, Size inputs, Size hidden) {
    *state = (State){.count = count};
    state->inputs = TAKE(&state->arena, uint8_t, count * inputs);
    state->c = TAKE(&state->arena, float, count * hidden);
    state->o = TAKE(&state->arena, float, count * hidden);
    if (!state->arena.failed) return true;
    arena_free(&state->arena);
    return false;
}

static void state_replace(State *state, const State *next) {
    arena_free(&state->arena);
    *state = *next;
}

INLINE bool run_preparation(Model *model, Arena *scratch) {
    Size hidden = model->hidden_size, tokens = model->target.tokens;
    Size known = model->known_gates_count = smaller(model->common_count, MOST_KNOWN_GATES);
    model->output_weights = TAKE(&model->arena, int8_t, tokens * hidden);
    model->output_scales = TAKE(&model->arena, float, tokens);
    model->common_column = TAKE(&model->arena, int32_t, tokens);
    model->known_gates = TAKE(&model->arena, float, known * 4 * hidden);
    const uint8_t **rows = TAKE(scratch, const uint8_t *, known);
    if (model->arena.failed || scratch->failed) return false;

    /* As in decoder_step.onnx, each row of the output table is quantised again, to WEIGHT_LEVELS. */
    for (Size token = 0; token < tokens; token++) {
        const uint8_t *restrict row = model->output_table + token * hidden;
        int8_t *restrict weights = model->output_weights + token * hidden;
        int largest = 1;
        for (Size i = 0; i < hidden; i++) {
            int magnitude = abs(row[i] - ZERO_POINT);
            largest = magnitude > largest ? magnitude : largest;
        }
        float factor = (float)WEIGHT_LEVELS / (float)largest;
        for (Size i = 0; i < hidden; i++) weights[i] = (int8_t)bits_of((float)(row[i] - ZERO_POINT) * factor + ROUNDER);
        model->output_scales[token] = model->output_scale / factor;
        model->common_column[token] = -1;
    }
    for (Size i = 0; i < model->common_count; i++) model->common_column[model->common[i]] = (int32_t)i;

    /* Most steps read a common token, so its share of the gates is worth computing once. */
    for (Size i = 0; i < known; i++) rows[i] = model->target.table + model->common[i] * model->embedding_size;
    linear(model, &model->token_gates, rows, known, model->target.scale, model->known_gates, 4 * hidden);
    return pack_tokens(model, model->common, model->common_count, &model->common_logits, &model->arena);
}

INLINE bool run_encoder(Batch *batch, const Lists *spellings, Arena *scratch) {
    const Model *model = batch->model;
    const Lists *sources = &batch->sources;
    Size units = model->encoder_size, hidden = model->hidden_size, sentences = sources->count;
    Size most_tokens = smaller(sources->starts[sentences], CHUNK_TOKENS + sources->longest);
    Size most_sentences = smaller(sentences, CHUNK_TOKENS);

    const uint8_t *table = model->source.table;
    if (model->source.alphabet) table = embed_words(&model->source, model->embedding_size, spellings, scratch);
    const uint8_t **rows = TAKE(scratch, const uint8_t *, most_tokens);
    float *input_gates = TAKE(scratch, float, most_tokens * 4 * units);
    uint8_t *states = TAKE(scratch, uint8_t, most_tokens * 2 * units); /* forwards and backwards, side by side */
    float *recurrent_gates = TAKE(scratch, float, most_sentences * 4 * units);
    uint8_t *last_h = TAKE(scratch, uint8_t, most_sentences * 2 * units);
    float *last_c = TAKE(scratch, float, most_sentences * 2 * units);
    float *first_h = TAKE(scratch, float, most_sentences * hidden);
    float *h = TAKE(scratch, float, units);
    bool *is_seen = TAKE(scratch, bool, model->target.tokens);
    batch->keys_and_values = TAKE(&batch->arena, float, sources->starts[sentences] * 2 * hidden);
    batch->own_logits = TAKE(&batch->arena, Matrix, sentences);
    batch->sentences = TAKE(&batch->arena, int32_t, sentences);
    if (scratch->failed || batch->arena.failed) return false;
    if (!state_allocate(&batch->decoder, sentences, 2 * hidden, hidden)) return false;
    batch->rows = sentences;
    batch->beam = 1;

    for (Size first = 0, end = 0; first < sentences; first = end) {
        Size start = sources->starts[first], longest = 0;
        while (end < sentences && sources->starts[end] - start < CHUNK_TOKENS)
            longest = larger(longest, list_length(sources, end++));
        Size count = end - first, tokens = sources->starts[end] - start;

        /* The bidirectional LSTM. The embeddings' share of the gates needs no state, so it is one matmul. */
        memset(last_c, 0, (size_t)(count * 2 * units) * sizeof(float));
        for (Size direction = 0; direction < 2; direction++) {
            for (Size i = 0; i < tokens; i++) rows[i] = table + sources->values[start + i] * model->embedding_size;
            linear(model, &model->encoder_input[direction], rows, tokens, model->source.scale, input_gates, 4 * units);
            memset(recurrent_gates, 0, (size_t)(count * 4 * units) * sizeof(float));
            for (Size time = 0; time < longest; time++) {
                Size active = 0, continuing = 0;
                for (Size i = 0; i < count; i++) {
                    Size length = list_length(sources, first + i);
                    if (time >= length) continue;
                    Size position = sources->starts[first + i] - start + (direction ? length - 1 - time : time);
                    uint8_t *state = states + (2 * position + direction) * units;
                    lstm_cell(input_gates + position * 4 * units, recurrent_gates + active++ * 4 * units, units,
                              last_c + (2 * i + direction) * units, h);
                    quantize(h, units, UNIT_SCALE, state);
                    if (time + 1 < length) rows[continuing++] = state;
                    else memcpy(last_h + (2 * i + direction) * units, state, (size_t)units);
                }
                linear(model, &model->encoder_recurrent[direction], rows, continuing, UNIT_SCALE, recurrent_gates,
                       4 * units);
            }
        }

        /* Each token's states become a key and a value for attention. */
        for (Size i = 0; i < tokens; i++) rows[i] = states + i * 2 * units;
        linear(model, &model->keys_and_values, rows, tokens, UNIT_SCALE, batch->keys_and_values + start * 2 * hidden,
               2 * hidden);

        /* The last states become the decoder's first h and c. Its first o is zero. */
        for (Size i = 0; i < count; i++) rows[i] = last_h + i * 2 * units;
        linear(model, &model->first_h, rows, count, UNIT_SCALE, first_h, hidden);
        for (Size i = 0; i < count; i++) {
            uint8_t *o_and_h = batch->decoder.inputs + (first + i) * 2 * hidden;
            float *c = batch->decoder.c + (first + i) * hidden;
            memset(o_and_h, ZERO_POINT, (size_t)hidden);
            quantize(first_h + i * hidden, hidden, model->first_h_scale, o_and_h + hidden);
            memset(c, 0, (size_t)hidden * sizeof(float));
            add_product(last_c + i * 2 * units, 2 * units, model->first_c, hidden, hidden, c);
        }
    }

    drop_repeats(&batch->own, memset(is_seen, false, (size_t)model->target.tokens));
    for (Size i = 0; i < sentences; i++) {
        batch->sentences[i] = (int32_t)i;
        if (!pack_tokens(model, list_values(&batch->own, i), list_length(&batch->own, i), &batch->own_logits[i],
                         &batch->arena))
            return false;
    }
    return true;
}

/* A sentence's logits have a column for each common token, and then one for each of its own. Both parts are padded. */
INLINE Size column_of(const Batch *batch, Size sentence, int32_t token) {
    const Model *model = batch->model;
    if (model->common_column[token] >= 0) return model->common_column[token];
    for (Size i = 0; i < list_length(&batch->own, sentence); i++)
        if (list_values(&batch->own, sentence)[i] == token) return model->common_logits.outputs + i;
    return -1;
}

INLINE int32_t token_of(const Batch *batch, Size sentence, Size column) {
    const Model *model = batch->model;
    Size own = column - model->common_logits.outputs;
    if (own < 0) return column < model->common_count ? model->common[column] : PAD;
    return own < list_length(&batch->own, sentence) ? list_values(&batch->own, sentence)[own] : PAD;
}

/* Finds the best continuations of one row's beam, from logits of (beam, stride). */
INLINE void top_k(const Batch *batch, const Step *step, Size row, float *logits, Size stride) {
    Size sentence = batch->sentences[step->kept[row]];
    Size columns = batch->model->common_logits.outputs + batch->own_logits[sentence].outputs;
    int32_t forced = step->forced ? step->forced[row] : -1;
    Candidate *best = step->best + row * step->count, *worst = best + step->count - 1;
    for (Candidate *each = best; each <= worst; each++) *each = (Candidate){BANNED, PAD, 0};

    for (Size slot = 0; slot < step->beam; slot++, logits += stride) {
        float score = step->scores[step->kept[row] * step->beam + slot], lanes[PANEL];
        if (score <= worst->score) continue; /* a log-probability only falls */

        /* The shortlist's graph normalises after the bans, and the whole vocabulary's before them. */
        float normaliser = 0;
        if (!batch->model->has_shortlist)
            normaliser = log_sum_exp(logits, columns, lane_maxima(logits, columns, lanes));
        Size list = step->banned.count == step->rows ? row : row * step->beam + slot;
        for (Size i = 0; i < list_length(&step->banned, list); i++) {
            int32_t token = list_values(&step->banned, list)[i];
            Size column = column_of(batch, sentence, token);
            if (column >= 0 && token != forced) logits[column] = BANNED;
        }
        float largest = lane_maxima(logits, columns, lanes);
        if (batch->model->has_shortlist) normaliser = log_sum_exp(logits, columns, largest);
        float offset = score - normaliser;

        if (forced >= 0) {
            Size column = column_of(batch, sentence, forced);
            *best = (Candidate){column < 0 ? BANNED : logits[column] + offset, forced, 0};
            return;
        }
        /* Few lanes hold a value that beats the worst candidate so far, and only those are read again. */
        if (largest + offset <= worst->score || largest <= BANNED) continue;
        for (Size lane = 0; lane < PANEL; lane++) {
            if (lanes[lane] + offset <= worst->score) continue;
            for (Size column = lane; column < columns; column += PANEL) {
                float total = logits[column] + offset;
                if (!(total > worst->score)) continue;
                Candidate *place = worst;
                for (; place > best && place[-1].score < total; place--) *place = place[-1];
                *place = (Candidate){total, token_of(batch, sentence, column), (int32_t)slot};
            }
        }
    }
}

INLINE bool run_step(Batch *batch, const Step *step, Arena *scratch) {
    const Model *model = batch->model;
    Size hidden = model->hidden_size, beam = step->beam, longest = batch->sources.longest;
    Size chunk_rows = smaller(step->rows, larger(1, CHUNK_HYPOTHESES / beam)), most = chunk_rows * beam;
    Size common = model->common_logits.outputs, columns = common + whole_panels(batch->own.longest);

    const uint8_t *spelled = NULL;
    if (step->spellings.count) spelled = embed_words(&model->target, model->embedding_size, &step->spellings, scratch);
    const uint8_t **rows = TAKE(scratch, const uint8_t *, most);
    const uint8_t **embeddings = TAKE(scratch, const uint8_t *, most);
    const float **state_terms = TAKE(scratch, const float *, most);
    const float **token_terms = TAKE(scratch, const float *, most);
    const float **term_of_parent = TAKE(scratch, const float *, batch->beam);
    int32_t *sentences = TAKE(scratch, int32_t, step->rows);
    float *h = TAKE(scratch, float, most * hidden);
    float *own_attention = TAKE(scratch, float, longest);
    float *state_gates = TAKE(scratch, float, most * 4 * hidden);
    float *token_gates = TAKE(scratch, float, most * 4 * hidden);
    float *logits = TAKE(scratch, float, most * columns);
    State next;
    if (scratch->failed || !state_allocate(&next, step->rows * beam, 2 * hidden, hidden)) return false;

    for (Size first = 0; first < step->rows; first += chunk_rows) {
        Size end = smaller(first + chunk_rows, step->rows), count = (end - first) * beam;
        uint8_t *o_and_h = next.inputs + first * beam * 2 * hidden;
        float *c = next.c + first * beam * hidden, *o = next.o + first * beam * hidden;

        /* The gates have a term from the parent's state, which siblings share, and one from the token. */
        Size parents = 0, embedded = 0;
        for (Size row = first, i = 0; row < end; row++) {
            memset(term_of_parent, 0, (size_t)batch->beam * sizeof *term_of_parent);
            for (Size slot = 0; slot < beam; slot++, i++) {
                Size parent = step->parents[step->kept[row] * beam + slot];
                Size origin = step->kept[row] * batch->beam + parent;
                if (!term_of_parent[parent]) {
                    term_of_parent[parent] = state_gates + parents * 4 * hidden;
                    rows[parents++] = batch->decoder.inputs + origin * 2 * hidden;
                }
                state_terms[i] = term_of_parent[parent];
                memcpy(c + i * hidden, batch->decoder.c + origin * hidden, (size_t)hidden * sizeof(float));

                Size token = step->tokens[step->kept[row] * beam + slot], word = token - model->target.tokens;
                Size column = word < 0 ? model->common_column[token] : -1;
                if (0 <= column && column < model->known_gates_count) {
                    token_terms[i] = model->known_gates + column * 4 * hidden;
                } else {
                    token_terms[i] = token_gates + embedded * 4 * hidden;
                    embeddings[embedded++] = word < 0 ? model->target.table + token * model->embedding_size
                                                      : spelled + word * model->embedding_size;
                }
            }
        }
        float state_scale = batch->has_started ? UNIT_SCALE : model->first_h_scale;
        linear(model, &model->state_gates, rows, parents, state_scale, state_gates, 4 * hidden);
        linear(model, &model->token_gates, embeddings, embedded, model->target.scale, token_gates, 4 * hidden);

        /* The LSTM cell. */
        for (Size i = 0; i < count; i++) {
            lstm_cell(token_terms[i], state_terms[i], hidden, c + i * hidden, h + i * hidden);
            quantize(h + i * hidden, hidden, UNIT_SCALE, o_and_h + (2 * i + 1) * hidden);
            rows[i] = o_and_h + (2 * i + 1) * hidden;
        }

        /* Attention: o = tanh(combine @ h + softmax(keys @ h) @ values). */
        linear(model, &model->combine, rows, count, UNIT_SCALE, o, hidden);
        for (Size i = 0; i < count; i++) {
            Size hypothesis = first * beam + i, sentence = batch->sentences[step->kept[hypothesis / beam]];
            Size length = list_length(&batch->sources, sentence);
            const float *keys = batch->keys_and_values + batch->sources.starts[sentence] * 2 * hidden;
            float *attention = step->attention ? step->attention + hypothesis * longest : own_attention;
            for (Size j = 0; j < length; j++) attention[j] = dot(h + i * hidden, keys + j * 2 * hidden, hidden);
            for (Size j = length; j < longest; j++) attention[j] = 0;
            Size attended = argmax(attention, length);
            step->attended[hypothesis] = (int32_t)attended;
            softmax(attention, length, attention[attended]);
            add_product(attention, length, keys + hidden, 2 * hidden, hidden, o + i * hidden);
        }
        for (Size i = 0; i < count * hidden; i++) o[i] = hyperbolic_tangent(o[i]);
        for (Size i = 0; i < count; i++) {
            quantize(o + i * hidden, hidden, UNIT_SCALE, o_and_h + 2 * i * hidden);
            rows[i] = o_and_h + 2 * i * hidden;
        }

        /* The logits of the common tokens and of each sentence's own, and the best of them. */
        linear(model, &model->common_logits, rows, count, UNIT_SCALE, logits, columns);
        for (Size row = first; row < end; row++) {
            Size i = (row - first) * beam;
            sentences[row] = batch->sentences[step->kept[row]];
            linear(model, &batch->own_logits[sentences[row]], rows + i, beam, UNIT_SCALE, logits + i * columns + common,
                   columns);
            top_k(batch, step, row, logits + i * columns, columns);
        }
    }

    memcpy(batch->sentences, sentences, (size_t)step->rows * sizeof *sentences);
    state_replace(&batch->decoder, &next);
    batch->rows = step->rows;
    batch->beam = beam;
    batch->has_started = true;
    return true;
}

/* Replaces each word's last character with its most likely next one. A word starts with its parent's o as h and c. */
INLINE bool run_speller(Batch *batch, Size words, int32_t *characters, const int32_t *parents, bool first,
                        Arena *scratch) {
    const Model *model = batch->model;
    Size hidden = model->hidden_size, columns = model->character_logits.outputs;
    const uint8_t **rows = TAKE(scratch, const uint8_t *, words);
    float *gates = TAKE(scratch, float, words * 4 * hidden);
    float *logits = TAKE(scratch, float, words * columns);
    float *h = TAKE(scratch, float, hidden);
    State next;
    if (scratch->failed || !state_allocate(&next, words, hidden, hidden)) return false;

    for (Size i = 0; i < words; i++) {
        Size parent = parents[i];
        rows[i] = first ? batch->decoder.inputs + parent * 2 * hidden : batch->speller.inputs + parent * hidden;
        const float *c = (first ? batch->decoder.o : batch->speller.c) + parent * hidden;
        memcpy(next.c + i * hidden, c, (size_t)hidden * sizeof(float));
    }
    linear(model, &model->character_recurrent, rows, words, UNIT_SCALE, gates, 4 * hidden);
    for (Size i = 0; i < words; i++) {
        lstm_cell(model->character_gates + characters[i] * 4 * hidden, gates + i * 4 * hidden, hidden,
                  next.c + i * hidden, h);
        quantize(h, hidden, UNIT_SCALE, next.inputs + i * hidden);
        rows[i] = next.inputs + i * hidden;
    }
    linear(model, &model->character_logits, rows, words, UNIT_SCALE, logits, columns);
    for (Size i = 0; i < words; i++) characters[i] = (int32_t)argmax(logits + i * columns, model->target.alphabet);
    state_replace(&batch->speller, &next);
    return true;
}

/* Defines `name` to call `body`, which is compiled once for each width of vectors that a model may have chosen. */
#if defined(__x86_64__)
#define ENTRY_POINT(name, body, model, parameters, arguments)                                                         \
    AVX512_VNNI static bool name##_avx512 parameters { return body arguments; }                                       \
    AVX2 static bool name##_avx2 parameters { return body arguments; }                                                \
    bool name parameters {                                                                                            \
        if (model->instructions.vectors == AVX512_VECTORS) return name##_avx512 arguments;                            \
        if (model->instructions.vectors == AVX2_VECTORS) return name##_avx2 arguments;                                \
        return body arguments;                                                                                        \
    }
#else
#define ENTRY_POINT(name, body, model, parameters, arguments)                                                         \
    bool name parameters { return body arguments; }
#endif

ENTRY_POINT(prepare_model, run_preparation, model, (Model *model, Arena *scratch), (model, scratch))
ENTRY_POINT(encode, run_encoder, batch->model, (Batch *batch, const Lists *spellings, Arena *scratch),
            (batch, spellings, scratch))
ENTRY_POINT(decode_step, run_step, batch->model, (Batch *batch, const Step *step, Arena *scratch),
            (batch, step, scratch))
ENTRY_POINT(spell_step, run_speller, batch->model,
            (Batch *batch, Size words, int32_t *characters, const int32_t *parents, bool first, Arena *scratch),
            (batch, words, characters, parents, first, scratch))
