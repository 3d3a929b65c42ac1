"""Applies the site's transforms and submit requirements to new and edited jobs."""

from collections.abc import Iterator

from kuntur.admission import blocks, soundness
from kuntur.admission.draft import Draft, Job
from kuntur.admission.requirements import requirements
from kuntur.admission.transforms import transforms
from kuntur.classad import Ad, parse_ad
from kuntur.classad.functions.jobs import USER_MAPS
from kuntur.config import Config
from kuntur.config.settings import site
from kuntur.config.settings.queue import SCHEDD_NAME
from kuntur.config.usermaps import user_maps
from kuntur.errors import KunturError
from kuntur.model.api import Attributes, Block
from kuntur.model.limits import MAX_DESCRIBED_JOBS, check_submission, is_late


class Admitted:
    """The result of `Rules.admit`: the transformed jobs, and warnings for the submitter."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []  # As the transforms leave them.
        self.warnings: dict[str, str] = {}  # For the submitter, by the requirement's name.


def check(config: Config) -> None:
    """Raise if `Rules` would refuse the configuration. Unlike it, this installs no user maps."""
    for read in (transforms, requirements, user_maps):
        read(config)


class Rules:
    """The transforms, requirements and forbidden commands of one configuration."""

    def __init__(self, config: Config) -> None:
        self.extended_commands = parse_ad(config[site.EXTENDED_SUBMIT_COMMANDS]).texts()
        self._forbidden = _forbidden(self.extended_commands)
        self._transforms = transforms(config)
        self._requirements = requirements(config)
        self.has_requirements = bool(self._requirements)
        self._pool = Ad({"Name": config[SCHEDD_NAME]})
        self._max_jobs = config[site.MAX_JOBS_PER_SUBMISSION]
        fixed = ["JobStatus", "JobUniverse"]  # With another universe, a job could skip its wrapper.
        fixed += *config[site.IMMUTABLE_JOB_ATTRS], *config[site.PROTECTED_JOB_ATTRS]
        self._immutable = soundness.IDENTITY | {name.lower() for name in fixed}
        maps = user_maps(config)
        USER_MAPS.clear()  # Last, so that a faulty configuration leaves them as they were.
        USER_MAPS.update(maps)

    def admit(self, submitted: list[Block], given: Attributes, result: Admitted) -> Iterator[None]:
        """Check and transform a new cluster's jobs, and put them in `result`.

        It yields often, since a rule may have to run for each of a million jobs. `given` has the
        attributes that the pool sets on these jobs.
        """
        most = max(self._max_jobs, MAX_DESCRIBED_JOBS) if is_late(submitted) else self._max_jobs
        check_submission(sum(block["count"] for block in submitted), most)
        warnings = result.warnings
        kept = {*soundness.IDENTITY, *map(str.lower, given)}

        def rule(job: Draft) -> None:
            for key in self._forbidden:
                if job.lookup(key) is not None:
                    raise self._refusal(key)
            for transform in self._transforms:
                transform.apply(job)
            for requirement in self._requirements:
                if not requirement.is_met(job, self._pool):
                    warnings.setdefault(
                        requirement.name, requirement.refuse_or_warn(job, self._pool)
                    )

        first = 0
        for block in submitted:
            soundness.check_block(block, first, given)
            block = yield from blocks.apply(rule, blocks.without(block, kept), first, given)
            result.blocks.append(blocks.without(block, kept))
            first += block["count"]

    def check_edit(self, job: Job, values: Attributes) -> None:
        """Refuse an edit that changes an immutable attribute or breaks a requirement."""
        edited = Draft(job)
        for name, text in values.items():
            soundness.check_attribute(name, [text])
            if name.lower() in self._immutable or name.lower().startswith(soundness.PRIVATE_PREFIX):
                raise KunturError(
                    f'Update of immutable attribute "{name}" is not allowed.',
                    "no attribute was set; leave this one out",
                )
            if name.lower() in self._forbidden:
                raise self._refusal(name.lower())
            edited.set(name, text)
        for name in values:
            soundness.check_time_limit(name, edited)
        for requirement in self._requirements:
            # A job from before a requirement may still be edited in ways that it does not read.
            edited.changes_read = 0
            if not requirement.is_met(edited, self._pool) and edited.changes_read:
                requirement.refuse_or_warn(edited, self._pool)

    def _refusal(self, key: str) -> KunturError:
        return KunturError(f"this pool forbids {self._forbidden[key]}", "leave it out")


def _forbidden(commands: Attributes) -> dict[str, str]:
    """Return the site's own commands that it forbids, by the lower-case name of their attribute.

    Built-in commands such as rank are left to condor_submit, since every job may have that
    attribute.
    """
    names = [name for name, sample in commands.items() if sample.lower() == "error"]
    if not names:
        return {}
    from kuntur.submit.table import BY_SPELLING

    return {name.lower(): name for name in names if name.lower() not in BY_SPELLING}
