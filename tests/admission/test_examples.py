import re
from pathlib import Path

import pytest

from kuntur.errors import KunturError


def test_the_manual_s_examples_work_together(site):
    page = (Path(__file__).parents[2] / "docs/admin/site-rules.md").read_text()
    pool = site("".join(re.findall(r"(?s)```\n(.*?)```", page)))
    [job] = pool.admit(RequestCpus="1")
    assert (job["Label"], job["AllowedExecuteDuration"]) == ('"alice/none"', "4 * 3600")
    with pytest.raises(KunturError, match="no machine here has 32 cores"):
        pool.admit(RequestCpus="32")
