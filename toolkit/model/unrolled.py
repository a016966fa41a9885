"""The decoder unrolled over a target sentence for training, with backpropagation through time written out.

It computes what `Decoder.step` does at each position. Autograd would compute a gradient for the weights, keys and
values at every step; here each is one matmul after the loop. Sentences also leave the batch as they end.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

_aten = torch.ops.aten
_BLOCK = 64  # rows


class _Step(NamedTuple):
    """The activations of one time step that its gradient needs. Each has a row for every sentence still running."""

    inputs: Tensor  # [o; h] of the step before, in the matmuls' precision
    gates: Tensor  # after their activation functions
    previous_c: Tensor
    tanh_c: Tensor
    h: Tensor
    attention: Tensor
    output: Tensor  # before dropout


def pad_to_block(rows: Tensor) -> Tensor:
    """Append rows of zeros up to a multiple of a block, since a CPU compiles a matmul kernel for each new shape."""
    missing = -len(rows) % _BLOCK
    return torch.cat([rows, rows.new_zeros(missing, *rows.shape[1:])]) if missing else rows


def _tanh(x: Tensor) -> Tensor:
    """On a CPU, PyTorch's sigmoid is several times as fast as its tanh."""
    return x.mul(2).sigmoid_().mul_(2).sub_(1)


def _row_times(rows: Tensor, matrices: Tensor) -> Tensor:
    """Multiply each row by its own matrix. `bmm` is ten times slower with the vector on the right."""
    return torch.bmm(rows.unsqueeze(1), matrices[: len(rows)]).squeeze(1)


class UnrolledDecoder(torch.autograd.Function):
    """Runs the decoder with teacher forcing on sentences that are sorted from the longest to the shortest.

    `embedding_gates`, `keep` (the scaled dropout mask) and the result are packed: the first `batch_sizes[0]` rows are
    the first step, and so on. `embedding_gates` is padded by `pad_to_block`. The matmuls with weights are in its type,
    and the rest is in the type of `c`.
    """

    @staticmethod
    def forward(
        context: Any,
        embedding_gates: Tensor,
        keys: Tensor,
        values: Tensor,
        h: Tensor,
        c: Tensor,
        state_weight: Tensor,
        combine_weight: Tensor,
        mask: Tensor,
        keep: Tensor,
        batch_sizes: list[int],
    ) -> Tensor:
        low = embedding_gates.dtype
        state_weight, combine_weight = state_weight.to(low), combine_weight.to(low)
        o = torch.zeros_like(h)
        steps, outputs = [], []
        gates_by_step = torch.split(embedding_gates[: len(keep)], batch_sizes)
        for own_gates, kept in zip(gates_by_step, torch.split(keep, batch_sizes), strict=True):
            rows = len(kept)
            inputs = torch.cat([o[:rows].to(low), h[:rows].to(low)], dim=1)
            gates = torch.addmm(own_gates, inputs, state_weight.T).to(c.dtype)  # (rows, 4 * hidden)
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
            candidate.mul_(2)  # so that one sigmoid serves all four, as in `_tanh`
            gates.sigmoid_()
            candidate.mul_(2).sub_(1)
            previous_c = c[:rows]
            c = (forget_gate * previous_c).addcmul_(input_gate, candidate)
            tanh_c = _tanh(c)
            h = output_gate * tanh_c
            attention = _row_times(h, keys.mT).add_(mask[:rows]).softmax(dim=1)  # (rows, source)
            output = _tanh(_row_times(attention, values).add_(h.to(low) @ combine_weight.T))
            outputs.append(o := output * kept)
            steps.append(_Step(inputs, gates, previous_c, tanh_c, h, attention, output))
        context.steps = steps
        context.save_for_backward(keys, values, state_weight, combine_weight, keep)
        return torch.cat(outputs)

    @staticmethod
    def backward(context: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        """`d_x` is the gradient of the loss with respect to `x`."""
        keys, values, state_weight, combine_weight, keep = context.saved_tensors
        steps: list[_Step] = context.steps
        del context.steps
        low = state_weight.dtype
        size = keys.shape[2]
        batch_sizes = [len(step.h) for step in steps]
        # What flows back from the next step. It stays zero for a sentence until its last token is reached.
        d_next_o, d_next_h, d_next_c = keys.new_zeros(3, len(keys), size)
        all_inputs = pad_to_block(torch.cat([step.inputs for step in steps]))
        all_d_gates = state_weight.new_zeros(len(all_inputs), 4 * size)
        all_d_scores, all_d_combined = [], []
        by_step = (packed[: len(keep)].split(batch_sizes) for packed in (d_outputs, keep, all_d_gates))
        for step, d_o, kept, d_gates in reversed(list(zip(steps, *by_step, strict=True))):
            rows = len(kept)
            d_combined = _aten.tanh_backward((d_o + d_next_o[:rows]).mul_(kept), step.output)
            d_attention = _row_times(d_combined, values.mT)
            d_scores = d_attention.sub_((d_attention * step.attention).sum(dim=1, keepdim=True)).mul_(step.attention)
            d_h = _row_times(d_scores, keys).add_(d_combined.to(low) @ combine_weight).add_(d_next_h[:rows])
            input_gate, forget_gate, candidate, output_gate = step.gates.split(size, dim=1)
            d_c = _aten.tanh_backward(d_h * output_gate, step.tanh_c).add_(d_next_c[:rows])
            d_input, d_forget, d_candidate, d_output = d_gates.split(size, dim=1)
            d_input.copy_(_aten.sigmoid_backward(d_c * candidate, input_gate))
            d_forget.copy_(_aten.sigmoid_backward(d_c * step.previous_c, forget_gate))
            d_candidate.copy_(_aten.tanh_backward(d_c * input_gate, candidate))
            d_output.copy_(_aten.sigmoid_backward(d_h * step.tanh_c, output_gate))
            torch.mul(d_c, forget_gate, out=d_next_c[:rows])
            d_next_o[:rows], d_next_h[:rows] = (d_gates @ state_weight).split(size, dim=1)
            all_d_scores.append(d_scores)
            all_d_combined.append(d_combined)
        all_d_scores.reverse()
        all_d_combined.reverse()

        all_h = [step.h for step in steps]
        d_state_weight = all_d_gates.T @ all_inputs
        d_combine_weight = pad_to_block(torch.cat(all_d_combined).to(low)).T @ pad_to_block(torch.cat(all_h).to(low))
        # (batch, source, target) @ (batch, target, hidden)
        d_keys = pad_sequence(all_d_scores).mT @ pad_sequence(all_h)
        d_values = pad_sequence([step.attention for step in steps]).mT @ pad_sequence(all_d_combined)
        return all_d_gates, d_keys, d_values, d_next_h, d_next_c, d_state_weight, d_combine_weight, None, None, None
