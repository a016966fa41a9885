/* The layers that forward.c is made of, as plain loops that the compiler vectorises.
 *
 * Every sum is taken in one fixed order, and nothing is fused, so each processor gives the same bits.
 */
#include <string.h>

#include "kernel.h"

#define UNIT_SCALE (1.0f / 127)  /* of an activation in [-1, 1] */
#define ROUNDER 12582912.0f      /* 1.5 * 2^23: adding it leaves the nearest integer in a float's low bits */

INLINE uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINE float maximum(float a, float b) { return a > b ? a : b; }
INLINE float minimum(float a, float b) { return a < b ? a : b; }

/* e^x to 5 parts in a million, as 2^integer times a polynomial of the rest. The bounds keep subnormal numbers away. */
INLINE float exponential(float x) {
    float power = minimum(maximum(x * 1.44269504f, -60), 60);
    float rounded = power + ROUNDER;
    float f = power - (rounded - ROUNDER);
    float rest = 1 + f * (0.693121944f + f * (0.240237193f + f * (0.0559173098f + f * 0.00960046457f)));
    return float_of(bits_of(rest) + (bits_of(rounded) << 23));
}

INLINE float sigmoid(float x) { return 1 / (1 + exponential(-x)); }
INLINE float hyperbolic_tangent(float x) { return 1 - 2 / (1 + exponential(2 * x)); }

INLINE void quantize(const float *restrict values, Size size, float scale, uint8_t *restrict quantized) {
    float inverse = 1 / scale;
    for (Size first = 0; first < size; first += PANEL)
        for (Size i = first; i < first + PANEL; i++)
            quantized[i] = (uint8_t)bits_of(minimum(maximum(values[i] * inverse, -128), 127) + (ROUNDER + ZERO_POINT));
}

/* A linear layer on quantised rows of this scale. Row `r` of the result starts at `out + r * stride`. */
INLINE void linear(const Model *model, const Matrix *matrix, const uint8_t *const *rows, Size count, float scale,
                   float *restrict out, Size stride) {
    _Alignas(64) int32_t sums[TILE_ROWS * PANEL];
    for (Size output = 0; output < matrix->outputs; output += PANEL) {
        const int8_t *panel = matrix->weights + output * matrix->inputs;
        const float *restrict scales = matrix->scales + output, *restrict bias = matrix->bias + output;
        for (Size first = 0; first < count; first += TILE_ROWS) {
            Size height = smaller(TILE_ROWS, count - first);
            model->instructions.tile(panel, matrix->offsets + output, matrix->inputs, rows + first, height, sums);
            for (Size row = 0; row < height; row++) {
                float *result = out + (first + row) * stride + output;
                for (Size i = 0; i < PANEL; i++)
                    result[i] = (float)sums[row * PANEL + i] * (scales[i] * scale) + bias[i];
            }
        }
    }
}

/* Adds `x @ weights` to `out`. Row `i` of the weights starts at `weights + i * stride`. */
INLINE void add_product(const float *restrict x, Size inputs, const float *restrict weights, Size stride, Size outputs,
                        float *restrict out) {
    for (Size first = 0; first < outputs; first += PANEL) {
        float sums[PANEL];
        for (Size i = 0; i < PANEL; i++) sums[i] = out[first + i];
        for (Size input = 0; input < inputs; input++)
            for (Size i = 0; i < PANEL; i++) sums[i] += x[input] * weights[input * stride + first + i];
        for (Size i = 0; i < PANEL; i++) out[first + i] = sums[i];
    }
}

INLINE float sum_of_lanes(const float lanes[PANEL]) {
    float sixteen[16], four[4];
    for (int i = 0; i < 16; i++) sixteen[i] = (lanes[i] + lanes[i + 16]) + (lanes[i + 32] + lanes[i + 48]);
    for (int i = 0; i < 4; i++) four[i] = (sixteen[i] + sixteen[i + 4]) + (sixteen[i + 8] + sixteen[i + 12]);
    return (four[0] + four[2]) + (four[1] + four[3]);
}

INLINE float dot(const float *restrict a, const float *restrict b, Size size) {
    float lanes[PANEL];
    for (Size i = 0; i < PANEL; i++) lanes[i] = a[i] * b[i];
    for (Size first = PANEL; first < size; first += PANEL)
        for (Size i = 0; i < PANEL; i++) lanes[i] += a[first + i] * b[first + i];
    return sum_of_lanes(lanes);
}

/* Returns the largest value. `lanes[i]` gets the largest of those at `i`, `i + PANEL`, and so on. */
INLINE float lane_maxima(const float *restrict values, Size size, float lanes[restrict PANEL]) {
    for (Size i = 0; i < PANEL; i++) lanes[i] = values[i];
    for (Size first = PANEL; first < size; first += PANEL)
        for (Size i = 0; i < PANEL; i++) lanes[i] = maximum(lanes[i], values[first + i]);
    float sixteen[16];
    for (int i = 0; i < 16; i++)
        sixteen[i] = maximum(maximum(lanes[i], lanes[i + 16]), maximum(lanes[i + 32], lanes[i + 48]));
    float largest = sixteen[0];
    for (int i = 1; i < 16; i++) largest = maximum(largest, sixteen[i]);
    return largest;
}

INLINE float log_sum_exp(const float *restrict values, Size size, float largest) {
    float lanes[PANEL] = {0};
    for (Size first = 0; first < size; first += PANEL)
        for (Size i = 0; i < PANEL; i++) lanes[i] += exponential(values[first + i] - largest);
    return largest + (float)__builtin_log(sum_of_lanes(lanes));
}

INLINE Size argmax(const float *values, Size size) {
    Size best = 0;
    for (Size i = 1; i < size; i++) best = values[i] > values[best] ? i : best;
    return best;
}

INLINE void softmax(float *values, Size size, float largest) {
    float sum = 0;
    for (Size i = 0; i < size; i++) values[i] = exponential(values[i] - largest);
    for (Size i = 0; i < size; i++) sum += values[i];
    for (Size i = 0; i < size; i++) values[i] /= sum;
}

/* sigmoid(gate) * tanh(x), with one division where the two would take one each. */
INLINE float gated_tanh(float gate, float x) {
    float power = exponential(2 * x);
    return (power - 1) / ((1 + exponential(-gate)) * (power + 1));
}

/* An LSTM cell whose gates are the sum of two terms. `c` is updated in place. */
INLINE void lstm_cell(const float *restrict a, const float *restrict b, Size size, float *restrict c,
                      float *restrict h) {
    for (Size i = 0; i < size; i++) {
        float input_gate = a[i] + b[i], forget_gate = a[size + i] + b[size + i];
        c[i] = c[i] / (1 + exponential(-forget_gate)) + gated_tanh(input_gate, a[2 * size + i] + b[2 * size + i]);
    }
    for (Size i = 0; i < size; i++) h[i] = gated_tanh(a[3 * size + i] + b[3 * size + i], c[i]);
}
