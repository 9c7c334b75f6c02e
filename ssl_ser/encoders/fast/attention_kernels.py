"""Flash attention (Dao, 2023) over clips that lie end to end, with dropout and WavLM's gated bias, in Triton.

`qkv` is [frames, 3, HEADS, SIZE]. A program takes one head and one tile of BLOCK frames; a row of `tiles` holds its
clip's first frame, that clip's length, and the tile's place in the clip. `gate`, `log_sums` and `row_dots` are
[frames, HEADS], and `table` is [HEADS, 2 * longest - 1], by the key's place minus the query's.
"""

# Triton reads annotations as instructions, so only compile-time constants have them.
# mypy: ignore-errors

import triton
import triton.language as tl

_CHANGING = ["longest"]  # or Triton would compile again for values that divide by 16


@triton.jit
def _tile(tiles):
    row = tiles + 3 * tl.program_id(0)
    return tl.load(row).to(tl.int64), tl.load(row + 1), tl.load(row + 2), tl.program_id(1)


@triton.jit
def _cells(base, frames, head, part: tl.constexpr, PARTS: tl.constexpr, HEADS: tl.constexpr, SIZE: tl.constexpr):
    """Pointers to [frames, SIZE] of a tensor that is [all frames, PARTS, HEADS, SIZE]."""
    return base + ((frames[:, None] * PARTS + part) * HEADS + head) * SIZE + tl.arange(0, SIZE)[None, :]


@triton.jit
def _read(
    base, start, places, length, head, part: tl.constexpr, PARTS: tl.constexpr, HEADS: tl.constexpr, SIZE: tl.constexpr
):
    return tl.load(_cells(base, start + places, head, part, PARTS, HEADS, SIZE), places[:, None] < length, 0.0)


@triton.jit
def _scores(q, k, i, j, length, head, gates, table, longest, SIZE: tl.constexpr, GATED: tl.constexpr):
    """[queries, keys], and the bias before its gate. Keys past the clip's end get no weight."""
    scores, bias = tl.dot(q, tl.trans(k)) * SIZE**-0.5, 0.0
    if GATED:
        offsets = head * (2 * longest - 1) + longest - 1 + j[None, :] - i[:, None]
        bias = tl.load(table + offsets, (i[:, None] < length) & (j[None, :] < length), 0.0)
        scores += gates[:, None] * bias
    return tl.where(j[None, :] < length, scores, float("-inf")), bias


@triton.jit
def _dropped(x, seed, rows, j, DROPOUT: tl.constexpr):
    """The same cells in all three kernels, by a hash of their place; Philox would cost more than the attention."""
    if DROPOUT > 0:
        bits = _mixed(_mixed(rows.to(tl.uint32) ^ tl.load(seed).to(tl.uint32))[:, None] + j[None, :].to(tl.uint32))
        x = tl.where((bits >> 8).to(tl.float32) >= DROPOUT * 2**24, x / (1 - DROPOUT), 0.0)
    return x


@triton.jit
def _mixed(bits):
    bits = (bits ^ (bits >> 16)) * 0x21F0AAAD
    bits = (bits ^ (bits >> 15)) * 0x735A2D97
    return bits ^ (bits >> 15)


@triton.jit(do_not_specialize=_CHANGING)
def forward(
    qkv, gate, table, tiles, seed, out, log_sums, longest,
    HEADS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr, GATED: tl.constexpr, DROPOUT: tl.constexpr,
):  # fmt: skip
    start, length, first, head = _tile(tiles)
    i = first + tl.arange(0, BLOCK)
    rows, real = (start + i) * HEADS + head, i < length
    q = _read(qkv, start, i, length, head, 0, 3, HEADS, SIZE)
    gates = tl.load(gate + rows, real, 0.0) if GATED else 0.0
    peak, total = tl.full([BLOCK], float("-inf"), tl.float32), tl.zeros([BLOCK], tl.float32)
    mix = tl.zeros([BLOCK, SIZE], tl.float32)
    for key in range(0, length, BLOCK):
        j = key + tl.arange(0, BLOCK)
        k = _read(qkv, start, j, length, head, 1, 3, HEADS, SIZE)
        v = _read(qkv, start, j, length, head, 2, 3, HEADS, SIZE)
        scores = _scores(q, k, i, j, length, head, gates, table, longest, SIZE, GATED)[0]
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fading = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        peak, total = higher, total * fading + tl.sum(weights, 1)
        mix = tl.dot(_dropped(weights, seed, rows, j, DROPOUT).to(v.dtype), v, mix * fading[:, None])
    tl.store(_cells(out, start + i, head, 0, 1, HEADS, SIZE), (mix / total[:, None]).to(q.dtype), real[:, None])
    tl.store(log_sums + rows, peak + tl.log(total), real)


