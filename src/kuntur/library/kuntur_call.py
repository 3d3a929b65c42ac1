"""The program of an Executor's job: `python kuntur_call.py CALL RESULT`. It needs no Kuntur."""

import pickle
import sys
import traceback
from collections.abc import Callable
from typing import Any


def outcome(pickled: bytes) -> tuple[bytes, str]:
    """The pickled result and no text, or the pickled exception and its traceback."""
    import cloudpickle

    try:
        call: Callable[[], Any] = pickle.loads(pickled)
        return cloudpickle.dumps(call()), ""
    except BaseException as error:
        text = traceback.format_exc()
        try:
            return cloudpickle.dumps(error), text
        except Exception:
            return b"", text


def main(call: str, result: str) -> None:
    # Made first: a job that crashes then ends as such, and is not held for a missing output.
    with open(result, "wb") as output, open(call, "rb") as file:
        path, pickled = pickle.load(file)
        sys.path += [folder for folder in path if folder not in sys.path]
        pickle.dump(outcome(pickled), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
