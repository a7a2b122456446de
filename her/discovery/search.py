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
from her.discovery import proposals, views
from her.discovery.axes import Axis, find_axes, find_owners
from her.discovery.forms import from_setting, mirror_setting, transforms, translation_setting
from her.discovery.guide import ENOUGH, find_guide, share_touched
from her.discovery.movement import TaskScale
from her.discovery.names import Names
from her.discovery.reach import find_reach
from her.discovery.steps import Steps, windows
from her.discovery.symmetry_test import Score, SymmetryTest
from her.replay.augmentation import Augmentation
from her.replay.buffer import EpisodeBuffer
from her.replay.coasting import Coasting
from her.replay.symmetry import Symmetry, Transform, Translation
from her.rollout.exploration import Guide
from her.system.parallel import Parallel

log = logging.getLogger(__name__)

FIRST, FIRST_CHECK = 1000, 4000  # steps before the first search, and before one that only checks
MIN_ROWS, MAX_ROWS = 500, 12_000  # that a search looks at, over all ranks
MIN_TESTED = 1400  # fewer steps cannot test a symmetry
GUIDE = "a guide"


@dataclass(frozen=True)
class SearchOptions:
    """What to search for."""

    symmetries: bool
    guide: bool
    reach: bool
    is_object: bool  # whether the achieved goal lies still until it is touched
    scale: TaskScale
    checked: Mapping[str, Symmetry | Translation]  # those that the user declared, by name

    @property
    def finds_anything(self) -> bool:
        return self.symmetries or self.guide or self.reach


