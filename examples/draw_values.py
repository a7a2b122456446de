"""Train a preset, and look into the run:  python examples/draw_values.py

values.png shows the critic's value of every goal from one start, and where the buffer has been.
"""

import matplotlib.pyplot as plt
import numpy as np

import her

START, SIZE = np.array([-0.4, 0.3]), 61

run = her.load_run(her.train("point", steps=6000).run_dir)

axis = np.linspace(-1, 1, SIZE)
goals = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
here = np.tile(START, (len(goals), 1))
observations = {"observation": here, "achieved_goal": here, "desired_goal": goals}
values = run.q(observations, run.policy(observations))
episodes = run.episodes()

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="compressed")
figure.colorbar(left.pcolormesh(axis, axis, values.reshape(SIZE, SIZE)), label="value")
left.plot(*START, "r*", markersize=12)
left.set(title="Goals, valued from the star", aspect="equal")
for episode in episodes:
    right.plot(*episode.ag.T, color="C2" if episode.success[-1] else "C7", linewidth=0.5)
right.set(title="The buffer's episodes; green succeeded", aspect="equal")
figure.savefig("values.png", dpi=90, bbox_inches="tight")

print(f"The best goal is {np.linalg.norm(goals[values.argmax()] - START):.2f} from the start.")
print(f"The buffer holds {len(episodes)} episodes.")
