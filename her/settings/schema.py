"""The type, range and default of every setting but those that a component declares itself.

The marks of `her/core/needs.py` say when a setting applies. A new one also gets a line in
docs/configuration.md, and an `Earlier` mark unless its default leaves stored runs as they were.
"""

from typing import Annotated, Any, Literal

from pydantic import Field, PrivateAttr

from her.core.components import (
    Auto,
    Choice,
    Count,
    Named,
    Natural,
    NonNegative,
    Positive,
    Section,
    Share,
)
from her.core.needs import Earlier, Knowledge, Need, Operational, Requires, Unused, Uses
from her.core.nested import is_under

PathLength = Annotated[Count, Field(le=10**6)]

OPERATIONAL = Operational()
FOR_REPLAY = Uses(Need.REPLAY)
FOR_COLLECTING = Uses(Need.REPLAY, Need.ONLINE)
FOR_HINDSIGHT = Uses(Need.REPLAY, Need.NEW_GOALS, Need.RELABELS, Need.USES_STRATEGY)
FOR_IMAGES = Uses(Need.IMAGES)
FOR_AN_ID = Unused(lambda s: s.env.id is None, "a factory makes the environment")
FOR_DEMOS = Unused(lambda s: not (s.demos or s.env.real), "no demos are given")
FOR_SYMMETRIES = Uses(Need.REPLAY, Need.SYMMETRIC_REWARD)
FOR_SIMULATORS = Uses(Need.SIMULATED)
ON_VECTORS = Requires(Need.CONTINUOUS, Need.NO_IMAGES)
FOR_A_MODEL = (
    *(Need.REPLAY, Need.ONLINE, Need.CRITIC, Need.GOALS, Need.POINT_GOALS, Need.GOAL_REWARD_ALONE),
    *(Need.CONTINUOUS, Need.NO_IMAGES, Need.NO_MEMORY, Need.REWARD_WITHOUT_INFO, Need.FEW_ENTRIES),
    Need.ONE_OBJECT,
)
FOR_OBJECTS = (
    *(Need.GOALS, Need.POINT_GOALS, Need.PLACES, Need.FEW_ENTRIES, Need.REWARD_WITHOUT_INFO),
    *(Need.NO_IMAGES, Need.REPLAY, Need.CRITIC, Need.GOAL_REWARD_ALONE, Need.UNCHANGED_REWARD),
    *(Need.SEES_ACHIEVED, Need.NO_ENCODER, Need.NO_MEMORY, Need.SIMULATED),
)


Entries = list[Natural | str] | str  # indices into the flat observation, or dotted names


class GoalSettings(Section):
    achieved: Entries = []
    desired: Entries = []
    offset: Entries = []
    radius: Positive
    aim: Annotated[float, Field(gt=0, le=1)] = 1.0
    shift: list[float] = []
    hidden: Entries = "auto"
    previous: list[tuple[Natural, Natural]] | Auto = "auto"
    effector: Entries = "auto"


