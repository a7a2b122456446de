"""Importing this module registers the environments of lanro-gym.

lanro-gym 0.2.1 was written for an old Gymnasium, and needs only some names of its logger back.
"""

import gymnasium

from her.core.errors import HerError, install_hint

for _name, _value in {"set_level": lambda level: None, "DEBUG": 10, "INFO": 20}.items():
    vars(gymnasium.logger).setdefault(_name, _value)

try:
    import lanro_gym  # noqa: F401
except ModuleNotFoundError as error:
    raise HerError(
        f"{error.name} is not installed. {install_hint('panda')}, and then: "
        "pip install --no-deps lanro-gym==0.2.1"
    ) from error
