"""All that a plug-in imports. docs/extending.md describes each name."""

from numpy.random import Generator
from torch import Tensor

from her.agents.actor_critic import ActorCritic
from her.agents.base import Agent, AgentContext, Losses, Noise, Trained, Transitions
from her.agents.ddpg import DDPG
from her.agents.dqn import DQN
from her.agents.sac import SAC
from her.agents.td3 import TD3
from her.agents.tqc import TQC
from her.app.problem import AlgorithmMaker
from her.core.components import Section as Settings
from her.core.data import Array, Batch, Episode, Observation, Step
from her.core.needs import Need
from her.envs.disturbances import Latency, ObservationNoise
from her.envs.goal_from_info import GoalFromInfo
from her.envs.pixels import Pixels
from her.envs.pool import Pool, PoolContext, PoolMaker
from her.goals.curriculum import Curriculum, CurriculumContext
from her.nn.critics import Critic, CriticContext
from her.nn.encoders import EncoderContext, GoalEncoder
from her.nn.images import ImageContext, ImageEncoder
from her.nn.mlp import MLP
from her.nn.networks import Network, NetworkContext
from her.nn.optim import Target
from her.replay.strategies import GoalStrategy, SampledSteps
from her.tasks.base import Task, TaskContext
from her.tasks.goal import GoalTask
from her.training.algorithm import Algorithm
from her.training.logger import Logger, LoggerContext

__all__ = [
    "DDPG",
    "DQN",
    "MLP",
    "SAC",
    "TD3",
    "TQC",
    "ActorCritic",
    "Agent",
    "AgentContext",
    "Algorithm",
    "AlgorithmMaker",
    "Array",
    "Batch",
    "Critic",
    "CriticContext",
    "Curriculum",
    "CurriculumContext",
    "EncoderContext",
    "Episode",
    "Generator",
    "GoalEncoder",
    "GoalFromInfo",
    "GoalStrategy",
    "GoalTask",
    "ImageContext",
    "ImageEncoder",
    "Latency",
    "Logger",
    "LoggerContext",
    "Losses",
    "Need",
    "Network",
    "NetworkContext",
    "Noise",
    "Observation",
    "ObservationNoise",
    "Pixels",
    "Pool",
    "PoolContext",
    "PoolMaker",
    "SampledSteps",
    "Settings",
    "Step",
    "Target",
    "Task",
    "TaskContext",
    "Tensor",
    "Trained",
    "Transitions",
]