class EnvSettings(Section):
    preset: str | None = None
    id: str | None = None
    kwargs: Annotated[dict[str, Any], FOR_AN_ID] = {}
    test_kwargs: Annotated[dict[str, Any], Requires(Need.SIMULATED, off=({},))] = {}
    real: Annotated[bool, Requires(Need.REPLAY, Need.ONLINE, off=(False,))] = False
    wrappers: list[Choice] = []
    num_envs: Annotated[
        Annotated[Count, Field(le=4096)] | Auto,
        Uses(Need.ONLINE, Need.SIMULATED),
    ] = "auto"
    workers: Annotated[
        Annotated[Natural, Field(le=256)] | Auto,
        OPERATIONAL,
        Uses(Need.SINGLE_ENVIRONMENTS),
        FOR_SIMULATORS,
    ] = "auto"
    vector: Annotated[bool, FOR_AN_ID] = False
    compute_reward: str | None = None
    shortcut: Annotated[bool, OPERATIONAL] = True
    max_path_length: PathLength | None = None
    train_path_length: Annotated[PathLength | None, Uses(Need.ONLINE, Need.GRADIENTS)] = None
    action_repeat: Annotated[PathLength | Auto, Requires(Need.REPLAY, off=(1, "auto"))] = "auto"
    action_scale: Annotated[
        float, Field(gt=0, le=1), Requires(Need.CONTINUOUS, Need.NO_RECORDINGS, off=(1,))
    ] = 1.0
    max_action_change: Annotated[
        Positive | list[Positive] | None, Requires(Need.CONTINUOUS, Need.REPLAY, off=(None,))
    ] = None
    observation_keys: list[str] | None = None
    privileged_keys: Annotated[
        list[str], Requires(Need.CONTINUOUS, Need.NO_IMAGES, Need.REPLAY, Need.PLAIN_MLP)
    ] = []
    image_keys: list[str] | Auto = "auto"
    goal_key: str = "desired_goal"
    achieved_key: str = "achieved_goal"
    goal: Annotated[GoalSettings | Literal["auto", "none"], Earlier("none")] = "auto"
    success_key: str | None = None
    success_at: Annotated[
        Literal["auto", "last", "any"],
        Earlier("last"),
        Requires(Need.SIMULATED, off=("auto", "last")),
    ] = "auto"
    render: Annotated[bool, OPERATIONAL] = False
    render_kwargs: Annotated[
        dict[str, Any], Unused(lambda s: not s.env.render, "env.render is false")
    ] = {}

    @property
    def repeat(self) -> int:
        """`action_repeat`, which is 1 until a run has chosen more."""
        return 1 if self.action_repeat == "auto" else self.action_repeat


class MirrorSettings(Section):
    reflect: dict[Natural, float] = {}
    negate: list[Natural] = []
    swap: list[tuple[Natural, Natural] | tuple[Natural, Natural, float, float]] = []


class SymmetrySettings(Section):
    observation: MirrorSettings
    goal: MirrorSettings = MirrorSettings()
    action: MirrorSettings


class TranslationSettings(Section):
    observation: list[Natural] | dict[Natural, float]
    goal: list[Natural] | dict[Natural, float] = []
    most: Positive


class GuideSettings(Section):
    effector: list[Natural]
    target: list[Natural]
    action: list[Natural]
    reach: Positive
    radius: NonNegative
    share: Share


class CrashSettings(Section):
    entry: Natural
    below: float | None = None
    above: float | None = None


BUDGET = {"general": 100_000, "fast": "${budget.general}", "paper": 2_000_000}
"""The default of `steps` under each recipe. Presets change it, and runs do not store it."""


