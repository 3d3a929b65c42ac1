import textwrap

import pytest

from kuntur import config


@pytest.fixture
def load(tmp_path):
    """Read a main file, with other files beside it and variables in the environment."""

    def load(text, files=None, **environment):
        for name, content in {"main.conf": text, **(files or {})}.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            is_text = isinstance(content, str)
            path.write_bytes(textwrap.dedent(content).encode() if is_text else content)
        return config.load({"KUNTUR_CONFIG": str(tmp_path / "main.conf"), **environment})

    return load
