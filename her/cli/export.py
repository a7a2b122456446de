"""`her export`"""

from pathlib import Path

from her.cli.arguments import Parser
from her.core.errors import HerError


def main(arguments: list[str]) -> None:
    parser = Parser("her export", description="Write a policy as ONNX or as C.")
    parser.add_argument("run", help="a run folder, a checkpoint, or a pretrained policy's name")
    parser.add_argument("--out", required=True, type=Path, help="the .onnx or .c file to write")
    parser.add_argument("--checkpoint", default="best", choices=["best", "latest"])
    parser.add_argument("--member", type=int, help="another member of a population than its best")
    parser.add_argument("--trust", action="store_true", help="allow modules that are not installed")
    given = parser.parse_args(arguments)
    if given.out.suffix not in (".onnx", ".c"):
        raise HerError(f"{given.out} must end in .onnx or .c.")

    from her.nn.privileged import without_privileged
    from her.policy import guarding_imports, load_actor, read_policy
    from her.store.c_export import export_c
    from her.store.onnx import export_onnx

    run = given.run.removeprefix("run=")
    saved = read_policy(run, given.checkpoint)
    with guarding_imports(saved, run, given.trust):
        actor = without_privileged(load_actor(saved, given.member))
    if given.out.suffix == ".c":
        export_c(actor, given.out)
        print(f"Wrote {given.out}. Its first lines say how to call it.")
        return
    inputs = export_onnx(actor, given.out)
    print(f"Wrote {given.out}, with the inputs {', '.join(inputs)} and the output action.")