class Settings(Section):
    seed: Annotated[Natural, Field(lt=2**63)] = 0
    recipe: str = "fast"
    fit_defaults: Annotated[bool, FOR_SIMULATORS] = True
    fitted: list[str] = []
    steps: Annotated[Count, OPERATIONAL]
    stop_at_success: Annotated[Share | None, OPERATIONAL] = None
    run_dir: Annotated[str | None, OPERATIONAL] = None
    resume: Annotated[str | None, OPERATIONAL] = None
    drop_lost_replay: Annotated[bool, OPERATIONAL] = False
    init_from: str | None = None
    trust: Annotated[bool, OPERATIONAL] = False
    checkpoint_every: Annotated[Natural, OPERATIONAL] = 0
    logger: Annotated[Choice | None, OPERATIONAL] = None
    device: Annotated[
        str,
        Field(pattern=r"^(cpu|cuda(:\d+)?|mps|auto)$"),
        OPERATIONAL,
        Requires(Need.GRADIENTS, off=("cpu",)),
    ] = "cpu"
    kernels: Annotated[Literal["auto", "native", "torch"], OPERATIONAL] = "auto"
    threads: Annotated[Count, OPERATIONAL] = 1
    env: EnvSettings = EnvSettings()
    pool: Annotated[Choice, FOR_SIMULATORS] = Choice(name="auto")
    agent: Named = Named(name="ddpg")
    task: Named = Named(name="goal")

    # A cycle collects, then updates. An epoch is n_cycles of them and a test.
    cycle_steps: Annotated[Count | Auto | None, FOR_COLLECTING] = "auto"
    n_batches: Annotated[Count | Auto, FOR_REPLAY] = "auto"
    n_cycles: Count = 25
    overlap: Annotated[bool | Auto, FOR_COLLECTING, FOR_SIMULATORS] = "auto"
    discard_incomplete: Annotated[
        bool,
        FOR_COLLECTING,
        FOR_SIMULATORS,
        Unused(lambda s: not s.cycle_steps, "whole episodes are collected, as cycle_steps is null"),
    ] = False

    n_test_rollouts: Annotated[Count | Auto, OPERATIONAL] = "auto"
    n_confirm_rollouts: Annotated[Natural | Auto, OPERATIONAL, FOR_SIMULATORS] = "auto"
    target_success: Annotated[Share | None, OPERATIONAL] = None
    video_every: Annotated[Natural, OPERATIONAL, Requires(Need.SIMULATED, off=(0,))] = 0

    noise_eps: Annotated[NonNegative, FOR_COLLECTING, Uses(Need.CONTINUOUS)] = 0.2
    random_eps: Annotated[Share, FOR_COLLECTING] = 0.2
    random_hold: Annotated[float, Field(ge=1), FOR_COLLECTING] = 3
    warmup_steps: Annotated[Natural, FOR_COLLECTING] = 1000
    curriculum: Choice = Choice(name="auto")
    planner: Annotated[
        Literal["auto", "graph", "none"],
        Requires(
            *(Need.REPLAY, Need.GOALS, Need.POINT_GOALS, Need.GOAL_REWARD, Need.ANY_GOAL),
            *(Need.PLACES, Need.SEES_ACHIEVED, Need.SIMULATED, Need.ONE_OBJECT),
            off=("none",),
        ),
    ] = "auto"
    waypoint_distance: Annotated[
        NonNegative | Auto, Unused(lambda s: s.planner != "graph", "the run has no planner")
    ] = "auto"

    buffer_size: Annotated[Count | Auto, FOR_COLLECTING] = "auto"
    batch_size: Annotated[Annotated[Count, Field(le=2**20)] | Auto, FOR_REPLAY] = "auto"
    sample_rows: Annotated[Count, Field(le=2**16), FOR_REPLAY] = 4096
    replay_strategy: Annotated[Choice, Uses(Need.REPLAY, Need.RELABELS)] = Choice(name="future")
    replay_k: Annotated[NonNegative, FOR_HINDSIGHT] = 4
    real_goal_share: Annotated[Share, FOR_HINDSIGHT] = 0.1
    goal_noise: Annotated[NonNegative, FOR_HINDSIGHT, Requires(Need.POINT_GOALS, off=(0,))] = 0.0
    ignored_goal_entries: Annotated[list[Natural], FOR_HINDSIGHT, Requires(Need.POINT_GOALS)] = []
    priority_share: Annotated[Share, FOR_REPLAY] = 0.8
    skip_coasting: Annotated[
        bool,
        FOR_COLLECTING,
        Uses(Need.GOAL_REWARD_ALONE, Need.OBJECT, Need.NO_HISTORY, Need.ONE_OBJECT),
    ] = False
    model: Annotated[bool | Auto, Requires(*FOR_A_MODEL, off=(False, "auto")), Earlier(False)] = (
        "auto"
    )
    objects: Annotated[list[list[Natural]] | Literal["auto", "none"], Earlier("none")] = "auto"
    objects_alike: Annotated[
        bool | Auto, Unused(lambda s: s.objects == "none", "the run has objects=none")
    ] = "auto"
    n_step: Annotated[Count, Field(le=100), FOR_REPLAY] = 1

    gamma: Annotated[Annotated[float, Field(gt=0, lt=1)] | Auto, Uses(Need.DISCOUNT)] = "auto"
    lookahead: Annotated[
        Positive, Uses(Need.DISCOUNT), Unused(lambda s: s.is_chosen("gamma"), "gamma is set")
    ] = 0.4
    polyak: Annotated[float, Field(ge=0, lt=1), Uses(Need.REPLAY, Need.CRITIC)] = 0.95
    policy_average: Annotated[Share, Uses(Need.REPLAY, Need.NO_ENCODER)] = 0.05
    lr_halves_at: Annotated[Count | None, FOR_REPLAY] = None

    network: Choice = Choice(name="mlp")
    encoder: Annotated[Choice | None, Requires(Need.CRITIC)] = None
    history: Annotated[Count, Field(le=64), Requires(Need.NO_IMAGES, Need.REPLAY, off=(1,))] = 1
    input_entries: Annotated[list[Natural], Field(min_length=1)] | None = None
    relative_goals: Annotated[bool, Uses(Need.GOALS, Need.POINT_GOALS)] = True
    sees_achieved_goal: Annotated[bool | Auto, Uses(Need.GOALS)] = "auto"
    min_std: Positive | Auto = "auto"
    norm_clip: Positive = 5.0
    raw_clip: Positive | None = None

    image_encoder: Annotated[Choice, FOR_IMAGES] = Choice(name="conv")
    image_shift: Annotated[Annotated[Natural, Field(le=64)] | Auto, FOR_IMAGES] = "auto"
    frame_stack: Annotated[Count, Field(le=16), FOR_IMAGES] = 3

    # Knowledge of a task, which presets declare and only recipe=fast uses. `auto` finds it.
    symmetry: Annotated[list[SymmetrySettings] | Auto, Knowledge(), FOR_SYMMETRIES, ON_VECTORS] = (
        "auto"
    )
    translations: Annotated[list[TranslationSettings], Knowledge(), FOR_SYMMETRIES, ON_VECTORS] = []
    guide: Annotated[
        GuideSettings | Auto | None, Knowledge(), FOR_COLLECTING, Requires(Need.CONTINUOUS)
    ] = "auto"
    crashes: Annotated[
        list[CrashSettings],
        Knowledge(),
        Uses(Need.CRITIC, Need.ONLINE, Need.GOALS, Need.GOAL_REWARD_ALONE),
    ] = []

    dataset: Annotated[str | None, Requires(Need.REPLAY, Need.CONTINUOUS)] = None
    demos: Annotated[str | None, Requires(Need.REPLAY, Need.ONLINE)] = None
    check_dataset: Annotated[bool, OPERATIONAL] = True
    demo_share: Annotated[float, Field(gt=0, lt=1), FOR_DEMOS] = 0.125
    demo_weight: Annotated[NonNegative, FOR_DEMOS] = 1.0
    bc_alpha: Annotated[
        Positive, Uses(Need.CLONING), Unused(lambda s: not s.dataset, "no dataset is given")
    ] = 2.5

    _typed: list[str] = PrivateAttr([])
    _chosen: list[str] = PrivateAttr([])

    @property
    def typed(self) -> list[str]:
        """The keys that the user set, as arguments or in files of their own."""
        return self._typed

    @property
    def chosen(self) -> list[str]:
        """The keys to which the user, a preset, a recipe or a plug-in gave a value but `auto`."""
        return self._chosen

    def is_chosen(self, key: str) -> bool:
        """Whether that holds for `key`, or for a key under it."""
        return any(is_under(other, key) for other in self._chosen)


