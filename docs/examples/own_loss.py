"""A loss: BPR against the hardest of four negatives."""

import jax

import smgjax


def hardest(positive: jax.Array, negatives: jax.Array) -> jax.Array:
    """One user's loss, from the score of an item that they have and of some that they lack."""
    return jax.nn.softplus(negatives.max() - positive)


HARDEST = smgjax.Loss("hardest", hardest, negatives=4)

if __name__ == "__main__":
    print(smgjax.evaluate("demo", loss=HARDEST, epochs=20).describe())
