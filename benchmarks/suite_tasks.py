"""The tasks of suite.py, each with its budget and the best published figure that we know."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    family: str
    name: str
    id: str
    budget: int
    seeds: int = 3
    kwargs: str = ""  # an argument that makes the environment this task
    is_quick: bool = False
    published: str = ""
    published_steps: int = 0  # to 90%

    @property
    def settings(self) -> list[str]:
        return [f"env.id={self.id}", *([f"env.kwargs.{self.kwargs}"] if self.kwargs else [])]


def zoo(steps: int) -> dict:
    return {"published": f"{steps:,}: TQC+HER in RL Zoo", "published_steps": steps}


def metaworld(name: str, budget: int, steps: int) -> Task:
    published = f"{steps:,}: TD-MPC2, on v2, from the dense reward"
    suite, kwargs = "metaworld:Meta-World/MT1", f"env_name={name}"
    return Task("Meta-World", name, suite, budget, 3, kwargs, False, published, steps)


def pucks(count: int, budget: int) -> Task:
    name, kwargs = f"Pucks{count}", f"pucks={count}"
    return Task("several objects", name, "her/Pucks-v0", budget, 5, kwargs, is_quick=count == 2)


TASKS = [
    Task("Fetch", "FetchReach", "FetchReach-v4", 10_000, 5, is_quick=True),
    Task("Fetch", "FetchPush", "FetchPush-v4", 30_000, 5, is_quick=True, **zoo(250_000)),
    Task("Fetch", "FetchPickAndPlace", "FetchPickAndPlace-v4", 50_000, 5, **zoo(350_000)),
    Task("Panda", "PandaPush", "panda_gym:PandaPush-v3", 40_000, **zoo(250_000)),
    Task("joint control", "PandaPushJoints", "panda_gym:PandaPushJoints-v3", 60_000),
    pucks(2, 20_000),
    pucks(3, 30_000),
    pucks(4, 40_000),
    Task(
        "several objects",
        "PandaStack",
        "panda_gym:PandaStack-v3",
        100_000,
        published="4% after 3,000,000: TQC+HER in RL Zoo",
    ),
    Task("several objects", "StrictStack", "changed:StrictStack-v0", 250_000, 2),
    metaworld("reach-v3", 40_000, 200_000),
    metaworld("push-v3", 80_000, 200_000),
    metaworld("pick-place-v3", 150_000, 600_000),
    Task("mazes", "PointMaze_Medium", "PointMaze_Medium-v3", 30_000, is_quick=True),
    Task("mazes", "PointMaze_Large", "PointMaze_Large-v3", 50_000),
    Task("hand", "HandReach", "HandReach-v3", 60_000),
]
