"""The type, range and default of every setting but those that a component declares itself.

A new setting also gets a line in docs/configuration.md, and one in `her/store/migrate.py`.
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

PathLength = Annotated[Count, Field(le=10**6)]


class EnvSettings(Section):
    preset: str | None = None
    id: str | None = None
    kwargs: dict[str, Any] = {}
    test_kwargs: dict[str, Any] = {}
    wrappers: list[Choice] = []
    num_envs: Annotated[Count, Field(le=4096)] | Auto = "auto"
    workers: Annotated[Natural, Field(le=256)] | Auto = "auto"
    vector: bool = False
    compute_reward: str | None = None
    shortcut: bool = True
    max_path_length: PathLength | None = None
    train_path_length: PathLength | None = None
    action_repeat: PathLength = 1
    action_scale: Annotated[float, Field(gt=0, le=1)] = 1.0
    observation_keys: list[str] | None = None
    image_keys: list[str] | Auto = "auto"
    goal_key: str = "desired_goal"
    achieved_key: str = "achieved_goal"
    success_key: str | None = None
    render: bool = False
    render_kwargs: dict[str, Any] = {}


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


STEPS_PER_CYCLE, N_BATCHES, BATCH_SIZE = 100, 50, 256
"""What `auto` starts from. The steps and the batch are dealt out to the ranks."""

BUDGET = {"general": 100_000, "fast": "${budget.general}", "paper": 2_000_000}
"""The default of `steps` under each recipe. Presets change it, and runs do not store it."""


class Settings(Section):
    seed: Annotated[Natural, Field(lt=2**63)] = 0
    recipe: str = "fast"
    fit_defaults: bool = True
    fitted: list[str] = []
    steps: Count
    stop_at_success: Share | None = None
    run_dir: str | None = None
    resume: str | None = None
    drop_lost_replay: bool = False
    init_from: str | None = None
    trust: bool = False
    checkpoint_every: Natural = 0
    logger: Choice | None = None
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?|mps|auto)$")] = "cpu"
    kernels: Literal["auto", "native", "torch"] = "auto"
    threads: Count = 1
    env: EnvSettings = EnvSettings()
    agent: Named = Named(name="ddpg")
    task: Named = Named(name="goal")

    # A cycle collects, then updates. An epoch is n_cycles of them and a test.
    cycle_steps: Count | Auto | None = "auto"
    n_batches: Count | Auto = "auto"
    n_cycles: Count = 25
    overlap: bool | Auto = "auto"
    max_steps_per_update: Positive | None = 4
    discard_incomplete: bool = False

    n_test_rollouts: Count = 20
    n_confirm_rollouts: Natural = 100
    target_success: Share | None = None
    video_every: Natural = 0

    noise_eps: NonNegative = 0.2
    random_eps: Share = 0.2
    random_hold: Annotated[float, Field(ge=1)] = 3
    warmup_steps: Natural = 1000
    curriculum: Choice = Choice(name="auto")
    planner: Literal["auto", "graph", "none"] = "auto"
    waypoint_distance: Positive | Auto = "auto"

    buffer_size: Count | Auto = "auto"
    batch_size: Annotated[Count, Field(le=2**20)] | Auto = "auto"
    sample_rows: Annotated[Count, Field(le=2**16)] = 1024
    replay_strategy: Choice = Choice(name="future")
    replay_k: NonNegative = 4
    real_goal_share: Share = 0.1
    goal_noise: NonNegative = 0.0
    ignored_goal_entries: list[Natural] = []
    priority_share: Share = 0.8
    skip_coasting: bool = False
    n_step: Annotated[Count, Field(le=100)] = 1

    gamma: Annotated[float, Field(gt=0, lt=1)] | Auto = "auto"
    lookahead: Positive = 0.4
    polyak: Annotated[float, Field(ge=0, lt=1)] = 0.95
    policy_average: Share = 0.05
    lr_halves_at: Count | None = None

    encoder: Choice | None = None
    input_entries: Annotated[list[Natural], Field(min_length=1)] | None = None
    relative_goals: bool = True
    sees_achieved_goal: bool | Auto = "auto"
    min_std: Positive | Auto = "auto"
    norm_clip: Positive = 5.0
    raw_clip: Positive | None = None

    image_encoder: Choice = Choice(name="conv")
    image_shift: Annotated[Natural, Field(le=64)] | Auto = "auto"
    frame_stack: Annotated[Count, Field(le=16)] = 3

    # Knowledge of a task, which presets declare and only recipe=fast uses. `auto` finds it.
    symmetry: list[SymmetrySettings] | Auto = "auto"
    translations: list[TranslationSettings] = []
    guide: GuideSettings | Auto | None = "auto"
    crashes: list[CrashSettings] = []

    dataset: str | None = None
    demos: str | None = None
    check_dataset: bool = True
    demo_share: Annotated[float, Field(gt=0, lt=1)] = 0.125
    demo_weight: NonNegative = 1.0
    bc_alpha: Positive = 2.5

    _typed: list[str] = PrivateAttr([])
    _chosen: list[str] = PrivateAttr([])

    @property
    def typed(self) -> list[str]:
        """The keys that the user set, as arguments or in files of their own."""
        return self._typed

    @property
    def chosen(self) -> list[str]:
        """Those, and the keys to which a preset, a recipe, the agent or the task gave a value."""
        return self._chosen


# Settings that change where and for how long a run goes on, and not what it learns.
RESUME_MAY_CHANGE = (
    *("steps", "stop_at_success", "target_success", "n_test_rollouts", "n_confirm_rollouts"),
    *("video_every", "checkpoint_every", "logger", "trust", "drop_lost_replay", "check_dataset"),
    *("device", "kernels", "threads", "env.workers", "env.shortcut", "env.render"),
    *("agent.workers", "agent.address"),
)


class OtherEnv(Section):
    id: str | None = None
    max_path_length: PathLength | None = None
    kwargs: dict[str, Any] = {}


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
