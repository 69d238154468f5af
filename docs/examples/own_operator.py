"""An operator: the Lorentzian product, which ranks by nearness in hyperbolic space."""

import jax.numpy as jnp

import smgjax
from smgjax import Kind


def lorentz(a: jnp.ndarray, b: jnp.ndarray) -> jnp.ndarray:
    """Each vector is lifted onto the hyperboloid. The last axis holds the dimensions."""
    heights = jnp.sqrt((1 + jnp.sum(a * a, axis=-1)) * (1 + jnp.sum(b * b, axis=-1)))
    return jnp.sum(a * b, axis=-1) - heights


LORENTZ = smgjax.Operator(
    "lorentz", (Kind.VECTOR, Kind.VECTOR), Kind.SCALAR, lorentz, latex=r"\langle {}, {} \rangle_L"
)

if __name__ == "__main__":
    result = smgjax.evaluate("demo", operators=[LORENTZ], metric="lorentz(u, v)", epochs=20)
    print(result.describe())