@triton.jit(do_not_specialize=_CHANGING)
def backward_queries(
    qkv, gate, table, tiles, seed, out, log_sums, d_out, row_dots, d_qkv, d_gate, d_table, longest,
    HEADS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr, GATED: tl.constexpr, DROPOUT: tl.constexpr,
):  # fmt: skip
    """The gradients of the queries, the gate and the table. It also fills `row_dots`, for `backward_keys`."""
    start, length, first, head = _tile(tiles)
    i = first + tl.arange(0, BLOCK)
    rows, real = (start + i) * HEADS + head, i < length
    q = _read(qkv, start, i, length, head, 0, 3, HEADS, SIZE)
    d_mix = _read(d_out, start, i, length, head, 0, 1, HEADS, SIZE)
    dots = tl.sum(_read(out, start, i, length, head, 0, 1, HEADS, SIZE).to(tl.float32) * d_mix.to(tl.float32), 1)
    logs = tl.load(log_sums + rows, real, 0.0)
    gates = tl.load(gate + rows, real, 0.0) if GATED else 0.0
    d_q, d_gates = tl.zeros([BLOCK, SIZE], tl.float32), tl.zeros([BLOCK], tl.float32)
    for key in range(0, length, BLOCK):
        j = key + tl.arange(0, BLOCK)
        k = _read(qkv, start, j, length, head, 1, 3, HEADS, SIZE)
        v = _read(qkv, start, j, length, head, 2, 3, HEADS, SIZE)
        scores, bias = _scores(q, k, i, j, length, head, gates, table, longest, SIZE, GATED)
        d_weights = _dropped(tl.dot(d_mix, tl.trans(v)), seed, rows, j, DROPOUT)
        d_scores = tl.exp(scores - logs[:, None]) * (d_weights - dots[:, None])
        d_q = tl.dot(d_scores.to(k.dtype), k, d_q)
        if GATED:
            d_gates += tl.sum(d_scores * bias, 1)
            _add_diagonals(d_table + head * (2 * longest - 1), d_scores * gates[:, None], key - first, longest, BLOCK)
    tl.store(_cells(d_qkv, start + i, head, 0, 3, HEADS, SIZE), (d_q * SIZE**-0.5).to(q.dtype), real[:, None])
    tl.store(row_dots + rows, dots, real)
    if GATED:
        tl.store(d_gate + rows, d_gates, real)


@triton.jit
def _add_diagonals(by_offset, x, offset, longest, BLOCK: tl.constexpr):
    """Rolling each row by its number turns diagonals into columns, so a tile takes 2 * BLOCK atomic additions."""
    steps = tl.arange(0, BLOCK)
    columns = steps[:, None] + steps[None, :]
    rolled, above = tl.gather(x, columns % BLOCK, 1), offset + steps
    below = above - BLOCK
    upper, lower = tl.sum(tl.where(columns < BLOCK, rolled, 0.0), 0), tl.sum(tl.where(columns < BLOCK, 0.0, rolled), 0)
    tl.atomic_add(by_offset + longest - 1 + above, upper, tl.abs(above) < longest, "relaxed")
    tl.atomic_add(by_offset + longest - 1 + below, lower, tl.abs(below) < longest, "relaxed")


@triton.jit(do_not_specialize=_CHANGING)
def backward_keys(
    qkv, gate, table, tiles, seed, log_sums, d_out, row_dots, d_qkv, longest,
    HEADS: tl.constexpr, SIZE: tl.constexpr, BLOCK: tl.constexpr, GATED: tl.constexpr, DROPOUT: tl.constexpr,
):  # fmt: skip
    """The gradients of the keys and the values."""
    start, length, first, head = _tile(tiles)
    j = first + tl.arange(0, BLOCK)
    k = _read(qkv, start, j, length, head, 1, 3, HEADS, SIZE)
    v = _read(qkv, start, j, length, head, 2, 3, HEADS, SIZE)
    d_k, d_v = tl.zeros([BLOCK, SIZE], tl.float32), tl.zeros([BLOCK, SIZE], tl.float32)
    for query in range(0, length, BLOCK):
        i = query + tl.arange(0, BLOCK)
        rows, real = (start + i) * HEADS + head, i < length
        q = _read(qkv, start, i, length, head, 0, 3, HEADS, SIZE)
        d_mix = _read(d_out, start, i, length, head, 0, 1, HEADS, SIZE)
        gates = tl.load(gate + rows, real, 0.0) if GATED else 0.0
        scores = _scores(q, k, i, j, length, head, gates, table, longest, SIZE, GATED)[0]
        weights = tl.exp(scores - tl.load(log_sums + rows, real, 0.0)[:, None])
        kept = _dropped(weights, seed, rows, j, DROPOUT)
        d_scores = kept * tl.dot(d_mix, tl.trans(v)) - weights * tl.load(row_dots + rows, real, 0.0)[:, None]
        d_v = tl.dot(tl.trans(kept.to(v.dtype)), d_mix, d_v)
        d_k = tl.dot(tl.trans(d_scores.to(q.dtype)), q, d_k)
    inside = j[:, None] < length
    tl.store(_cells(d_qkv, start + j, head, 1, 3, HEADS, SIZE), (d_k * SIZE**-0.5).to(k.dtype), inside)
    tl.store(_cells(d_qkv, start + j, head, 2, 3, HEADS, SIZE), d_v.to(v.dtype), inside)
