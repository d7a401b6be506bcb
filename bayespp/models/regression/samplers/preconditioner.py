"""A diagonal preconditioner: a last shift and stretch, learned from points z and gradients g.

For a normal density g = -(z - mean) / variance, so variance = sd(z) / sd(g) and
mean = mean(z) + variance * mean(g), from as few as two points.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayespp.models.regression.samplers.transport import Transport
from bayespp.support import Array


@dataclass(frozen=True)
class Preconditioned:
    """The posterior as a density over z, where the transport's x is shift + scale * z."""

    transport: Transport
    shift: Array
    scale: Array

    @classmethod
    def around(cls, transport: Transport) -> "Preconditioned":
        return cls(transport, np.zeros((transport.size, 1)), np.ones((transport.size, 1)))

    def x(self, z: Array) -> Array:
        return self.shift + self.scale * z

    def z(self, x: Array) -> Array:
        return (x - self.shift) / self.scale

    def widened(self, factor: float) -> "Preconditioned":
        return replace(self, scale=factor * self.scale)

    def theta(self, z: Array) -> Array:
        return self.transport.theta(self.x(z))

    def with_theta(self, z: Array) -> tuple[Array, Array]:
        log_density, theta = self.transport.with_theta(self.x(z))
        return np.nan_to_num(log_density, nan=-np.inf, neginf=-np.inf), theta

    def with_gradient(self, z: Array, value: bool = True) -> tuple[Array, Array]:
        total, gradient = self.transport.with_gradient(self.x(z), value)
        return total, self.scale * gradient

    def refitted(self, z: Array, gradient: Array) -> "Preconditioned":
        """In the coordinates that these points and gradients suggest."""
        usable = np.isfinite(gradient).all(axis=0)
        if usable.sum() < 8:
            return self
        z, gradient = z[:, usable], gradient[:, usable]
        variance = np.clip(np.nan_to_num(z.std(axis=1) / gradient.std(axis=1), nan=1), 0.05, 10)
        shift = z.mean(axis=1) + np.clip(variance * gradient.mean(axis=1), -2, 2)
        return Preconditioned(
            self.transport, self.x(shift[:, None]), self.scale * variance[:, None] ** 0.5
        )
