/* The kernel's Python module, on the stable ABI. It checks every size and index, and computes without the GIL.
 *
 * _kernel.pyi documents its functions. Helpers return false with a Python exception set.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <string.h>

#include "kernel.h"

/* Far beyond any real model or batch, and small enough that no product of sizes overflows. */
enum { MOST_UNITS = 1 << 14, MOST_ITEMS = 1 << 22, MOST_CANDIDATES = 1 << 12 };
/* With these bounds on its weights, nothing that the model computes is infinite. */
#define LARGEST_FLOAT 1e6f
#define SMALLEST_SCALE 1e-20f

static const char MODEL[] = "edgenmt.Model", BATCH[] = "edgenmt.Batch";

static bool require(bool holds, const char *name, const char *fault) {
    if (!holds) PyErr_Format(PyExc_ValueError, "%s %s", name, fault);
    return holds;
}

static bool has_memory(bool succeeded) {
    if (!succeeded) PyErr_NoMemory();
    return succeeded;
}

#define ALLOCATE(pointer, arena, count) \
    has_memory(((pointer) = arena_take(arena, (Size)sizeof *(pointer) * (count))) != NULL)

/* Reading lists */

static bool read_length(PyObject *list, const char *name, Size *length) {
    if (!require(PyList_Check(list), name, "is not a list")) return false;
    *length = PyList_Size(list);
    return require(*length <= MOST_ITEMS, name, "is too long");
}

/* Copies `count` integers, each from `least` up to but not including `limit`. */
static bool copy_integers(PyObject *list, const char *name, Size count, Size least, Size limit, int32_t *values) {
    for (Size i = 0; i < count; i++) {
        PyObject *item = PyList_GetItem(list, i);
        int overflow = 1;
        long value = item && PyLong_Check(item) ? PyLong_AsLongAndOverflow(item, &overflow) : 0;
        if (!require(!overflow && least <= value && value < limit, name, "has an invalid index")) return false;
        values[i] = (int32_t)value;
    }
    return true;
}

static bool read_integers(PyObject *list, const char *name, Size count, Size least, Size limit, Arena *arena,
                          int32_t **values) {
    Size length;
    return read_length(list, name, &length) && require(length == count, name, "has the wrong length") &&
           ALLOCATE(*values, arena, count) && copy_integers(list, name, count, least, limit, *values);
}

static bool read_scores(PyObject *list, Size count, Arena *arena, float **values) {
    Size length;
    if (!read_length(list, "scores", &length) || !require(length == count, "scores", "has the wrong length") ||
        !ALLOCATE(*values, arena, count))
        return false;
    for (Size i = 0; i < count; i++) {
        PyObject *item = PyList_GetItem(list, i);
        double value = item && PyFloat_Check(item) ? PyFloat_AsDouble(item) : (double)NAN;
        if (!require(fabs(value) < 1e38, "scores", "has an invalid number")) return false;
        (*values)[i] = (float)value;
    }
    return true;
}

/* Reads a list of lists, each of at least `shortest` indexes below `limit`. */
static bool read_lists(PyObject *outer, const char *name, Size shortest, Size limit, Arena *arena, Lists *lists) {
    *lists = (Lists){0};
    if (!read_length(outer, name, &lists->count) || !ALLOCATE(lists->starts, arena, lists->count + 1))
        return false;
    lists->starts[0] = 0;
    for (Size i = 0; i < lists->count; i++) {
        PyObject *inner = PyList_GetItem(outer, i);
        Size length;
        if (!inner || !read_length(inner, name, &length) || !require(length >= shortest, name, "has an empty list"))
            return false;
        lists->starts[i + 1] = lists->starts[i] + length;
        lists->longest = larger(lists->longest, length);
    }
    if (!ALLOCATE(lists->values, arena, lists->starts[lists->count])) return false;
    for (Size i = 0; i < lists->count; i++) {
        PyObject *inner = PyList_GetItem(outer, i);
        if (!inner || !copy_integers(inner, name, list_length(lists, i), 0, limit, lists->values + lists->starts[i]))
            return false;
    }
    return true;
}

/* Loading a model */