class Search(Component):
    """Searches whenever the steps have doubled, and tests its earlier findings anew each time.

    All ranks hold the same findings.
    """

    symmetries: dict[str, State]  # by name, in the form of their settings
    guide: Guide | None
    reach: Coasting | None

    def __init__(
        self, options: SearchOptions, spec: EnvSpec, score: Score, seed: int, parallel: Parallel
    ) -> None:
        self._objects, self._stored_width = spec.objects, spec.for_networks.o_width
        self._spec = spec = views.searched_part(spec.for_networks) if spec.objects else spec
        self._options, self._score, self._seed, self._parallel = options, score, seed, parallel
        self._widths = spec.o_width, spec.ag_width, spec.actions.width
        self._names, self._news = Names(spec), list[str]()
        self.load({})

    def augment(self, batch: Batch, rng: np.random.Generator) -> Batch:
        return self._augmentation(batch, rng)

    def steer(self, seen: Observation, u: Array, rng: np.random.Generator) -> Array:
        return self.guide(seen.o, seen.ag, u, rng) if self.guide else u

    def is_due(self, env_steps: int) -> bool:
        return env_steps >= self._due

    def run(self, buffer: EpisodeBuffer, env_steps: int) -> None:
        """All ranks call this together. Rank 0 searches in the steps of all."""
        parallel = self._parallel
        rng = np.random.default_rng([self._seed, env_steps, parallel.rank])
        parts = parallel.gather_to_first(windows(buffer, parallel.share(MAX_ROWS), rng))
        if parallel.rank == 0:
            earlier = self.findings()
            sample = [window for part in parts for window in part]
            if objects := self._objects:
                sample = [views.narrowed(rows, self._spec, objects.settling) for rows in sample]
            tested = sum(map(len, sample)) >= MIN_ROWS and self._search(sample, rng)
            self._due = env_steps * 2 if tested else env_steps * 8 // 5
            new = {k: text for k, text in self.findings().items() if earlier.get(k) != text}
            self._news += [f"found {name}: {text}" for name, text in new.items()]
        self.load(parallel.broadcast(self.state()))

    def _search(self, sample: list[Array], rng: np.random.Generator) -> bool:
        """False if there was nothing to test. That is cheap, so the next search comes sooner."""
        options, steps = self._options, Steps(sample, self._options.scale)
        owners = find_owners(steps)
        axes = find_axes(steps, owners)
        if options.guide:
            self._renew_guide(steps, axes)
        if options.reach and not self.reach:  # found once: later, coasting steps are not stored
            self.reach = find_reach(steps)
        has_candidates = (options.symmetries and axes) or self.symmetries or options.checked
        if not has_candidates or len(steps) < MIN_TESTED:
            return False
        test = SymmetryTest(steps, self._score, options.is_object, self._names, rng)
        for name, symmetry in options.checked.items():
            # The end of an arm's reach looks like a wall, but does not refute a declared symmetry.
            why = test.objection(*transforms(symmetry, self._widths), walls=not options.is_object)
            if why and name not in self._warned:
                log.warning("%s looks wrong: %s. Correct it, or leave it out.", name, why)
                self._warned.append(name)
        if options.symmetries:
            self._renew_symmetries(steps, owners, axes, test)
        return True

    def _renew_guide(self, steps: Steps, axes: list[Axis]) -> None:
        effector = self._objects.effector if self._objects else ()
        earlier, self.guide = self.guide, find_guide(steps, axes, effector)
        if earlier and not self.guide:
            touched = share_touched(steps)
            why = "so it is not needed" if touched >= ENOUGH else "and not from any one place"
            self._news.append(f"dropped {GUIDE}: {touched:.0%} of episodes move the object, {why}")

    def _renew_symmetries(
        self, steps: Steps, owners: Array, axes: list[Axis], test: SymmetryTest
    ) -> None:
        """A new finding replaces an older one of the same name."""
        up = steps.o_width + np.flatnonzero(self._objects.up if self._objects else [])
        off_a_floor = {
            f"translation {axis.action}"
            for axis in axes
            if axis.anchor in up
            or (self._options.is_object and proposals.starts_on_a_floor(steps, axis.anchor))
        }

        def objection(name: str, setting: State) -> str | None:
            if name in off_a_floor:
                return "the object always starts at one end of this axis, as on a floor"
            candidates = self._transforms(setting)
            if why := test.objection(*candidates):
                return why
            left = proposals.left_behind(steps, owners, candidates[0])
            if len(left := left[left < len(self._objects.shared)] if self._objects else left):
                return f"it leaves {self._names(left)} behind, which may be where something stands"
            return None

        why = {name: objection(name, setting) for name, setting in self.symmetries.items()}
        kept = {name: setting for name, setting in self.symmetries.items() if not why[name]}
        proposed = _proposed(steps, axes, test)
        kept |= {name: setting for name, setting in proposed if not objection(name, setting)}
        self._news += [f"dropped {name}: {why[name]}" for name in why if name not in kept]
        self.symmetries = dict(sorted(kept.items()))

    def _transforms(self, setting: State) -> list[Transform]:
        return transforms(from_setting(setting, self._widths), self._widths)

    def take_news(self) -> list[str]:
        """On rank 0, a line for each finding that was made or dropped since the last call."""
        news, self._news = self._news, []
        return news

    def findings(self) -> dict[str, str]:
        """Each finding's name, and the entries that it concerns."""
        names = self._names
        found = {k: names.describe(self._transforms(v)[0]) for k, v in self.symmetries.items()}
        if guide := self.guide:
            found[GUIDE] = f"steers {names(guide.entry)} to the object"
        if reach := self.reach:
            found["the effector's reach"] = f"is {reach.radius:.3g} from {names(reach.effector)}"
        return found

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
            "guide": self.guide and asdict(self.guide),
            "reach": self.reach and asdict(self.reach),
            "warned": list(self._warned),
        }

    def inherit(self, state: State) -> None:
        """Begin with another run's findings, of the kinds that this one searches for."""
        kinds = "symmetries", "guide", "reach"
        self.load({k: state[k] for k in kinds if k in state and getattr(self._options, k)})

    def load(self, state: State) -> None:
        first = FIRST if self._options.finds_anything else FIRST_CHECK
        self._due, self._warned = state.get("due", first), list(state.get("warned", []))
        self.guide = Guide(**state["guide"]) if state.get("guide") else None
        self.reach = Coasting(**state["reach"]) if state.get("reach") else None
        self.symmetries = json.loads(state.get("symmetries", "{}"), object_hook=_with_int_keys)
        found = [from_setting(setting, self._widths) for setting in self.symmetries.values()]
        found = [views.widened(symmetry, self._stored_width) for symmetry in found]
        self._augmentation = Augmentation(found, (self._stored_width, *self._widths[1:]))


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
