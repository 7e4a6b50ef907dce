"""The `particles` package on the steering model's own functions, and on a scalar model."""

import json
import sys
from time import perf_counter

import numpy as np
import particles
from particles import distributions, state_space_models

COUNT = 2000


def ms_a_step(model: particles.FeynmanKac) -> float:
    times = []
    for _ in range(3):  # the first compiles
        start = perf_counter()
        particles.SMC(model, N=COUNT, resampling="systematic", collect="off").run()
        times.append(1e3 * (perf_counter() - start) / model.T)
    return min(times)


class Walk(state_space_models.StateSpaceModel):
    def PX0(self):
        return distributions.Normal()

    def PX(self, t, xp):
        return distributions.Normal(0.9 * xp, 0.5)

    def PY(self, t, xp, x):
        return distributions.Normal(x, 0.6)


class Steering(state_space_models.StateSpaceModel):
    """Angle and amplitude, seen through tabulated beam profiles, in the package's own terms."""

    def PX0(self):
        return distributions.IndepProd(
            distributions.Uniform(-25, 25), distributions.Uniform(-16, 44)
        )

    def PX(self, t, xp):
        return distributions.MvNormal(xp, np.array([0.6, 0.3]), np.eye(2))

    def PY(self, t, xp, x):
        return distributions.MvNormal(expected(x, t), cov=np.eye(61))


class SteeringDirect(state_space_models.Bootstrap):
    """The same, with the likelihood written by hand, exactly as it is on our side."""

    def logG(self, t, xp, x):
        error = expected(x, t) - self.data[t]
        # In float32 the weights may sum to under 1, and its resampling then runs past the end.
        return -0.5 * np.einsum("na,na->n", error, error).astype(float)


given = np.load(sys.argv[1])
table, seen, wave = given["table"], given["seen"], given["wave"]


def expected(x, t):
    angle = ((x[:, 0] + 30) * 4).astype(int).clip(0, 240)
    return table[angle, ((x[:, 1] + 16) / 2).astype(int).clip(0, 30)]


models = {
    "scalar": state_space_models.Bootstrap(Walk(), wave),
    "steering": state_space_models.Bootstrap(Steering(), seen),
    "steering, hand-written likelihood": SteeringDirect(Steering(), seen),
}
print(json.dumps({name: ms_a_step(model) for name, model in models.items()}))
