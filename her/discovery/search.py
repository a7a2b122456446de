"""The search for symmetries, a guide and a reach, again and again as training goes on."""

import itertools
import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

import numpy as np

from her.core.components import Component
from her.core.data import Array, Batch, Observation, State
from her.core.spec import EnvSpec
from her.discovery import proposals
from her.discovery.axes import Axis, find_axes
from her.discovery.forms import from_setting, mirror_setting, transforms, translation_setting
from her.discovery.guide import find_guide
from her.discovery.reach import find_reach
from her.discovery.steps import Steps, windows
from her.discovery.symmetry_test import Score, SymmetryTest
from her.replay.buffer import EpisodeBuffer
from her.replay.coasting import Coasting
from her.replay.symmetry import Symmetry, Translation, augmentations
from her.rollout.exploration import Guide
from her.system.parallel import Parallel

log = logging.getLogger(__name__)

FIRST, FIRST_CHECK = 1000, 4000  # steps before the first search, and before one that only checks
FEWEST_ROWS, MOST_ROWS = 500, 12_000  # that a search looks at, over all ranks
FEWEST_JUDGED = 1400  # steps from which a model is worth fitting
MOST_ENTRIES = 256  # in an observation and a goal together


@dataclass(frozen=True)
class SearchOptions:
    """What to search for."""

    symmetries: bool
    guide: bool
    reach: bool
    is_object: bool  # whether the achieved goal lies still until it is touched
    checked: Mapping[str, Symmetry | Translation]  # those that the user declared, by name

    @property
    def finds_anything(self) -> bool:
        return self.symmetries or self.guide or self.reach


class Search(Component):
    """Searches whenever the steps have doubled. All ranks hold the same findings."""

    symmetries: dict[str, State]  # by name, in the form of their settings
    guide: Guide | None
    reach: Coasting | None

    def __init__(
        self, options: SearchOptions, spec: EnvSpec, score: Score, seed: int, parallel: Parallel
    ) -> None:
        self._options, self._score, self._seed, self._parallel = options, score, seed, parallel
        self._widths = spec.o_width, spec.ag_width, spec.actions.width
        self.load({})

    def augment(self, batch: Batch, rng: np.random.Generator) -> Batch:
        for augmentation in self._augmentations:
            batch = augmentation(batch, rng)
        return batch

    def steer(self, seen: Observation, u: Array, rng: np.random.Generator) -> Array:
        return self.guide(seen.o, seen.ag, u, rng) if self.guide else u

    def is_due(self, env_steps: int) -> bool:
        return env_steps >= self._due

    def run(self, buffer: EpisodeBuffer, env_steps: int) -> None:
        """All ranks call this together. Rank 0 searches in the steps of all."""
        parallel = self._parallel
        rng = np.random.default_rng([self._seed, env_steps, parallel.rank])
        parts = parallel.gather_to_first(windows(buffer, parallel.share(MOST_ROWS), rng))
        if parallel.rank == 0:
            sample = [window for part in parts for window in part]
            judged = sum(map(len, sample)) >= FEWEST_ROWS and self._search(Steps(sample), rng)
            self._due = env_steps * 2 if judged else env_steps * 3 // 2
        self.load(parallel.broadcast(self.state()))

    def _search(self, steps: Steps, rng: np.random.Generator) -> bool:
        """False if there was nothing to judge. That is cheap, so the next search comes sooner."""
        options = self._options
        axes = find_axes(steps) if options.symmetries or options.guide else []
        self.guide = find_guide(steps, axes) if options.guide else None
        if options.reach and not self.reach:  # found once: later, coasting steps are not stored
            self.reach = find_reach(steps)
        has_candidates = (options.symmetries and axes) or self.symmetries or options.checked
        if not has_candidates or len(steps) < FEWEST_JUDGED:
            return False
        test = SymmetryTest(steps, self._score, options.is_object, rng)
        for name, symmetry in options.checked.items():
            # The end of an arm's reach looks like a wall, but does not refute a declared symmetry.
            why = test.objection(*transforms(symmetry, steps), walls=not options.is_object)
            if why and name not in self._warned:
                log.warning("%s looks wrong: %s. Correct it, or leave it out.", name, why)
                self._warned.append(name)
        if options.symmetries:  # a new finding replaces an older one of the same name
            found = itertools.chain(self.symmetries.items(), _proposed(steps, axes, test))
            off_a_floor = {
                f"translation {axis.action}"
                for axis in axes
                if options.is_object and proposals.starts_on_a_floor(steps, axis.anchor)
            }
            kept = {
                name: setting
                for name, setting in found
                if name not in off_a_floor
                and not test.objection(*transforms(from_setting(setting, self._widths), steps))
            }
            self.symmetries = dict(sorted(kept.items()))
        return True

    def as_settings(self) -> State:
        found = self.symmetries.values()
        return {
            "symmetry": [setting for setting in found if "most" not in setting],
            "translations": [setting for setting in found if "most" in setting],
        }

    def state(self) -> State:
        return {
            "due": self._due,
            "symmetries": json.dumps(self.symmetries),
            "approach": self.guide and asdict(self.guide),
            "reach": self.reach and asdict(self.reach),
            "warned": list(self._warned),
        }

    def load(self, state: State) -> None:
        first = FIRST if self._options.finds_anything else FIRST_CHECK
        self._due, self._warned = state.get("due", first), list(state.get("warned", []))
        self.guide = Guide(**state["approach"]) if state.get("approach") else None
        self.reach = Coasting(**state["reach"]) if state.get("reach") else None
        self.symmetries = json.loads(state.get("symmetries", "{}"), object_hook=_with_int_keys)
        self._augmentations = augmentations(
            [from_setting(setting, self._widths) for setting in self.symmetries.values()]
        )


def _proposed(steps: Steps, axes: list[Axis], test: SymmetryTest) -> Iterator[tuple[str, State]]:
    """Candidates under their names. Of several with one name, the likeliest comes last."""
    placed: list[tuple[Axis, float]] = []
    for axis in axes:
        if proposals.may_translate(steps, axis):
            yield f"translation {axis.action}", translation_setting(axis, steps)
        planes = proposals.planes(steps, axis)
        if not planes:
            continue
        sound = [at for at in planes if not test.objection(proposals.mirror(steps, axis, at))]
        plane = (sound or planes)[0]
        placed.append((axis, plane))
        yield f"mirror {axis.action}", mirror_setting(proposals.mirror(steps, axis, plane), steps)
    for (a, plane_a), (b, plane_b) in itertools.combinations(placed, 2):
        for swap in proposals.swaps(steps, (a, b), (plane_a, plane_b)):
            yield f"swap {a.action}-{b.action}", mirror_setting(swap, steps)


def _with_int_keys(mapping: State) -> dict[str | int, object]:
    """JSON has only text as keys."""
    return {int(key) if key.isdigit() else key: value for key, value in mapping.items()}
