import textwrap
from itertools import count

import pytest

from kuntur import config
from kuntur.classad import Ad, parse_ad, unparse
from kuntur.config.settings.site import EXTENDED_SUBMIT_COMMANDS
from kuntur.errors import KunturError
from kuntur.submit.context import Context
from kuntur.submit.dry_run import ads
from kuntur.submit.files import Files
from kuntur.submit.submission import Submission
from kuntur.submit.words import job_arguments


class Desk:
    """A user's directory, in which submit files are read as condor_submit reads them, with
    no pool."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {"PATH": "/usr/bin:/bin"}
        self.warnings = []
        self.write("job.sh", "#!/bin/sh\n")

    def write(self, name, text=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = text.encode() if isinstance(text, str) else text
        path.write_bytes(data)
        path.chmod(0o755 if data.startswith(b"#!") else 0o644)

    def configure(self, text):
        (self.folder.parent / "pool.conf").write_text(textwrap.dedent(text))

    def read(self, dry_run=False, **options):
        """The clusters of job.sub."""
        settings = config.load()
        samples = parse_ad(settings[EXTENDED_SUBMIT_COMMANDS])
        context = Context(
            config=settings,
            files=Files(str(self.folder)),
            environment=self.environment,
            user="ana",
            now=1_700_000_000,
            new_cluster=count(1).__next__,
            extended_commands=lambda: {name: unparse(sample) for name, sample in samples.items()},
            dry_run=dry_run,
        )
        try:
            text = context.files.read("job.sub", "submit file")
            return Submission(context, **options).read(text, "job.sub")
        finally:
            self.warnings = context.warnings

    def clusters(self, lines, **options):
        """`lines` follow an executable, so they start at line 2. A `queue` is added if needed."""
        ends = (
            ""
            if "queue" in lines.lower().replace("_queue", "") or options.get("queue")
            else "\nqueue"
        )
        self.write("job.sub", f"executable = job.sh\n{textwrap.dedent(lines)}{ends}\n")
        return self.read(**options)

    def texts(self, lines, **options):
        clusters = self.clusters(lines, **options)
        return [shared | own for new in clusters for shared, own, _ in ads(new, "ana", 0)]

    def jobs(self, lines, **options):
        texts = self.texts(lines, **options)
        return [Ad.from_texts(job) for job in texts]

    def job(self, lines, **options):
        (job,) = self.jobs(lines, **options)
        return job

    def arguments(self, lines, **options):
        return [" ".join(job_arguments(job)) for job in self.jobs(lines, **options)]

    def refusal(self, lines, **options):
        with pytest.raises(KunturError) as caught:
            self.clusters(lines, **options)
        assert caught.value.where
        return str(caught.value)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("KUNTUR_CONFIG", str(tmp_path / "pool.conf"))
    monkeypatch.setenv("KUNTUR_HOME", str(tmp_path / "home"))
    desk = Desk(tmp_path / "desk")
    desk.configure("")
    monkeypatch.chdir(desk.folder)
    return desk
