"""How the Kalman model's 19 numbers are fitted."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from sonoloop.files.collection import Recording
from sonoloop.lines.models.kalman import KalmanModel, advance, first_state, image_of
from sonoloop.lines.networks.kalman import KalmanFilter
from sonoloop.lines.training.clips import Footage
from sonoloop.lines.training.filter import log_error, spread_loss
from sonoloop.lines.training.validation import SHAPE, Validation
from sonoloop.training.fit import Job

CLIPS, FRAMES, RATE = 3, 20, 0.06
BUDGETS = (4, 7, 7, 14)


def kalman_job(
    start: str | None,
    train: Sequence[Recording],
    others: Sequence[Recording],
    held_out: Sequence[Recording],
) -> Job[KalmanFilter]:
    """The model knows nothing of what chose its lines, so it learns on shifted combs."""
    validation = Validation(held_out)

    def losses(network: KalmanFilter, rng: np.random.Generator) -> Iterator[Tensor]:
        footage = Footage(train, others, network.device)
        while True:
            state = first_state(**dict(network.named_parameters()), shape=(CLIPS, *SHAPE))
            gap, total = SHAPE[1] // int(rng.choice(BUDGETS)), []
            comb = torch.arange(0, SHAPE[1], gap, device=network.device)
            for truth in footage.fresh(CLIPS, FRAMES, SHAPE):
                forecast, lines = image_of(state.predicted, state), comb + int(rng.integers(gap))
                state, image = advance(state, lines[None], truth[..., lines])
                target = truth, torch.ones_like(truth)
                total.append(
                    log_error(image.mean, *target) + 0.2 * log_error(forecast.mean, *target)
                )
                total += [0.1 * spread_loss(x.mean, x.variance, *target) for x in (image, forecast)]
            yield torch.stack(total).sum() / FRAMES

    def validate(network: KalmanFilter) -> dict[str, float]:
        return validation.of_model(KalmanModel(validation.file_of(network)))

    return Job(KalmanFilter.for_training(start), losses, validate, RATE)
