"""A loaded policy keeps its bound on the change of actions across a reset."""

import numpy as np
import pytest
from helpers import QUICK, her, refusal, train
from robots import diary

from her import HerError, load_policy

SEEN = dict.fromkeys(("observation", "achieved_goal", "desired_goal"), np.zeros(2))


@pytest.mark.parametrize(("real", "after_reset"), [("true", 0.75), ("false", 0.25)])
def test_a_reset_leaves_the_robot_moving_as_it_did_in_training(real, after_reset):
    train("run", "env=point", *QUICK, "steps=40", "env.max_action_change=0.25", f"env.real={real}")
    policy = load_policy("run")
    policy.module.net.layers[-1].bias.data.fill_(100)

    def act():
        return pytest.approx(policy(SEEN)[0], abs=1e-4)

    assert [act(), act()] == [0.25, 0.5]
    policy.reset()
    assert act() == after_reset
    for last, first in ((-0.5, -0.25), (0, 0.25), (-9, -1)):
        policy.reset(last_action=[last, 0])
        assert act() == first
    policy.reset(last_action=[-0.5, 0])
    batch = {key: np.stack([x] * 3) for key, x in SEEN.items()}
    assert policy(batch)[:, 0] == pytest.approx([-0.25] * 3, abs=1e-4)
    for wrong in ([0, np.nan], [0, 0, 0]):
        with pytest.raises(HerError, match="last_action"):
            policy.reset(last_action=wrong)


def test_what_the_source_of_a_fine_tuning_rules_out_is_refused_before_the_robot_opens():
    train("source", "env=point", *QUICK, "steps=40")
    robot = "train", "env.id=robots:Robot-v0", "env.real=true"
    assert "has history=1" in refusal(her(*robot, "init_from=source", "history=2"))
    assert "remembers earlier steps" in refusal(her(*robot, "model=true", "history=2"))
    assert not diary()
