"""The same as `her train`."""

import sys

from her.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
