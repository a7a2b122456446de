"""A loaded policy keeps its bound on the change of actions across a reset."""

import numpy as np
import pytest
from helpers import QUICK, train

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
    for wrong in ([0, np.nan], [0, 0, 0]):
        with pytest.raises(HerError, match="last_action"):
            policy.reset(last_action=wrong)
