"""The settings that a run of format 1 may lack, at the values that keep it as it was trained.

These are not today's defaults, and never change: a new default must not alter a resumed run.
"""

from her.core.data import State

SETTINGS: State = {
    "trust": False,
    "check_dataset": False,
    "drop_lost_replay": False,
    "checkpoint_every": 0,
    "logger": None,
    "kernels": "auto",
    "curriculum": "none",
    "planner": "none",
    "waypoint_distance": "auto",
    "input_entries": None,
    "encoder": None,
    "sample_rows": 4096,
    "goal_noise": 0.0,
    "translations": [],
    "crashes": [],
    "fit_defaults": False,
    "fitted": [],
    "ignored_goal_entries": [],
    "skip_coasting": False,
    "policy_average": 0.0,
    "lr_halves_at": None,
    "sees_achieved_goal": True,
    "image_shift": 0,
    "frame_stack": 1,
    "env": {
        "image_keys": [],
        "vector": False,
        "compute_reward": None,
        "test_kwargs": {},
        "wrappers": [],
        "shortcut": True,
        "train_path_length": None,
        "action_repeat": 1,
        "action_scale": 1.0,
    },
}

# These stand apart, since they must not be merged with the settings of another choice.
IMAGE_ENCODER: State = {"name": "conv", "features": 50}
FUTURE_STRATEGY: State = {"name": "future", "window": None}

_ONE_CRITIC = {"critics": 1, "activation": "relu", "actor_lr": None}
AGENT_SETTINGS: dict[str, State] = {
    "auto": _ONE_CRITIC,
    "ddpg": _ONE_CRITIC,
    "td3": _ONE_CRITIC | {"critics": 2},
    "sac": _ONE_CRITIC | {"critics": 2},
    "dqn": {"activation": "relu"},
    "es": {"embedding": "actions"},
}
TASK_SETTINGS: dict[str, State] = {
    "goal": {"sparse_at": None, "dense_scale": None, "coasting": None},
    "rnd": {"frequency": None},
}
