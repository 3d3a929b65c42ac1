"""One configuration's rules for jobs."""

from kuntur.admission import blocks, soundness
from kuntur.admission.draft import Draft, Job
from kuntur.admission.requirements import requirements
from kuntur.admission.transforms import transforms
from kuntur.classad import Ad, parse_ad
from kuntur.config import Config
from kuntur.config.settings import site
from kuntur.config.settings.queue import SCHEDD_NAME
from kuntur.errors import KunturError
from kuntur.model.api import Attributes, Block


class Rules:
    def __init__(self, config: Config) -> None:
        self.extended_commands = parse_ad(config[site.EXTENDED_SUBMIT_COMMANDS]).texts()
        self._transforms = transforms(config)
        self._requirements = requirements(config)
        self._pool = Ad({"Name": config[SCHEDD_NAME]})
        self._max_jobs = config[site.MAX_JOBS_PER_SUBMISSION]
        fixed = (*config[site.IMMUTABLE_JOB_ATTRS], *config[site.PROTECTED_JOB_ATTRS], "JobStatus")
        self._immutable = soundness.IDENTITY | {name.lower() for name in fixed}

    def admit(self, submitted: list[Block], given: Attributes) -> tuple[list[Block], list[str]]:
        """A new cluster's blocks as the transforms leave them, and warnings for the submitter.
        `given` is what the pool says about the cluster's jobs."""
        if (total := sum(block["count"] for block in submitted)) > self._max_jobs:
            raise KunturError(
                f"{total:,} jobs are more than the {self._max_jobs:,} that one submit may queue",
                "submit them in parts, or raise MAX_JOBS_PER_SUBMISSION",
            )
        warnings: dict[str, str] = {}
        kept = {*soundness.IDENTITY, *map(str.lower, given)}

        def rule(job: Draft) -> None:
            for transform in self._transforms:
                if transform.applies(job):
                    transform.apply(job)
            self._check(job, warnings)

        admitted, first = [], 0
        for block in submitted:
            soundness.check_block(block, first, given)
            block = blocks.apply(rule, blocks.without(block, kept), first, given)
            admitted.append(blocks.without(block, kept))
            first += block["count"]
        return admitted, list(warnings.values())

    def check_edit(self, job: Job, values: Attributes) -> None:
        edited = Draft(job)
        for name, text in values.items():
            soundness.check_attribute(name, [text])
            if name.lower() in self._immutable or name.lower().startswith(soundness.PRIVATE_PREFIX):
                raise KunturError(
                    f'Update of immutable attribute "{name}" is not allowed.',
                    "no attribute was set; leave this one out",
                )
            edited.set(name, text)
        self._check(edited, {})

    def _check(self, job: Draft, warnings: dict[str, str]) -> None:
        for requirement in self._requirements:
            if not requirement.is_met(job, self._pool):
                reason = requirement.reason(job, self._pool)
                if not requirement.is_warning:
                    raise KunturError(reason, requirement.advice())
                warnings.setdefault(requirement.name, reason)
