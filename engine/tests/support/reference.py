"""The engine's model in plain Python and double precision, to judge its arithmetic by."""

import functools
import math
from operator import mul

DIM, HEAD_DIM, HIDDEN, LAYERS, VOCABULARY = 128, 32, 256, 3, 95
MASK = 2**64 - 1


def splitmix(state):
    while True:
        state = (state + 0x9E3779B97F4A7C15) & MASK
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
        yield z ^ z >> 31


def uniform(seed, table, count, bound):
    stream = splitmix(next(splitmix(next(splitmix(0)) ^ seed)) ^ table)
    return [((next(stream) >> 40) / 2**23 - 1) * bound for _ in range(count)]


@functools.cache
def weights(seed):
    """The columns of each matrix, the token table, and the table of the first 64 positions."""
    shapes = [(DIM, 3 * DIM), (DIM, DIM), (DIM, HIDDEN), (HIDDEN, DIM)] * LAYERS + [(DIM, VOCABULARY)]
    matrices = []
    for table, (rows, columns) in enumerate(shapes):
        values = uniform(seed, table, rows * columns, math.sqrt(3 / rows))
        matrices.append([values[column::columns] for column in range(columns)])
    return matrices, uniform(seed, len(shapes), 256 * DIM, 2), uniform(seed, len(shapes) + 1, 64 * DIM, 2)


def product(vector, columns):
    return [sum(map(mul, vector, column)) for column in columns]


def add(a, b):
    return [x + y for x, y in zip(a, b)]


def normalized(vector):
    size = math.sqrt(sum(x * x for x in vector) / DIM + 1e-5)
    return [x / size for x in vector]


def softmax(scores):
    powers = [math.exp(score) for score in scores]
    total = sum(powers)
    return [power / total for power in powers]


def attention(rows):
    """What the last of these query-key-value rows reads from them all."""
    mixed = []
    for head in range(0, DIM, HEAD_DIM):
        queries, keys, values = ([row[at + head :][:HEAD_DIM] for row in rows] for at in (0, DIM, 2 * DIM))
        shares = softmax([score / math.sqrt(HEAD_DIM) for score in product(queries[-1], keys)])
        mixed += product(shares, zip(*values))
    return mixed


def predictions(text, seed=0):
    """For each byte of `text`, the probability of each character that may follow it."""
    matrices, tokens, positions = weights(seed)
    states = [add(tokens[byte * DIM :][:DIM], positions[at * DIM :][:DIM]) for at, byte in enumerate(text.encode())]
    for layer in range(LAYERS):
        qkv, out, up, down = matrices[4 * layer :][:4]
        rows = [product(normalized(state), qkv) for state in states]
        states = [add(state, product(attention(rows[: at + 1]), out)) for at, state in enumerate(states)]
        states = [add(state, product([max(x, 0) for x in product(normalized(state), up)], down)) for state in states]
    return [dict(zip(map(chr, range(32, 127)), softmax(product(normalized(s), matrices[-1])))) for s in states]