static PyObject *gather(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *content;
    Size size, offset, item, height, width;
    unsigned char padding;
    PyObject *row_list, *column_list, *result = NULL;
    int32_t *rows, *columns;
    Arena scratch = {0};
    bool ok = PyArg_ParseTuple(arguments, "y#nnbOO", &content, &size, &offset, &item, &padding, &row_list,
                               &column_list) &&
              require(0 <= offset && offset <= size && (item == 1 || item == 4), "a tensor", "lies outside its file") &&
              read_length(row_list, "a tensor", &height) && read_length(column_list, "a tensor", &width) &&
              read_integers(row_list, "a tensor", height, -1, INT32_MAX, &scratch, &rows) &&
              read_integers(column_list, "a tensor", width, -1, INT32_MAX, &scratch, &columns);
    Size last_row = 0, last_column = 0;
    bool is_in_order = true;
    for (Size i = 0; ok && i < height; i++) last_row = larger(last_row, rows[i]);
    for (Size j = 0; ok && j < width; j++) {
        last_column = larger(last_column, columns[j]);
        is_in_order &= columns[j] == j;
    }
    if (ok && require((last_row + last_column + 1) * item <= size - offset, "a tensor", "lies outside its file"))
        result = PyBytes_FromStringAndSize(NULL, height * width * item);
    for (Size i = 0; result && i < height; i++) {
        char *out = PyBytes_AsString(result) + i * width * item;
        memset(out, padding, (size_t)(width * item));
        if (rows[i] < 0) continue;
        const char *row = content + offset + rows[i] * item;
        if (is_in_order) memcpy(out, row, (size_t)(width * item));
        for (Size j = 0; !is_in_order && j < width; j++) {
            if (columns[j] >= 0 && item == 1) out[j] = row[columns[j]];
            else if (columns[j] >= 0) memcpy(out + 4 * j, row + 4 * (Size)columns[j], 4);
        }
    }
    arena_free(&scratch);
    return result;
}

static PyObject *dequantize(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *integers, *scales;
    Size count, bytes;
    if (!PyArg_ParseTuple(arguments, "y#y#", &integers, &count, &scales, &bytes) ||
        !require(bytes > 0 && bytes % 4 == 0 && count % (bytes / 4) == 0, "a tensor", "does not fit its scales"))
        return NULL;
    PyObject *result = PyBytes_FromStringAndSize(NULL, 4 * count);
    char *out = result ? PyBytes_AsString(result) : NULL;
    for (Size first = 0; out && first < count; first += bytes / 4) {
        for (Size j = 0; j < bytes / 4; j++) {
            float value;
            memcpy(&value, scales + 4 * j, 4);
            value *= (float)(int8_t)integers[first + j];
            memcpy(out + 4 * (first + j), &value, 4);
        }
    }
    return result;
}

/* Finds the tensor `layer` + `part` among the weights. It must have exactly this many bytes. */
static bool find_tensor(PyObject *weights, const char *layer, const char *part, Size bytes, const void **data) {
    char name[64];
    PyOS_snprintf(name, sizeof name, "%s%s", layer, part);
    PyObject *tensor = PyDict_GetItemString(weights, name);
    if (!require(tensor && PyBytes_Check(tensor), name, "is missing") ||
        !require(PyBytes_Size(tensor) == bytes, name, "has the wrong size"))
        return false;
    *data = PyBytes_AsString(tensor);
    return true;
}

static bool read_floats(PyObject *weights, const char *layer, const char *part, Size count, Arena *arena,
                        const float **result) {
    const void *data;
    float *values;
    if (!find_tensor(weights, layer, part, count * (Size)sizeof(float), &data) ||
        !ALLOCATE(values, arena, count))
        return false;
    *result = memcpy(values, data, (size_t)count * sizeof(float));
    int invalid = 0;
    for (Size i = 0; i < count; i++) invalid |= !(fabsf(values[i]) <= LARGEST_FLOAT);
    return require(!invalid, layer, "has a number that is out of range");
}

static bool read_scale(PyObject *weights, const char *layer, Arena *scratch, float *scale) {
    const float *value;
    if (!read_floats(weights, layer, ".scale", 1, scratch, &value)) return false;
    *scale = *value;
    return require(*scale >= SMALLEST_SCALE, layer, "has a scale that is out of range");
}

