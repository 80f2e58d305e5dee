"""Records a copy of the shop project, edits it, and runs it again."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def run(project: Path, title: str, command: str, expected: int) -> None:
    print(f"\n# {title}\n$ {command}", flush=True)
    module, *args = command.replace("aqe why", "pytest_aqe why").split()
    code = subprocess.run([sys.executable, "-m", module, *args], cwd=project).returncode
    if code != expected:
        sys.exit(f"That exited with {code}, not {expected}.")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = shutil.copytree(Path(__file__).with_name("shop"), Path(scratch, "shop"))
        pytest = "pytest --aqe -q --tb=line"
        run(project, "The first run records.", pytest, 0)
        run(project, "Nothing has changed, so nothing runs.", pytest, 0)
        shipping = project / "shop" / "shipping.py"
        shipping.write_text(shipping.read_text().replace("return 0", "return 0.5"))
        run(project, "After an edit to one line:", "aqe why tests/test_shipping.py", 0)
        run(project, "Only the test of that line runs, and it fails.", pytest, 1)


if __name__ == "__main__":
    main()
