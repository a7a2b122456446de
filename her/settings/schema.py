"""The type and range of every setting. Their values are in `conf/`, and their meaning in docs."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from her.core import State


def _count(value: Any) -> Any:
    """People write 1e6 for a count, which some YAML readers take for text."""
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    try:
        return float(value) if isinstance(value, str) and not value.isdigit() else value
    except ValueError:
        return value


Natural = Annotated[int, BeforeValidator(_count), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_count), Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Auto = Literal["auto"]
Widths = list[Annotated[Count, Field(le=16384)]]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class EnvSettings(Section):
    preset: str | None
    id: str | None
    kwargs: dict[str, Any]
    num_envs: Annotated[Count, Field(le=4096)] | Auto
    workers: Annotated[Natural, Field(le=256)] | Auto
    max_path_length: Annotated[Count, Field(le=10**6)] | None
    observation_keys: list[str] | None
    goal_key: str
    achieved_key: str
    success_key: str | None
    render: bool
    render_kwargs: dict[str, Any]


class DqnSettings(Section):
    name: Literal["dqn"]
    critic_hidden: Widths
    layer_norm: bool
    lr: Positive
    targets_every: Count


class ActorCriticSettings(Section):
    actor_hidden: Widths
    critic_hidden: Widths
    critic: Literal["auto", "mlp", "metric"]
    layer_norm: bool
    lr: Positive
    actor_every: Count
    targets_every: Count


class DdpgSettings(ActorCriticSettings):
    name: Literal["ddpg", "auto"]
    action_penalty: NonNegative


class Td3Settings(ActorCriticSettings):
    name: Literal["td3"]
    action_penalty: NonNegative
    target_noise: NonNegative
    target_noise_clip: NonNegative


class SacSettings(ActorCriticSettings):
    name: Literal["sac"]
    entropy_weight: Positive
    learn_entropy: bool


class ReinforceSettings(Section):
    name: Literal["reinforce"]
    hidden: Widths
    lr: Positive
    baseline: bool
    batch_steps: Count


class EsSettings(Section):
    name: Literal["es"]
    width: Annotated[Count, Field(le=1024)]
    depth: Annotated[Natural, Field(le=8)]
    population: Annotated[Count, Field(le=100)]
    pairs: Annotated[Count, Field(le=100_000)]
    pairs_per_job: Count
    evaluations: Count
    sigma: Positive
    lr: Positive
    reward_shift: float
    rollout_length: Count | None
    diversity: Share | Literal["thompson"]
    embedding_states: Count
    length_scale: Positive
    workers: Annotated[Natural, Field(le=4096)]
    address: str | None


class CoastingSettings(Section):
    effector: list[Natural]
    target: list[Natural]
    radius: NonNegative
    still: NonNegative


class GoalSettings(Section):
    name: Literal["goal"]
    sparse_at: float | None
    dense_scale: Positive | None
    coasting: CoastingSettings | None


class DistanceFields(Section):
    entries: list[Natural]
    point: list[float]
    threshold: NonNegative
    time_limit: Count | None


class DistanceSettings(DistanceFields):
    name: Literal["distance"]


class CustomFields(Section):
    target: str | None
    kwargs: dict[str, Any]


class CustomSettings(CustomFields):
    name: Literal["custom"]


class NetworkFields(Section):
    inputs: list[Natural]
    hidden: Widths
    lr: Positive


class DiaynSettings(NetworkFields):
    name: Literal["diayn"]
    skills: Annotated[Count, Field(ge=2, le=1024)]


class RndSettings(NetworkFields, DistanceFields, CustomFields):
    name: Literal["rnd"]
    add_to: Literal["goal", "distance", "custom"] | None
    weight: Positive


class LanguageSettings(Section):
    name: Literal["language"]
    hindsight: Literal["none", "heir", "hipss"]
    encoder: Literal["gru", "bag"]
    width: Annotated[Count, Field(le=4096)]
    replay_k: NonNegative
    gate: Share
    instruction_key: str
    hindsight_key: str
    vocabulary: Annotated[list[str], Field(min_length=1)] | None
    max_words: Annotated[Count, Field(le=256)]


AgentSettings = (
    DdpgSettings | Td3Settings | SacSettings | DqnSettings | ReinforceSettings | EsSettings
)
TaskSettings = (
    GoalSettings
    | DistanceSettings
    | DiaynSettings
    | RndSettings
    | LanguageSettings
    | CustomSettings
)


class MirrorSettings(Section):
    reflect: dict[Natural, float] = {}
    negate: list[Natural] = []
    swap: list[tuple[Natural, Natural]] = []


class SymmetrySettings(Section):
    observation: MirrorSettings
    goal: MirrorSettings = MirrorSettings()
    action: MirrorSettings


class TranslationSettings(Section):
    observation: Annotated[list[Natural], Field(min_length=1)]
    goal: list[Natural] = []
    most: Positive


class GuideSettings(Section):
    effector: list[Natural]
    target: list[Natural]
    action: list[Natural]
    reach: Positive
    radius: NonNegative
    share: Share


class Settings(Section):
    seed: Annotated[Natural, Field(lt=2**63)]
    recipe: str
    steps: Count
    stop_at_success: Share | None
    run_dir: str | None
    resume: str | None
    init_from: str | None
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?|mps|auto)$")]
    threads: Count
    env: EnvSettings
    agent: AgentSettings = Field(discriminator="name")
    task: TaskSettings = Field(discriminator="name")

    cycle_steps: Count | Auto | None
    n_batches: Count
    n_cycles: Count
    overlap: bool
    max_steps_per_update: Positive | None
    discard_incomplete: bool

    n_test_rollouts: Count
    n_confirm_rollouts: Natural
    target_success: Share | None
    video_every: Natural

    noise_eps: NonNegative
    random_eps: Share
    random_hold: Annotated[float, Field(ge=1)]
    warmup_steps: Natural

    buffer_size: Count
    batch_size: Annotated[Count, Field(le=2**20)]
    replay_strategy: Literal["future", "final", "episode", "random", "none"]
    replay_k: NonNegative
    real_goal_share: Share
    goal_noise: NonNegative
    priority_share: Share
    n_step: Annotated[Count, Field(le=100)]

    gamma: Annotated[float, Field(gt=0, lt=1)] | Auto
    lookahead: Positive
    polyak: Annotated[float, Field(ge=0, lt=1)]

    relative_goals: bool
    min_std: Positive | Auto
    norm_clip: Positive
    raw_clip: Positive | None

    symmetry: list[SymmetrySettings]
    translations: list[TranslationSettings]
    guide: GuideSettings | None

    dataset: str | None
    demos: str | None
    demo_share: Annotated[float, Field(gt=0, lt=1)]
    demo_weight: NonNegative
    bc_alpha: Positive

    @model_validator(mode="before")
    @classmethod
    def _drop_what_does_not_apply(cls, values: State) -> State:
        """A preset or recipe may tune one agent or task while the user chooses another."""
        values = {key: value for key, value in values.items() if key != "budget"}
        for group, union in (("agent", AgentSettings), ("task", TaskSettings)):
            models, section = get_args(union), values[group]
            known = {key for model in models for key in model.model_fields}
            for model in models:
                if section.get("name") in get_args(model.model_fields["name"].annotation):
                    foreign = known - model.model_fields.keys()
                    values[group] = {k: v for k, v in section.items() if k not in foreign}
        return values


class OtherEnv(Section):
    id: str | None
    max_path_length: Annotated[Count, Field(le=10**6)] | None
    kwargs: dict[str, Any]


class EvaluateSettings(Section):
    run: str | None
    pretrained: str | None
    checkpoint: Literal["best", "latest"]
    member: Natural | None
    episodes: Annotated[Count, Field(le=10**6)]
    seed: Natural
    render: bool
    video: str | None
    video_episodes: Count
    as_json: bool = Field(alias="json")
    skill: Natural | Literal["all"]
    shuffle_instructions: bool
    env: OtherEnv


class DatasetSettings(Section):
    run: str | None
    out: str | None
    episodes: Count | None
    random: bool
    checkpoint: Literal["best", "latest"]
    seed: Natural
