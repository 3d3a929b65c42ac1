"""kuntur completion: prints a script for shell completion.

The script reads each command's -help, so it is never out of date.
"""

from kuntur.cli.arguments.options import Command
from kuntur.cli.registry import COMMANDS
from kuntur.errors import KunturError

COMMAND = Command(
    "kuntur completion bash | zsh",
    "Print a script that completes commands and options. Put this in ~/.bashrc or ~/.zshrc:\n"
    '  eval "$(kuntur completion bash)"',
)
PREAMBLES = {"bash": "", "zsh": "autoload -Uz bashcompinit && bashcompinit\n"}
# Only words that a help has listed are passed on, so that a Tab can never run a job.
SCRIPT = r"""_kuntur() {
    local word=${COMP_WORDS[COMP_CWORD]} next i=1 help verbs dash=-
    local -a line
    line=("${COMP_WORDS[0]}")
    while help=$("${line[@]}" -help 2>/dev/null </dev/null) || return 0; do
        verbs=$(sed -nE '/^(Commands|Verbs).*:$/,$s/^  ([a-z_]+) .*/\1/p' <<<"$help")
        next=${COMP_WORDS[i]}
        ((i++ < COMP_CWORD)) && grep -qxF -e "$next" <<<"$verbs" || break
        line+=("$next")
    done
    ((i > COMP_CWORD)) || verbs=
    [[ $word != --* ]] || dash=--
    if [[ $word == -* ]]; then
        verbs=$(sed -nE "/^Options:/,\$s/^  -([A-Za-z_-]+).*/$dash\\1/p" <<<"$help")
    fi
    COMPREPLY=($(compgen -W "$verbs" -- "$word"))
}
complete -o default -F _kuntur kuntur htcondor """


def main(argv: list[str]) -> int:
    words = COMMAND.parse(argv).words
    if len(words) != 1 or words[0] not in PREAMBLES:
        raise KunturError("name your shell, bash or zsh", f"usage: {COMMAND.usage}")
    print(PREAMBLES[words[0]] + SCRIPT + " ".join(f"condor_{name}" for name in COMMANDS))
    return 0
