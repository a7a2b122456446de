"""From the images in an observation to features that join its state and its goal."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from her.core import registry
from her.core.components import Named
from her.core.data import Array, Batch, Observation, State
from her.core.errors import HerError, describe
from her.core.observations import Entry
from her.core.spec import EnvSpec
from her.kernels import library
from her.kernels.convolution import convolve
from her.nn.encoders import NO_VIEW, Encoder, Images, View
from her.nn.images import Convolutional, ImageContext
from her.nn.inputs import Inputs
from her.nn.transfer import to_device

SIDE_PER_SHIFT = 21  # DrQ shifts 84 pixels by up to 4
SAMPLE = 200  # frames from which each camera's statistics come


class Standardise(nn.Module):
    """By each channel's mean and deviation, which stay as `fit` found them."""

    mean: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))

    def fit(self, mean: Array, std: Array) -> None:
        # A channel that has hardly varied may yet do so. Channels may differ in their units.
        size = np.where(mean != 0, np.maximum(np.abs(mean), std), np.inf)
        std = np.maximum(std, np.minimum(std.mean(), size) / 10) if std.any() else np.ones_like(std)
        self.mean.copy_(torch.from_numpy(mean).view_as(self.mean))
        self.scale.copy_(torch.from_numpy(1 / std).view_as(self.scale))

    def forward(self, x: Tensor) -> Tensor:
        x = to_device(x, self.mean.device).to(torch.float32, copy=True)
        return x.sub_(self.mean).mul_(self.scale)


class Camera(nn.Module):
    """Encodes one entry's stacks of frames, as they come from the environment."""

    def __init__(self, entry: Entry, choice: Named) -> None:
        super().__init__()
        channels, height, width = entry.frame_shape
        context = ImageContext(entry.stack * channels, height, width)
        self.standardise = Standardise((context.channels, 1, 1))
        self.encoder = registry.build("image_encoder", choice, context)
        try:
            with torch.no_grad():
                shape = self.encoder.eval()(torch.zeros(3, context.channels, height, width)).shape
        except RuntimeError as error:
            raise HerError(
                f"{choice.name} failed on images of {context.channels} channels, {height} high and "
                f"{width} wide: {describe(error)}. Take these sizes from its context; the channels "
                "are those of all stacked frames."
            ) from error
        if len(shape) != 2 or shape[0] != 3:
            raise HerError(
                f"{choice.name} must give one row of features per image. For 3 images it gave the "
                f"shape {tuple(shape)}."
            )
        self.width = shape[1]
        self.train()

    def forward(self, images: Tensor, offsets: Array | None = None) -> Tensor:
        """In training, each image is first shifted by its `offsets`."""
        if offsets is None:
            return self.encoder(self.standardise(images)).float()
        layers = self.encoder.plain_layers() if type(self.encoder) is Convolutional else None
        if library.active and layers and images.dtype == torch.uint8:
            moments = self.standardise.mean, self.standardise.scale
            return self.encoder.net[-1](convolve(library.active, layers, images, offsets, *moments))
        return self(torch.from_numpy(shifted(images.numpy(), offsets)) if offsets.any() else images)


