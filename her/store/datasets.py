"""Episodes to and from Minari datasets."""

import contextlib
import functools
import json
import operator
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from her.core.carry import with_stacks
from her.core.data import Array, Episode, State
from her.core.errors import HerError, describe, install_hint, require
from her.core.frames import Frames
from her.core.observations import Entry
from her.core.spec import EnvSpec
from her.envs.adapter import SUCCESS_KEYS
from her.envs.instructions import EVENT
from her.envs.make import Env
from her.envs.mapped_goals import as_unmapped, mapped_episode, unmapped_episode
from her.store import archive
from her.store.origin import Origin, origin_of, stated_origin
from her.system.files import writing

MAX_OVERSHOOT = 2  # of an observation beyond its bounds, in widths of those bounds
MAX_STRAYS = 0.1  # the share of observations that may lie farther out


@dataclass(frozen=True)
class Dataset:
    episodes: list[Episode]  # `g` lacks any task's additions
    origin: Origin | None  # if the dataset names its environment


def dataset_folder(name: str) -> Path:
    """A name with a leading `/`, `.` or `~`, or of a folder that exists, is a path; any other is
    an id among Minari's own datasets."""
    require("minari", "datasets")
    path = Path(name).expanduser()
    if path.exists() or path.is_absolute() or name.startswith("."):
        return path
    return Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser() / name


def check_new_dataset(name: str) -> Path:
    folder = dataset_folder(name)
    if not re.fullmatch(r"[-\w]+-v\d+", folder.name):
        raise HerError(f"Minari needs a name with a version, such as demos-v0, and not {name}.")
    if folder.exists():
        raise HerError(f"{folder} exists, and datasets are never overwritten. Choose another name.")
    return folder


def write_dataset(name: str, episodes: list[Episode], spec: EnvSpec, env: Env, about: str) -> Path:
    """Write episodes in the environment's own units. The dataset appears whole or not at all."""
    folder, minari = check_new_dataset(name), require("minari", "datasets")
    if mapping := spec.goal_map:
        spec, env = as_unmapped(spec, env)
        episodes = [unmapped_episode(episode, mapping) for episode in episodes]
    buffers = [_to_minari(episode, spec) for episode in episodes]
    space = env.observation_space
    if isinstance(space, spaces.Dict):
        space = spaces.Dict({key: space[key] for key in buffers[0].observations})
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        beside = folder.parent.absolute()  # Minari fails on relative paths
        with tempfile.TemporaryDirectory(dir=beside, prefix=".") as root, _minari_at(root):
            dataset = minari.create_dataset_from_buffers(
                folder.name,
                buffers,
                env=env if _has_plain_spec(env) else None,
                observation_space=space,
                action_space=env.action_space,
                algorithm_name="her",
                description=about,
                jpeg_encoding=False,
            )
            own_id = name if folder != Path(name).expanduser() else folder.name
            dataset.storage.update_metadata(
                {
                    "her_format": archive.FORMAT,
                    "her_env": asdict(origin_of(env)),
                    "her_vocabulary": spec.vocabulary,
                }
            )
            metadata = Path(root, folder.name, "data", "metadata.json")
            metadata.write_text(
                json.dumps(json.loads(metadata.read_text()) | {"dataset_id": own_id})
            )
            shutil.move(Path(root, folder.name), folder)
    return folder


