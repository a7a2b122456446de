"""The same as `her evaluate`."""

import sys

from her.cli.main import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