static bool read_matrix(PyObject *weights, const char *layer, Size inputs, Size outputs, Model *model, Arena *scratch,
                        Matrix *matrix) {
    const void *data;
    const float *scales, *bias;
    if (!find_tensor(weights, layer, "", outputs * inputs, &data) ||
        !read_floats(weights, layer, ".scales", outputs, scratch, &scales) ||
        !read_floats(weights, layer, ".bias", outputs, scratch, &bias) ||
        !has_memory(matrix_allocate(matrix, &model->arena, inputs, outputs)))
        return false;
    const int8_t *values = data;
    int invalid = 0;
    for (Size i = 0; i < outputs * inputs; i++) invalid |= abs(values[i]) > WEIGHT_LEVELS;
    for (Size i = 0; i < outputs; i++) matrix_set_output(matrix, i, values + i * inputs, scales[i], bias[i]);
    return require(!invalid, layer, "has a weight that is out of range");
}

/* A table is not copied, since it is most of the model. */
static bool read_table(PyObject *weights, const char *layer, Size bytes, const uint8_t **table) {
    const void *data;
    if (!find_tensor(weights, layer, ".table", bytes, &data)) return false;
    *table = data;
    return true;
}

static bool read_embedding(PyObject *weights, const char *layer, Model *model, Arena *scratch, Embedding *embedding) {
    Size size = model->embedding_size, channels = embedding->channels, window = KERNEL_WIDTH * channels;
    Arena *arena = &model->arena;
    if (!read_scale(weights, layer, scratch, &embedding->scale)) return false;
    if (embedding->tokens && !read_table(weights, layer, embedding->tokens * size, &embedding->table)) return false;
    return !embedding->alphabet ||
           (read_floats(weights, layer, ".characters", embedding->alphabet * channels, arena, &embedding->characters) &&
            read_floats(weights, layer, ".convolution", window * size, arena, &embedding->convolution) &&
            read_floats(weights, layer, ".convolution.bias", size, arena, &embedding->convolution_bias) &&
            read_floats(weights, layer, ".gate", size * size, arena, &embedding->gate) &&
            read_floats(weights, layer, ".gate.bias", size, arena, &embedding->gate_bias) &&
            read_floats(weights, layer, ".projection", size * size, arena, &embedding->projection) &&
            read_floats(weights, layer, ".projection.bias", size, arena, &embedding->projection_bias));
}

static bool read_weights(PyObject *weights, Model *model, Arena *scratch) {
    Size embedding = model->embedding_size, units = model->encoder_size, hidden = model->hidden_size;
    Size alphabet = model->target.alphabet;
    const struct {
        const char *name;
        Size inputs, outputs;
        Matrix *matrix;
    } layers[] = {
        {"forward_input", embedding, 4 * units, &model->encoder_input[0]},
        {"backward_input", embedding, 4 * units, &model->encoder_input[1]},
        {"forward_recurrent", units, 4 * units, &model->encoder_recurrent[0]},
        {"backward_recurrent", units, 4 * units, &model->encoder_recurrent[1]},
        {"keys_and_values", 2 * units, 2 * hidden, &model->keys_and_values},
        {"first_h", 2 * units, hidden, &model->first_h},
        {"token_gates", embedding, 4 * hidden, &model->token_gates},
        {"state_gates", 2 * hidden, 4 * hidden, &model->state_gates},
        {"combine", hidden, hidden, &model->combine},
        {"character_recurrent", hidden, alphabet ? 4 * hidden : 0, &model->character_recurrent},
        {"character_logits", hidden, alphabet, &model->character_logits},
    };
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++)
        if (layers[i].outputs && !read_matrix(weights, layers[i].name, layers[i].inputs, layers[i].outputs, model,
                                              scratch, layers[i].matrix))
            return false;
    return read_embedding(weights, "source", model, scratch, &model->source) &&
           read_embedding(weights, "target", model, scratch, &model->target) &&
           read_floats(weights, "first_c", "", 2 * units * hidden, &model->arena, &model->first_c) &&
           read_scale(weights, "first_h", scratch, &model->first_h_scale) &&
           read_table(weights, "output", model->target.tokens * hidden, &model->output_table) &&
           read_scale(weights, "output", scratch, &model->output_scale) &&
           (!alphabet ||
            read_floats(weights, "character_gates", "", alphabet * 4 * hidden, &model->arena, &model->character_gates));
}

static bool is_width(Size size) { return 0 < size && size <= MOST_UNITS && size % PANEL == 0; }

static bool is_embedding(const Embedding *side) {
    bool has_cnn = 0 < side->alphabet && side->alphabet <= MOST_ITEMS && 0 < side->channels;
    return 0 <= side->tokens && side->tokens <= MOST_ITEMS && side->channels <= MOST_UNITS &&
           (has_cnn || (side->alphabet == 0 && side->tokens));
}