def read_dataset(name: str, spec: EnvSpec, env: Env) -> Dataset:
    """Refuses a dataset whose observations or actions do not fit the environment."""
    folder, minari = dataset_folder(name), require("minari", "datasets")
    data = folder if (folder / "metadata.json").is_file() else folder / "data"
    if not (data / "metadata.json").is_file():
        raise HerError(
            f"There is no Minari dataset at {folder}. Check the name, or fetch it with "
            "`minari download`."
        )
    origin = None
    try:
        metadata = json.loads((data / "metadata.json").read_text())
        origin = stated_origin(metadata)
        if not {"observation_space", "action_space"} <= metadata.keys():
            # Minari would find them by making the environment that the file names.
            raise HerError(
                f"{folder} does not state its spaces. Save it again with a newer Minari."
            )
        archive.check_format(metadata.get("her_format", 1), folder)
        _check_vocabulary(metadata, spec)
        dataset = minari.MinariDataset(data)
        _check_actions(dataset.action_space, env.action_space)
        own = as_unmapped(spec, env)[0] if spec.goal_map else spec
        episodes = [_from_minari(episode, own) for episode in dataset.iterate_episodes()]
        episodes = [mapped_episode(e, spec) for e in episodes] if spec.goal_map else episodes
    except HerError as error:
        raise unusable(name, origin, str(error)) from error
    except ImportError as error:
        cause = f"The reader for its format is not installed. {install_hint('datasets')}"
        raise unusable(name, origin, cause) from error
    except Exception as error:
        raise HerError(f"The dataset at {folder} is damaged: {describe(error)}.") from error
    if not any(map(len, episodes)):
        raise HerError(f"The dataset {name} has no steps. Choose another.")
    return Dataset([episode for episode in episodes if len(episode)], origin)


def unusable(name: str, origin: Origin | None, cause: str) -> HerError:
    recorded = f", recorded in {origin.name}," if origin else ""
    return HerError(f"The dataset {name}{recorded} cannot be used. {cause}")


def outside_space(episodes: list[Episode], spec: EnvSpec, env: Env, seen: Array) -> str | None:
    """Describes an entry that often lies far beyond its bounds, as it does in other units.

    Environments may break their own bounds, so these first grow to hold `seen`, their own rows `o`.
    """
    recorded, start = np.concatenate([episode.o for episode in episodes]), 0
    for entry in spec.observations.o:
        columns, start = slice(start, start + entry.width), start + entry.width
        space = functools.reduce(operator.getitem, entry.path, env.observation_space)  # type: ignore[arg-type]
        if entry.is_image or not isinstance(space, spaces.Box):
            continue
        low, high = replace(entry, path=()).read([space.low, space.high], (2,))
        low = np.minimum(low, seen[:, columns].min(axis=0))
        high = np.maximum(high, seen[:, columns].max(axis=0))
        margin = MAX_OVERSHOOT * (high - low) + 1e-6 * np.abs(high)  # a constant may be rounded
        values = recorded[:, columns]
        far = ((values < low - margin) | (values > high + margin)).mean(axis=0)
        if far[i := far.argmax()] > MAX_STRAYS:
            return (
                f"Its {entry.name}[{i}] lies from {values[:, i].min():.3g} to "
                f"{values[:, i].max():.3g}, and the environment's from {low[i]:.3g} to "
                f"{high[i]:.3g}. Check its units."
            )
    return None


def _check_vocabulary(metadata: State, spec: EnvSpec) -> None:
    """Sentences are stored as indices, which mean other words in another vocabulary."""
    words = tuple(metadata.get("her_vocabulary") or ())
    if words and spec.vocabulary and words != spec.vocabulary[: len(words)]:
        raise HerError(
            f"Its words are numbered differently. Set task.vocabulary=[{','.join(words[1:])}]."
        )


def _check_actions(theirs: Any, ours: Any) -> None:
    same = type(theirs) is type(ours) and theirs.shape == ours.shape
    if same and isinstance(ours, spaces.Box):
        same = np.allclose([theirs.low, theirs.high], [ours.low, ours.high])
    elif same:
        same = theirs == ours
    if not same:
        raise HerError(f"Its actions are {theirs}, and the environment's are {ours}.")


