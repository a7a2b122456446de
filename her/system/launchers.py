"""Which launcher started this process, and whether the MPI that Python loads belongs to it."""

import logging
import os
import sys
import warnings
from typing import Any, NamedTuple

from her.core.errors import HerError, install_hint

log = logging.getLogger(__name__)

# The variable in which a launcher puts the rank, and the one with the number of ranks, if any.
LAUNCHERS = {
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",  # Open MPI
    "PMI_RANK": "PMI_SIZE",  # MPICH, Intel MPI, srun --mpi=pmi2
    "PMI_ID": "",  # MPICH's mpirun -pmi-port
    "SLURM_PROCID": "SLURM_STEP_NUM_TASKS",
    "PMIX_RANK": "",
}


class Launch(NamedTuple):
    rank: int = 0
    size: int | None = 1  # None where only MPI can tell
    variable: str = ""  # the key of LAUNCHERS that gave the rank


def launched() -> Launch:
    """What the environment variables say. HER_MPI=0 makes every process a run of its own."""
    if os.environ.get("HER_MPI") == "0":
        return Launch()
    for rank, size in LAUNCHERS.items():
        if (size or rank) in os.environ:
            return Launch(
                int(os.environ.get(rank, 0)), int(os.environ[size]) if size else None, rank
            )
    return Launch()


def start_mpi() -> Any:
    """mpi4py's `MPI` module, ready for use. None if this process is on its own."""
    launch = launched()
    if launch.size == 1:
        return None
    try:
        mpi = _load_mpi()
    except (ImportError, RuntimeError) as error:
        if _tasks_are_independent(launch):
            return _train_alone(launch)
        raise HerError(
            "An MPI launcher started this run, but no MPI library could be loaded. Load your "
            f"cluster's MPI module, or install one. {install_hint('mpi')}"
        ) from error
    if not mpi.Is_initialized():
        # Under a PMIx launcher, such as Open MPI's, an MPICH built without it aborts as it starts.
        build = mpi.Get_library_version().lower()
        if "PMIX_RANK" in os.environ and build.startswith("mpich") and "pmix" not in build:
            raise _foreign_launcher(mpi)
        with warnings.catch_warnings(action="ignore"):  # a foreign launcher is refused below
            mpi.Init_thread(mpi.THREAD_FUNNELED)
    if mpi.COMM_WORLD.size > 1:
        return mpi
    if _tasks_are_independent(launch):
        return _train_alone(launch)
    if launch.size or launch.rank or int(os.environ.get("MPI_LOCALNRANKS", 1)) > 1:
        raise _foreign_launcher(mpi)
    return None


def _load_mpi() -> Any:
    import mpi4py

    mpi4py.rc.initialize, mpi4py.rc.finalize = False, True
    from mpi4py import MPI

    return MPI


def _tasks_are_independent(launch: Launch) -> bool:
    """Whether `srun` started them with no means of finding each other."""
    return launch.variable == "SLURM_PROCID" and "PMIX_RANK" not in os.environ


def _train_alone(launch: Launch) -> None:
    log.warning(
        "srun started %d tasks without MPI, so each is a run of its own, and needs its own seed "
        "and run_dir. For one run on all of them, give srun --mpi=pmi2 (Open MPI: --mpi=pmix).",
        launch.size,
    )


def _foreign_launcher(mpi: Any) -> HerError:
    return HerError(
        "The launcher's ranks cannot see each other: it belongs to another MPI than the one that "
        f"Python loads ({mpi.get_vendor()[0]}). Start the run with the launcher of Python's MPI, "
        f"such as {os.path.join(sys.prefix, 'bin', 'mpirun')}, or set MPI4PY_LIBMPI to the path "
        "of the launcher's libmpi. For independent runs, set HER_MPI=0."
    )
