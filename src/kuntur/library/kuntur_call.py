"""The program of an Executor's job: it runs CALL.call, which lies beside it. It needs no Kuntur."""

import os
import pickle
import sys
import traceback
from collections.abc import Callable
from typing import Any


def outcome(pickled: bytes) -> tuple[bytes, str]:
    """Run the call. Returns the pickled result and "", or the pickled exception and traceback."""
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


def main(call: str) -> None:
    stem = os.path.join(os.path.dirname(os.path.abspath(__file__)), call)
    with open(f"{stem}.result", "wb") as output, open(f"{stem}.call", "rb") as file:
        path, pickled = pickle.load(file)
        sys.path += [directory for directory in (*path, os.getcwd()) if directory not in sys.path]
        pickle.dump(outcome(pickled), output)


if __name__ == "__main__":
    main(sys.argv[-1])
