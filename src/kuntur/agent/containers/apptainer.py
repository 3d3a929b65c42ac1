"""Runs a job with Apptainer. Its processes are the job's, so the cgroup and signals reach them."""

import os

from kuntur.agent.containers.container import CHECK, Container, error_text
from kuntur.agent.containers.plan import OWN_DIRECTORY, Plan, start_error
from kuntur.agent.protocol import RunnerSettings
from kuntur.host.processes import MARK
from kuntur.host.spawn import Launch
from kuntur.model.file_names import scheme_of
from kuntur.submit.variables import is_identifier

FAILED = 255
# With no PID namespace, a death by signal is seen as one. --no-eval keeps text from a shell.
ISOLATION = ("--contain", "--ipc", "--cleanenv", "--no-eval", "--no-privs", "--no-mount=home,cwd")


class Apptainer(Container):
    """A container that Apptainer or Singularity runs."""

    def __init__(
        self, plan: Plan, settings: RunnerSettings, version: str, *, unpacks: bool
    ) -> None:
        """With `unpacks`, an image file is unpacked, for machines that may not mount one."""
        super().__init__(plan, settings)
        # Singularity reads only its own variables, and Apptainer remarks on those.
        self._prefix = "APPTAINER" if "apptainer" in version.lower() else "SINGULARITY"
        self._command = [*settings.runtimes.apptainer, "--silent"]
        self._unpacks = unpacks
        self._image = plan.image

    def prepare(self) -> Launch:
        """Pull or unpack the image if needed, and return the command that runs the job in it."""
        plan = self.plan
        if plan.ports or plan.network not in ("", "host", "none"):
            raise start_error(
                "services and named networks need Podman or Docker. Use universe = docker"
            )
        if scheme_of(self._image):
            self._convert("pulled.sif", "pull", *["--disable-cache"] * plan.always_pull)
        if not os.path.exists(self._image):
            raise self.bad_image("there is no such file or directory on this machine")
        if self._unpacks and os.path.isfile(self._image):
            self._convert("unpacked", "build", "--sandbox")
        os.makedirs(f"{plan.scratch}/{OWN_DIRECTORY}", exist_ok=True)
        verb = "exec" if plan.program and not plan.keeps_entry_point else "run"
        argv = self._argv(verb, *filter(None, [plan.program]), *plan.arguments)
        return Launch(
            argv,
            self.environment(),
            self.directory,
            plan.stack_kib,
            plan.core_bytes,
            self.settings.nice,
            plan.umask,
        )

    def enter(self, argv: list[str], terminal: str) -> Launch:
        """The command for a second container, with the same image and the same directories."""
        launch = Launch(
            [], self.environment(), self.directory, nice=self.settings.nice, umask=self.plan.umask
        )
        return launch.with_program(self._argv("exec", *argv), terminal)

    def environment(self) -> dict[str, str]:
        own, prefix = self.plan.environment, self._prefix
        inner = {f"{prefix}ENV_{name}": own[name] for name in own if is_identifier(name)}
        inner.pop(f"{prefix}ENV_HOME", None)  # Only --home sets it.
        return {**os.environ, **inner, f"{prefix}_TMPDIR": self.directory, MARK: self.plan.scratch}

    def check_exit(self, status: int) -> None:
        if status != FAILED:
            return
        checked = self.run_tool(
            *self._argv("exec", "/bin/sh", "-c", CHECK, self.plan.program or "true")
        )
        if checked.returncode == FAILED and "/bin/sh" not in error_text(checked):
            raise self.bad_image(error_text(checked))
        if not self.plan.keeps_entry_point:
            self.raise_if_unrunnable(checked)

    def _convert(self, name: str, *how: str) -> None:
        """Pull or unpack the image into the run's directory, and use that copy from now on."""
        made = f"{self.directory}/{name}"
        done = self.run_tool(*self._command, *how, made, self._image, slow=True)
        if done.returncode:
            raise self.bad_image(error_text(done))
        self._image = made

    def _argv(self, verb: str, *words: str) -> list[str]:
        """Return Apptainer's command line, with the plan's mounts, network and GPUs."""
        plan = self.plan
        home = plan.environment.get("HOME", "")
        return [
            *self._command,
            verb,
            *ISOLATION,
            f"--workdir={plan.scratch}/{OWN_DIRECTORY}",  # Holds /tmp and /var/tmp.
            f"--home={home if os.path.isabs(home) and ':' not in home else '/tmp'}",
            f"--pwd={plan.cwd}",
            *(mount.option() for mount in plan.mounts),
            *(["--net", "--network=none"] if plan.network == "none" else []),
            *(["--rocm" if plan.gpus.are_amd else "--nv"] if plan.gpus.nodes else []),
            *self.settings.runtimes.apptainer_options,
            self._image,
            *words,
        ]