class Vision(Encoder):
    """A goal encoder, together with an image encoder for each camera and one for goals.

    With c the cameras' features, and f those of an image that is a goal:

        state = [state, c, f(ag)]        goal = [goal, f(g), f(g) - f(ag)]

    Where the achieved goal is numbers that the policy may not see, c also learns to predict it.
    """

    def __init__(
        self, spec: EnvSpec, inputs: Inputs, inner: Encoder, choice: State, shift: int | None
    ) -> None:
        """Without a `shift`, it is in proportion to each image's size."""
        super().__init__(inner.width)
        self.inner, self.description = inner, inner.description
        self.vision_description = {"choice": choice, "shift": shift}
        layout, named = spec.observations, Named.model_validate(choice)
        self.sources = [("o", entry, columns) for entry, columns in layout.image_columns("o")]
        self.cameras = nn.ModuleList(Camera(entry, named) for _, entry, _ in self.sources)
        self.state_features = self._camera_features = sum(c.width for c in self.cameras)  # type: ignore[misc]
        self._shift, self.goal_camera, self.predict_achieved = shift, None, None
        if layout.goals_are_images and inputs.sees_goals:
            self.goal_camera = Camera(layout.g[0], named)
            self.width += self.goal_camera.width * (1 + inputs.sees_achieved)
            self.state_features += self.goal_camera.width * inputs.sees_achieved
            for part in ("g", "ag")[: 1 + inputs.sees_achieved]:
                self.sources += [(part, *found) for found in layout.image_columns(part)]
        elif inputs.points and not inputs.sees_achieved:
            self.predict_achieved = nn.Linear(self.state_features, inputs.points)
            self.standardise_achieved = Standardise((inputs.points,))

    def fit(self, seen: Observation, goals: Array) -> None:
        """Take the images' statistics, and the achieved goal's, from random play."""
        sample = Observation(*(x[:: len(x) // SAMPLE + 1] for x in seen))
        cameras = [*self.cameras, *filter(None, [self.goal_camera])]
        for camera, images in zip(cameras, self.read_images(sample), strict=False):
            pixels, axes = images.numpy(), (0, 2, 3)
            camera.standardise.fit(pixels.mean(axes, np.float64), pixels.std(axes, np.float64))
        if self.predict_achieved:
            points = np.vstack([seen.ag, goals])
            self.standardise_achieved.fit(points.mean(axis=0), points.std(axis=0))

    def read_images(self, seen: Observation) -> list[Tensor]:
        return [_stacks(entry, getattr(seen, part)[:, at]) for part, entry, at in self.sources]

    def read_step(self, batch: Batch, rng: np.random.Generator) -> Images:
        """The desired goal is the same after the action, and so is read and encoded once. Its
        shift must then be the same too.
        """
        before, after = Observation(batch.o, batch.g, batch.ag), {"o": batch.o2, "ag": batch.ag2}
        draws = rng.random((len(batch), 2))
        return Images(
            View(self.read_images(before), draws),
            View(
                [_stacks(e, after[part][:, at]) for part, e, at in self.sources if part in after],
                draws if self.goal_camera else rng.random(draws.shape),
            ),
            torch.from_numpy(batch.ag.copy()),
        )

    def forward(self, goal: Tensor) -> Tensor:
        return self.inner(goal)

    def encode_inputs(
        self, state: Tensor, goal: Tensor, view: View = NO_VIEW, earlier: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        cameras = [*self.cameras, *filter(None, [self.goal_camera] * 2)]  # for `g` and for `ag`
        features = [
            camera(images, self._offsets(images, view.draws))
            for images, camera in zip(view.images, cameras, strict=False)
        ]
        states, goals = [state, *features[: len(self.cameras)]], [self(goal).float()]
        if self.goal_camera:
            of_goals = features[len(self.cameras) :]
            if earlier is not None:
                of_goals.insert(0, earlier.narrow(1, self.inner.width, self.goal_camera.width))
            desired, *achieved = of_goals
            states += achieved
            goals += [desired, *(desired - each for each in achieved)]
        return torch.cat(states, dim=1), torch.cat(goals, dim=1)

    def _offsets(self, images: Tensor, draws: Array | None) -> Array | None:
        if draws is None:
            return None
        usual = round(min(images.shape[2:]) / SIDE_PER_SHIFT)
        limit = usual if self._shift is None else self._shift
        return (draws * (2 * limit + 1)).astype(int) - limit

    def own_losses(self, state: Tensor, ag: Tensor) -> dict[str, Tensor]:
        if not self.predict_achieved:
            return {}
        predicted = self.predict_achieved(state[:, -self._camera_features :])
        return {"achieved_loss": nn.functional.mse_loss(predicted, self.standardise_achieved(ag))}


def _stacks(entry: Entry, indices: Array) -> Tensor:
    frames = entry.frames(indices)
    return torch.from_numpy(frames.reshape(len(frames), -1, *frames.shape[-2:]))


def shifted(images: Array, offsets: Array) -> Array:
    """result[n, :, y, x] = images[n, :, y + dy, x + dx], with the edge repeated beyond it."""
    limit = int(np.abs(offsets).max())
    padded = np.pad(images, [(0, 0), (0, 0), (limit, limit), (limit, limit)], mode="edge")
    windows = sliding_window_view(padded, images.shape[2:], axis=(2, 3))
    return windows[np.arange(len(images)), :, limit + offsets[:, 0], limit + offsets[:, 1]]