def _from_minari(episode: Any, spec: EnvSpec) -> Episode:
    layout = spec.observations
    for entry in layout.o + layout.g + layout.ag:
        found = entry.find(episode.observations).shape[1:]
        if found != entry.shape:
            raise HerError(
                f"Its '{entry.name}' has shape {found}, the environment's {entry.shape}."
            )
    frames = Frames()
    o, g, ag = layout.read(episode.observations, layout.batch_shape(episode.observations), frames)
    o = with_stacks(spec, o)
    steps = len(o) - 1  # some older datasets lack the last observation, and so lose a step
    g[0] = g[min(1, steps)]  # and some carry the previous episode's goal in their first row
    infos = episode.infos or {}

    def per_step(values: Array) -> Array:
        """Infos may start with the reset's."""
        skip = len(values) - len(episode.actions)
        return values[skip : skip + steps].reshape(steps, -1)

    success = [infos[key] for key in (spec.success_key, *SUCCESS_KEYS) if key in infos]
    needed = _env_info(spec)
    for entry in needed:
        if entry.path[0] not in infos:
            raise HerError(f"The reward needs info['{entry.name}'], which it lacks.")
    info = [per_step(entry.find(infos)) for entry in needed] or [np.zeros((steps, spec.info_width))]
    u, r = spec.actions.from_env(episode.actions)[:steps], episode.rewards[:steps].astype(float)
    for what, values in {"observations": o, "goals": [g, ag], "actions": u, "rewards": r}.items():
        if not np.isfinite(values).all():
            raise HerError(f"The {what} of its episode {episode.id} hold NaN or infinity.")
    return Episode(
        o=o.astype(spec.o_dtype),
        ag=ag,
        g=g[:-1],
        u=u,
        r=r,
        task_r=r,
        success=per_step(success[0])[:, 0].astype(float) if success else np.full(steps, np.nan),
        info=np.hstack(info),
        terminated=bool(episode.terminations[steps - 1]),
        frames=frames,
    )


def _to_minari(episode: Episode, spec: EnvSpec) -> Any:
    from minari.data_collector import EpisodeBuffer

    layout, last = spec.observations, np.arange(len(episode)) == len(episode) - 1
    g = np.vstack([episode.g, episode.g[-1:]])
    observations = _nest(layout.o + layout.g, np.hstack([episode.o, g]))
    if layout.ag:
        observations |= _nest(layout.ag, episode.ag)
    infos = _nest(_env_info(spec), np.vstack([episode.info[:1] * 0, episode.info]))
    if not np.isnan(episode.success).any():
        infos[spec.success_key or SUCCESS_KEYS[0]] = np.append(False, episode.success == 1)
    return EpisodeBuffer(
        observations=observations,
        actions=spec.actions.to_env(episode.u),
        rewards=episode.r.tolist(),
        terminations=(last & episode.terminated).tolist(),
        truncations=(last & (not episode.terminated)).tolist(),
        infos=infos,
    )


def _env_info(spec: EnvSpec) -> tuple[Entry, ...]:
    """The entries that come from the environment."""
    return tuple(entry for entry in spec.info if entry.path != (EVENT,))


def _nest(entries: tuple[Entry, ...], columns: Array) -> Any:
    """The inverse of reading `entries`, for many rows."""
    root: dict[Any, Any] = {"all": {}}
    for entry in entries:
        values, columns = columns[:, : entry.width], columns[:, entry.width :]
        node, (*parents, leaf) = root, ("all", *entry.path)
        for key in parents:
            node = node.setdefault(key, {})
        node[leaf] = entry.unflatten(values)

    def with_tuples(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        parts = {key: with_tuples(part) for key, part in node.items()}
        return tuple(parts.values()) if 0 in parts else parts

    return with_tuples(root["all"])


def _has_plain_spec(env: Env) -> bool:
    try:
        return bool(env.spec and env.spec.to_json())
    except (ValueError, TypeError):
        return False


@contextlib.contextmanager
def _minari_at(root: str) -> Iterator[None]:
    before = os.environ.get("MINARI_DATASETS_PATH")
    os.environ["MINARI_DATASETS_PATH"] = root
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # it asks for an author and an address
            yield
    finally:
        del os.environ["MINARI_DATASETS_PATH"]
        os.environ.update({"MINARI_DATASETS_PATH": before} if before else {})