class OtherEnv(Section):
    id: str | None = None
    max_path_length: PathLength | None = None
    kwargs: dict[str, Any] = {}
    wrappers: list[Choice] = []
    reset_options: dict[str, Any] = {}
    real: bool | None = None
    success_at: Literal["last", "any"] | None = None


class EvaluateSettings(Section):
    run: str | None = None
    pretrained: str | None = None
    checkpoint: Literal["best", "latest"] = "best"
    trust: bool = False
    member: Natural | None = None
    episodes: Annotated[Count, Field(le=10**6)] = 100
    seed: Natural = 0
    render: bool = False
    video: str | None = None
    video_episodes: Count = 5
    video_of: Literal["first", "failures", "successes"] = "first"
    table: str | None = None
    map: str | None = None
    figure: str | None = None
    goal: list[Annotated[float, Field(allow_inf_nan=False)]] | None = None
    as_json: bool = Field(False, alias="json")
    skill: Natural | Literal["all"] = "all"
    shuffle_instructions: bool = False
    planner: Literal["auto", "none"] = "auto"
    env: OtherEnv = OtherEnv()


class DatasetSettings(Section):
    run: str | None = None
    oracle: str | None = None
    out: str | None = None
    episodes: Count | None = None
    random: bool = False
    checkpoint: Literal["best", "latest"] = "best"
    trust: bool = False
    seed: Natural = 0