static bool has_valid_sizes(const Model *model) {
    return is_width(model->embedding_size) && is_width(model->encoder_size) && is_width(model->hidden_size) &&
           is_embedding(&model->source) && is_embedding(&model->target) && model->target.tokens;
}

static bool choose_instructions(const char *name, InstructionSet *chosen) {
    InstructionSet found[MOST_INSTRUCTION_SETS];
    for (int i = find_instruction_sets(found) - 1; i >= 0; i--) {
        *chosen = found[i];
        if (strcmp(chosen->name, name) == 0) return true;
    }
    return require(false, name, "is not an instruction set of this processor");
}

static bool read_common(PyObject *common, Model *model) {
    Size tokens = model->target.tokens;
    model->has_shortlist = common != Py_None;
    if (model->has_shortlist)
        return read_length(common, "the shortlist", &model->common_count) &&
               require(model->common_count > 0, "the shortlist", "is empty") &&
               read_integers(common, "the shortlist", model->common_count, 0, tokens, &model->arena, &model->common);
    model->common_count = tokens;
    if (!ALLOCATE(model->common, &model->arena, tokens)) return false;
    for (Size token = 0; token < tokens; token++) model->common[token] = (int32_t)token;
    return true;
}

/* A model, and the bytes objects that its tables lie in. */
typedef struct {
    Model model;
    PyObject *tables[3];
} OwnedModel;

static void free_model(PyObject *capsule) {
    OwnedModel *owned = PyCapsule_GetPointer(capsule, MODEL);
    arena_free(&owned->model.arena);
    for (int i = 0; i < 3; i++) Py_XDECREF(owned->tables[i]);
    free(owned);
}

/* Returns a capsule of `bytes` zeros. */
static PyObject *new_capsule(size_t bytes, const char *name, PyCapsule_Destructor release) {
    void *content = calloc(1, bytes);
    PyObject *capsule = content ? PyCapsule_New(content, name, release) : PyErr_NoMemory();
    if (!capsule) free(content);
    return capsule;
}

#define WITHOUT_GIL(succeeded, call)                                                                                  \
    do {                                                                                                              \
        PyThreadState *thread = PyEval_SaveThread();                                                                  \
        succeeded = call;                                                                                             \
        PyEval_RestoreThread(thread);                                                                                 \
        has_memory(succeeded);                                                                                        \
    } while (0)

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule = new_capsule(sizeof(OwnedModel), MODEL, free_model), *weights, *common;
    if (!capsule) return NULL;
    OwnedModel *owned = PyCapsule_GetPointer(capsule, MODEL);
    Model *model = &owned->model;
    Embedding *source = &model->source, *target = &model->target;
    Arena scratch = {0};
    const char *instructions;
    bool ok = PyArg_ParseTuple(arguments, "O!(nnn)(nnn)(nnn)Os", &PyDict_Type, &weights, &model->embedding_size,
                               &model->encoder_size, &model->hidden_size, &source->tokens, &source->alphabet,
                               &source->channels, &target->tokens, &target->alphabet, &target->channels, &common,
                               &instructions) &&
              require(has_valid_sizes(model), "the model", "has invalid sizes") &&
              choose_instructions(instructions, &model->instructions) && read_common(common, model) &&
              read_weights(weights, model, &scratch);
    if (ok) {
        const char *tables[] = {"source.table", "target.table", "output.table"};
        for (int i = 0; i < 3; i++) owned->tables[i] = Py_XNewRef(PyDict_GetItemString(weights, tables[i]));
        WITHOUT_GIL(ok, prepare_model(model, &scratch));
    }
    arena_free(&scratch);
    if (!ok) Py_CLEAR(capsule);
    return capsule;
}

/* Translating */

/* A batch, and the capsule of its model. */
typedef struct {
    Batch batch;
    PyObject *model;
    bool is_busy;
} OwnedBatch;

static void free_batch(PyObject *capsule) {
    OwnedBatch *owned = PyCapsule_GetPointer(capsule, BATCH);
    arena_free(&owned->batch.arena);
    arena_free(&owned->batch.decoder.arena);
    arena_free(&owned->batch.speller.arena);
    Py_XDECREF(owned->model);
    free(owned);
}

