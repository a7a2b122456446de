"""What a run may have or lack, and the marks with which a setting says how it depends on that."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

MAX_ENTRIES = 256  # of an observation and a goal together, for searches and for the model


class Need(Enum):
    """Each has the words for its absence, and a fix. `her/probe/situation.py` finds what holds.

    If a run lacks several, the message names the first.
    """

    # The environment provides these.
    GOALS = (
        "the observation has no keys '{goal_key}' and '{achieved_key}' of one shape",
        "It needs an environment with goals.",
    )
    POINT_GOALS = "the goals are images or sentences, and not points", "Leave it out."
    PLACES = "the observation shows only the way to its goal", "Leave it out."
    OBJECT = "no object is seen to lie still until it is touched", "Leave it out."
    FEW_ENTRIES = (
        f"the observation and the goal have more than {MAX_ENTRIES} entries",
        "Leave it out.",
    )
    REWARD_WITHOUT_INFO = "compute_reward reads info", "Leave it out."
    CONTINUOUS = "the actions are discrete", "Leave it out, and use agent=dqn."
    DISCRETE = "the actions are continuous", "Use agent=ddpg, td3 or sac."
    IMAGES = "no entry is read as an image", "Leave it out."
    NO_IMAGES = "the observation has images", "Leave it out."
    SINGLE_ENVIRONMENTS = "a VectorEnv steps and seeds its members itself", "Give single ones."

    # An agent provides these.
    REPLAY = "agent={agent} has no replay buffer", "Leave it out, or use agent=sac."
    CRITIC = "agent={agent} has no critic", "Leave it out, or use agent=td3."
    DISCOUNT = "agent={agent} does not discount", "Leave it out."
    GRADIENTS = "agent={agent} takes no gradients", "Leave it out."
    CLONING = "agent={agent} weighs recorded actions in its own way", "Leave it out."
    MADE_FOR_DATASETS = "agent={agent} is not made for datasets", "Use agent=gciql."

    # A task provides these.
    GOAL_REWARD = "task={task} does not learn from compute_reward", "Use task=goal."
    GOAL_REWARD_ALONE = "task={task} rewards more than reaching goals", "Use task=goal."
    UNCHANGED_REWARD = "task={task} changes the reward", "Use task=goal."
    SYMMETRIC_REWARD = "the rewards of task={task} need not be symmetric", "Use task=goal."
    ANY_GOAL = "task={task} cannot score other goals than an episode's own", "Use task=goal."
    RELABELS = "task={task} does not relabel", "Use task=goal."
    USES_STRATEGY = "task={task} relabels in its own way", "Leave it out."
    SENTENCES = "task={task} reads no sentences", "Use task=language."
    DISTANCE_VALUES = "the values of task={task} are not minus a distance", "Leave it out."
    NONPOSITIVE_VALUES = "this task's rewards can be positive", "Use agent.critic=mlp."

    # A goal strategy, a curriculum and a network provide one each.
    NEW_GOALS = "replay_strategy is {replay_strategy}", "Use replay_strategy=future."
    OWN_GOALS = "curriculum is {curriculum}", "Use curriculum=omega."
    PLAIN_MLP = "network={network} is no plain MLP", "Use network=mlp."

    # These follow from the run's other settings.
    SEES_ACHIEVED = "the policy does not see the achieved goal", "Add sees_achieved_goal=true."
    RELATIVE_GOALS = "relative_goals is false", "Set relative_goals=true."
    NO_ENCODER = "the goals or the images go through an encoder", "Leave it out."
    NO_HISTORY = "a history needs every step", "Leave it out."
    ONE_OBJECT = "the policy places several objects in turn", "Leave it out, or give objects=none."
    NO_MEMORY = "the policy remembers earlier steps or actions", "Leave it out."
    SIMULATED = "the environment is one real robot", "Leave it out."
    ONLINE = "offline training collects nothing", "Leave it out."
    NO_RECORDINGS = "the run learns from recorded actions", "Leave it out."
    REPLAY_K = "replay_k is 0", "Raise replay_k."
    ONE_RANK = "mpirun has started several ranks", "Run it without mpirun."


HINDSIGHT = Need.REPLAY, Need.NEW_GOALS, Need.REPLAY_K, Need.RELABELS
"""A run relabels goals if it has all of these."""


class Uses:
    """Marks a setting that has no effect without all of `needs`. A user who gives it is told."""

    def __init__(self, *needs: Need) -> None:
        self.needs = needs


class Requires:
    """Marks a setting that is refused without all of `needs`, unless it has a value in `off`."""

    def __init__(self, *needs: Need, off: tuple[Any, ...] = (None, [], "auto")) -> None:
        self.needs, self.off = needs, off


@dataclass(frozen=True)
class Unused:
    """Marks a setting that has no effect `when` the run's settings are so."""

    when: Callable[[Any], object]
    because: str


@dataclass(frozen=True)
class Earlier:
    """Marks a new setting with the value that keeps runs that were stored without it unchanged."""

    value: Any


class Operational:
    """Marks a setting that changes where or how long a run goes on, and not what it learns.

    A resumed run may change it, and plots do not tell runs apart by it.
    """


class Knowledge:
    """Marks a setting that declares knowledge of the task. A run names those that it uses."""
