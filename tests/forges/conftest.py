import os
import subprocess
import sys
from contextlib import closing

import pytest
from uv import find_uv_bin

from tests.support.forge import Forge


@pytest.fixture
def forge():
    with closing(Forge()) as server:
        yield server


@pytest.fixture
def runner_env(tmp_path):
    """That of a CI machine, whose `python` has nothing installed."""
    uv = find_uv_bin()
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, tmp_path / "venv"], check=True)
    (tmp_path / "venv/bin/uv").symlink_to(uv)
    dropped = ("PYT", "COV", "CI", "GITHUB_", "GITLAB_", "VIRTUAL_ENV")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    env["SHLVL"] = "2"  # or a bash that is fed by a socket reads ~/.bashrc, which may set PATH
    return env | {"PATH": f"{tmp_path / 'venv/bin'}{os.pathsep}{env['PATH']}"}


@pytest.fixture
def origin(project):
    project.write(
        {
            ".gitignore": "__pycache__\n",
            "shop.py": "def price(count):\n    return count * 3\n\ndef fee():\n    return 5\n",
            "test_shop.py": """
                import os, shop

                def test_price():
                    print("::add-mask::oops")
                    assert shop.price(2) == 6, "@everyone\\n::error::forged\\n/merge"

                def test_fee():
                    assert "GITHUB_TOKEN" not in os.environ
                    assert "AQE_GITLAB_TOKEN" not in os.environ
                    assert shop.fee() == 5
            """,
        }
    )
    project.commit()
    return project