/* Returns a capsule's batch for the caller alone, who must then clear `is_busy`. */
static OwnedBatch *claim_batch(PyObject *capsule) {
    OwnedBatch *owned = PyCapsule_GetPointer(capsule, BATCH);
    if (!owned || !require(!owned->is_busy, "the batch", "is in use by another thread")) return NULL;
    owned->is_busy = true;
    return owned;
}

static bool read_spellings(PyObject *words, const Embedding *embedding, Arena *scratch, Lists *spellings) {
    return read_lists(words, "spellings", 1, embedding->alphabet, scratch, spellings);
}

static PyObject *encode_batch(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *model_capsule, *sources, *words, *own;
    if (!PyArg_ParseTuple(arguments, "OOOO", &model_capsule, &sources, &words, &own)) return NULL;
    const Model *model = PyCapsule_GetPointer(model_capsule, MODEL);
    PyObject *capsule = model ? new_capsule(sizeof(OwnedBatch), BATCH, free_batch) : NULL;
    if (!capsule) return NULL;
    OwnedBatch *owned = PyCapsule_GetPointer(capsule, BATCH);
    Batch *batch = &owned->batch;
    owned->model = Py_NewRef(model_capsule);
    batch->model = model;
    Arena scratch = {0};
    Lists spellings;
    bool ok = read_spellings(words, &model->source, &scratch, &spellings) &&
              read_lists(sources, "sources", 1, model->source.alphabet ? spellings.count : model->source.tokens,
                         &batch->arena, &batch->sources) &&
              require(batch->sources.count > 0, "sources", "is empty") &&
              require(batch->sources.starts[batch->sources.count] <= MOST_ITEMS, "sources", "is too long") &&
              read_lists(own, "the shortlist", 0, model->target.tokens, &batch->arena, &batch->own) &&
              require(batch->own.count == batch->sources.count, "the shortlist", "has the wrong length");
    if (ok) WITHOUT_GIL(ok, encode(batch, &spellings, &scratch));
    arena_free(&scratch);
    if (!ok) Py_CLEAR(capsule);
    return capsule;
}

/* Puts a new reference into a list, unless making it failed. */
static bool set_item(PyObject *list, Size index, PyObject *item) {
    return item && PyList_SetItem(list, index, item) == 0;
}

/* Returns (tokens, slots, scores), each a list. */
static PyObject *candidate_lists(const Candidate *best, Size count) {
    PyObject *tokens = PyList_New(count), *slots = PyList_New(count), *scores = PyList_New(count);
    bool ok = tokens && slots && scores;
    for (Size i = 0; ok && i < count; i++)
        ok = set_item(tokens, i, PyLong_FromLong(best[i].token)) && set_item(slots, i, PyLong_FromLong(best[i].slot)) &&
             set_item(scores, i, PyFloat_FromDouble(best[i].score));
    PyObject *lists = ok ? PyTuple_Pack(3, tokens, slots, scores) : NULL;
    Py_XDECREF(tokens);
    Py_XDECREF(slots);
    Py_XDECREF(scores);
    return lists;
}

static PyObject *step_result(const Step *step, Size longest) {
    Size entries = step->count == 1 ? 1 : step->rows, size = step->rows * step->count / entries;
    PyObject *best = PyList_New(entries);
    for (Size i = 0; best && i < entries; i++)
        if (!set_item(best, i, candidate_lists(step->best + i * size, size))) Py_CLEAR(best);
    Size hypotheses = step->rows * step->beam;
    PyObject *attended = best ? PyList_New(hypotheses) : NULL;
    for (Size i = 0; attended && i < hypotheses; i++)
        if (!set_item(attended, i, PyLong_FromLong(step->attended[i]))) Py_CLEAR(attended);
    Size bytes = step->attention ? hypotheses * longest * (Size)sizeof(float) : 0;
    PyObject *attention = attended ? PyBytes_FromStringAndSize((const char *)step->attention, bytes) : NULL;
    PyObject *result = attention ? PyTuple_Pack(3, best, attended, attention) : NULL;
    Py_XDECREF(best);
    Py_XDECREF(attended);
    Py_XDECREF(attention);
    return result;
}

