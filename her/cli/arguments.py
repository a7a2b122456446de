"""For the commands that take plain options instead of Hydra's overrides."""

import argparse
from typing import NoReturn

from her.core.errors import HerError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HerError(f"{message}. See `{self.prog} --help`.")
