"""A second implementation of the engine's model, in plain Python and double precision, to check its arithmetic."""

import functools
import math
from operator import mul
from typing import NamedTuple

DIM = 128
HEAD_DIM = 32
HIDDEN = 256
LAYERS = 3
VOCABULARY = 95
# The tests' texts are short, so only this much of the position table is generated.
POSITIONS = 64
# The rows and columns of a layer's matrices: query-key-value, attention output, up and down.
LAYER_SHAPES = [(DIM, 3 * DIM), (DIM, DIM), (DIM, HIDDEN), (HIDDEN, DIM)]
CHARACTERS = [chr(code) for code in range(32, 127)]
MASK = 2**64 - 1


class Weights(NamedTuple):
    # Each matrix is a list of its columns. The layers' matrices come first, and the output head is last.
    matrices: list
    token_table: list
    position_table: list


def splitmix(state):
    """Yields the numbers of the SplitMix64 generator."""
    while True:
        state = (state + 0x9E3779B97F4A7C15) & MASK
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 & MASK
        z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
        yield z ^ z >> 31


def uniform(seed, table_id, count, bound):
    """Returns the first `count` values of a table, which lie between `-bound` and `bound`."""
    stream = splitmix(0)
    for key in (seed, table_id):
        stream = splitmix(next(stream) ^ key)
    return [((next(stream) >> 40) / 2**23 - 1) * bound for _ in range(count)]


@functools.cache
def weights_of(seed):
    shapes = LAYER_SHAPES * LAYERS + [(DIM, VOCABULARY)]
    matrices = []
    for table_id, (rows, columns) in enumerate(shapes):
        values = uniform(seed, table_id, rows * columns, math.sqrt(3 / rows))
        matrices.append([values[column::columns] for column in range(columns)])
    token_table = uniform(seed, len(shapes), 256 * DIM, 2)
    position_table = uniform(seed, len(shapes) + 1, POSITIONS * DIM, 2)
    return Weights(matrices, token_table, position_table)


def product(vector, columns):
    return [sum(map(mul, vector, column)) for column in columns]


def add(a, b):
    return [x + y for x, y in zip(a, b)]


def normalized(vector):
    root_mean_square = math.sqrt(sum(x * x for x in vector) / DIM + 1e-5)
    return [x / root_mean_square for x in vector]


def softmax(scores):
    powers = [math.exp(score) for score in scores]
    total = sum(powers)
    return [power / total for power in powers]


def attention(rows):
    """Returns the attention output of the last token. Each row holds one token's query, key and value."""
    output = []
    for offset in range(0, DIM, HEAD_DIM):
        query = rows[-1][offset:][:HEAD_DIM]
        keys = [row[DIM + offset :][:HEAD_DIM] for row in rows]
        values = [row[2 * DIM + offset :][:HEAD_DIM] for row in rows]
        scores = [score / math.sqrt(HEAD_DIM) for score in product(query, keys)]
        output += product(softmax(scores), zip(*values))
    return output


def embed(text, weights):
    states = []
    for position, byte in enumerate(text.encode()):
        token_row = weights.token_table[byte * DIM :][:DIM]
        position_row = weights.position_table[position * DIM :][:DIM]
        states.append(add(token_row, position_row))
    return states


def apply_layer(states, matrices):
    qkv, attention_output, up, down = matrices
    rows = [product(normalized(state), qkv) for state in states]
    new_states = []
    for position, state in enumerate(states):
        attended = attention(rows[: position + 1])
        state = add(state, product(attended, attention_output))
        hidden = [max(x, 0) for x in product(normalized(state), up)]
        new_states.append(add(state, product(hidden, down)))
    return new_states


def next_character_probabilities(state, head):
    logits = product(normalized(state), head)
    return dict(zip(CHARACTERS, softmax(logits)))


def predictions(text, seed=0):
    """Returns a dict for each byte of `text`, with the probability of each character that may follow it."""
    weights = weights_of(seed)
    states = embed(text, weights)
    per_layer = len(LAYER_SHAPES)
    for layer in range(LAYERS):
        states = apply_layer(states, weights.matrices[per_layer * layer :][:per_layer])
    head = weights.matrices[-1]
    return [next_character_probabilities(state, head) for state in states]