static PyObject *step_batch(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *kept_list, *token_list, *parent_list, *score_list, *words, *banned, *forced_list;
    Step step = {0};
    int with_attention;
    if (!PyArg_ParseTuple(arguments, "OOOOOOOOnp", &capsule, &kept_list, &token_list, &parent_list, &score_list, &words,
                          &banned, &forced_list, &step.count, &with_attention))
        return NULL;
    OwnedBatch *owned = claim_batch(capsule);
    if (!owned) return NULL;
    Batch *batch = &owned->batch;
    const Embedding *target = &batch->model->target;
    Arena scratch = {0};
    int32_t *kept, *tokens, *parents, *forced = NULL;
    float *scores;
    Size size;
    bool ok = require(0 < step.count && step.count <= MOST_CANDIDATES, "count", "is out of range") &&
              read_length(kept_list, "rows", &step.rows) &&
              require(0 < step.rows && step.rows <= batch->rows, "rows", "has the wrong length") &&
              read_integers(kept_list, "rows", step.rows, 0, batch->rows, &scratch, &kept) &&
              read_spellings(words, target, &scratch, &step.spellings) && read_length(token_list, "tokens", &size) &&
              require(size > 0 && size % batch->rows == 0, "tokens", "has the wrong length") &&
              read_integers(token_list, "tokens", size, 0, target->tokens + step.spellings.count, &scratch, &tokens) &&
              read_integers(parent_list, "parents", size, 0, batch->beam, &scratch, &parents) &&
              read_scores(score_list, size, &scratch, &scores) &&
              read_lists(banned, "banned", 0, target->tokens, &scratch, &step.banned) &&
              require(step.banned.count == step.rows || step.banned.count == step.rows * (size / batch->rows), "banned",
                      "has the wrong length") &&
              (forced_list == Py_None ||
               read_integers(forced_list, "forced", step.rows, -1, target->tokens, &scratch, &forced));
    if (ok) {
        step.beam = size / batch->rows;
        step.kept = kept;
        step.tokens = tokens;
        step.parents = parents;
        step.scores = scores;
        step.forced = forced;
        step.best = TAKE(&scratch, Candidate, step.rows * step.count);
        step.attended = TAKE(&scratch, int32_t, step.rows * step.beam);
        if (with_attention) step.attention = TAKE(&scratch, float, step.rows * step.beam * batch->sources.longest);
        WITHOUT_GIL(ok, !scratch.failed && decode_step(batch, &step, &scratch));
    }
    PyObject *result = ok ? step_result(&step, batch->sources.longest) : NULL;
    arena_free(&scratch);
    owned->is_busy = false;
    return result;
}

static PyObject *spell_batch(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *character_list, *parent_list;
    int first;
    if (!PyArg_ParseTuple(arguments, "OOOp", &capsule, &character_list, &parent_list, &first)) return NULL;
    OwnedBatch *owned = claim_batch(capsule);
    if (!owned) return NULL;
    Batch *batch = &owned->batch;
    Arena scratch = {0};
    int32_t *characters = NULL, *parents = NULL;
    Size words = 0, origins = first ? batch->decoder.count : batch->speller.count;
    bool ok = require(batch->has_started, "spelling", "needs a decoder step before it") &&
              read_length(character_list, "characters", &words) && require(words > 0, "characters", "is empty") &&
              read_integers(character_list, "characters", words, 0, batch->model->target.alphabet, &scratch,
                            &characters) &&
              read_integers(parent_list, "parents", words, 0, origins, &scratch, &parents);
    if (ok) WITHOUT_GIL(ok, spell_step(batch, words, characters, parents, first, &scratch));
    PyObject *result = ok ? PyList_New(words) : NULL;
    for (Size i = 0; result && i < words; i++)
        if (!set_item(result, i, PyLong_FromLong(characters[i]))) Py_CLEAR(result);
    arena_free(&scratch);
    owned->is_busy = false;
    return result;
}

static PyObject *instruction_sets(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    InstructionSet found[MOST_INSTRUCTION_SETS];
    int count = find_instruction_sets(found);
    PyObject *names = PyList_New(count);
    for (int i = 0; names && i < count; i++)
        if (!set_item(names, i, PyUnicode_FromString(found[i].name))) Py_CLEAR(names);
    return names;
}

static PyMethodDef functions[] = {
    {"instruction_sets", instruction_sets, METH_NOARGS, NULL},
    {"gather", gather, METH_VARARGS, NULL},
    {"dequantize", dequantize, METH_VARARGS, NULL},
    {"load", load, METH_VARARGS, NULL},
    {"encode", encode_batch, METH_VARARGS, NULL},
    {"step", step_batch, METH_VARARGS, NULL},
    {"spell", spell_batch, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = functions};

PyMODINIT_FUNC PyInit__kernel(void) { return PyModuleDef_Init(&definition); }
